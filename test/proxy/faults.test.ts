import { describe, expect, test } from 'vitest';
import { allows, denies, FAULTS, hangs, onlyPoison, startEngine } from '../support/engine.ts';
import { expiredLeaf, leaf, untrustedLeaf } from '../support/pki.ts';
import { IMPATIENT, startPair, startProxy } from '../support/proxy.ts';
import { startRelay } from '../support/relay.ts';
import { review, systemPod } from '../support/reviews.ts';

const delivered = Object.entries(FAULTS).map(([name, [behave, cause]]) => [name, behave, cause]);

/** Ways to fail before any request is delivered: how to break new connections, how to mend them, and the cause. */
const badCertificate = (pair) => [
  (engine) => engine.server.setSecureContext(pair()),
  (engine) => engine.server.setSecureContext(leaf),
];
const undelivered = [
  ['refuses', (engine) => engine.server.close(), (engine) => engine.start(), /connection refused/],
  ['has an expired certificate', ...badCertificate(expiredLeaf), /certificate has expired/],
  [
    'has an untrusted certificate',
    ...badCertificate(untrustedLeaf),
    /TLS connection failed: unable to (verify|get local issuer)/,
  ],
];

async function expectOutage(proxy, cause) {
  await proxy.untilState('down');
  expect(await proxy.send(systemPod())).toMatchObject({
    allowed: true,
    auditAnnotations: { rule: 'core/namespaces', reason: 'down' },
  });
  const { allowed, status } = await proxy.send(review());
  expect({ allowed, code: status.code, details: status.details }).toEqual({
    allowed: false,
    code: 503,
    details: undefined,
  });
  expect(status.message).toMatch(/engine "policy" is unavailable \(down since 20\d\d-/);
  expect(status.message).toMatch(cause);
}

describe('for all requests, an engine that', () => {
  test.each(delivered)('%s is down until it answers again', async (_name, behave, cause) => {
    const { engine, proxy } = await startPair({ engineConfig: IMPATIENT });
    engine.behave = behave;
    await expectOutage(proxy, cause);
    expect(engine.calls).toEqual([]);
    engine.behave = allows;
    await proxy.untilState('healthy');
    expect(await proxy.send(review())).toEqual({ uid: expect.any(String), allowed: true });
  });

  test.each(undelivered)('%s is down until it answers again', async (_name, spoil, mend, cause) => {
    const { engine, proxy } = await startPair();
    spoil(engine);
    engine.server.closeAllConnections();
    await expectOutage(proxy, cause);
    await mend(engine);
    await proxy.untilState('healthy');
  });
});

describe('for one request alone, an engine that', () => {
  test.each(delivered)('%s gets it denied, though a rule matches it', async (name, behave, cause) => {
    const { engine, proxy } = await startPair({ behave: onlyPoison(behave) });
    const timeout = cause.test('timed out') ? '1s' : '30s';
    const response = await proxy.send(systemPod({ name: 'poison' }), { timeout });
    expect(response).toMatchObject({ allowed: false, status: { code: 503, message: expect.stringMatching(cause) } });
    // What cannot be parsed is asked for once more, on a new connection.
    expect(engine.calls).toHaveLength(name.includes('other than HTTP') ? 2 : 1);
    expect((await proxy.send(systemPod())).warnings).toBeUndefined();
    expect(await proxy.metric('blackstart_fail_open_total')).toBe(0);

    const ignored = await proxy.send(review({ name: 'poison' }), { route: '/policy/ignore/v', timeout });
    expect(ignored).toMatchObject({
      allowed: true,
      auditAnnotations: { rule: 'failure-policy-ignore', reason: 'error' },
    });
  });

  test.each([
    ['refuses', () => undefined],
    ['has an expired certificate', () => startEngine({ tls: expiredLeaf() })],
    ['has an untrusted certificate', () => startEngine({ tls: untrustedLeaf() })],
  ])('%s gives its verdict on the next connection, and no rule opens', async (_name, startImpostor) => {
    const engine = await startEngine({ behave: denies });
    const impostor = await startImpostor();
    const relay = await startRelay(engine.port);
    const proxy = await startProxy([{ url: `https://127.0.0.1:${relay.port}` }]);
    // With every open connection busy, the next request needs a new one.
    engine.behave = (call) => (call.review.request.name === 'held' ? hangs : denies)(call);
    const held = Array.from({ length: 4 }, () => proxy.send(review({ name: 'held' })));
    await expect.poll(() => engine.calls).toHaveLength(held.length);
    relay.divertNext(impostor?.port);

    expect((await proxy.send(systemPod())).status.message).toBe('policy says no');
    expect(relay.diverted).toBe(1);
    expect(impostor?.calls ?? []).toEqual([]);
    expect(await proxy.metric('blackstart_fail_open_total')).toBe(0);
    for (const call of engine.calls.slice(0, held.length)) allows(call);
    await Promise.all(held);
  });
});

test('a request that takes the engine down with it is denied all the same', async () => {
  const { engine, proxy } = await startPair({ behave: onlyPoison(() => engine.stop()) });
  expect((await proxy.send(systemPod({ name: 'poison' }))).allowed).toBe(false);
  await proxy.untilState('down');
});

test('a request that hangs while the engine is found silent is denied all the same', async () => {
  const { engine, proxy } = await startPair({
    behave: onlyPoison(() => Object.assign(engine, { behave: hangs })),
    engineConfig: IMPATIENT,
  });
  const pending = proxy.send(systemPod({ name: 'poison' }));
  await proxy.untilState('down');
  engine.stop();
  expect((await pending).allowed).toBe(false);
});
