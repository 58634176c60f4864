import pino from 'pino';
import { describe, expect, onTestFinished, test } from 'vitest';
import { TlsTransport } from '../../src/engines/transport.ts';
import { systemClock } from '../../src/proxy/clock.ts';
import { Engine } from '../../src/proxy/engine.ts';
import { configWith } from '../support/config.ts';
import { allows, denies, startEngine } from '../support/engine.ts';
import { outbound } from '../support/link.ts';
import { ca } from '../support/pki.ts';

const canary = { object: { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'canary', namespace: 'shop' } } };
const pathOf = ({ req }) => req.url.split('?')[0];
const isCanary = ({ review }) => review.request.name === 'canary';
const deniesAt = (wanted) => (call) => (isCanary(call) && wanted(pathOf(call)) ? denies : allows)(call);
const numbered = (length) => Array.from({ length }, (_, index) => `/vpol/p${index}`);

/** The proxy's view of one engine, which is told of its webhooks as discovery would tell it. */
async function watch(keys, { validating = [], mutating = [], behave } = {}) {
  const server = await startEngine({ behave });
  const [config] = configWith({ engines: [{ name: 'policy', url: server.url, ...keys }] }).engines;
  const engine = new Engine(config, {
    log: pino({ enabled: false }),
    proxyNamespace: 'blackstart',
    clock: systemClock,
    openTransport: (...args) => new TlsTransport(...args),
  });
  onTestFinished(() => engine.close());
  const known = (paths, validates) => paths.map((path) => ({ path, validating: validates, timeoutMs: 10_000 }));
  const webhooks = [...known(validating, true), ...known(mutating, false)];
  engine.setTarget({ urls: [server.url], trust: { ca: ca.cert }, webhooks });
  const probes = () => server.probes.filter((call) => !isCanary(call));
  return {
    server,
    engine,
    probes,
    canaries: () => server.probes.filter(isCanary).map(pathOf),
    until: (state) => expect.poll(() => engine.endpoints[0].health.state).toBe(state),
    send: (path) => new Promise((done) => engine.endpoints[0].send(outbound(path), done)),
    async moreProbes(count) {
      const before = probes().length;
      await expect.poll(() => probes().length).toBeGreaterThanOrEqual(before + count);
    },
  };
}

describe('a probe', () => {
  const inGuard = { type: 'gatekeeper', url: undefined, service: { namespace: 'guard' } };
  const gatekeeper = { userInfo: { username: 'system:serviceaccount:guard:gatekeeper-admin' } };
  const kyverno = { kind: { kind: 'UpdateRequest' }, resource: { group: '', version: 'v1', resource: 'configmaps' } };

  test.each([
    ['Kyverno', { type: 'kyverno' }, kyverno],
    ['Gatekeeper', inGuard, gatekeeper],
  ])('is one that %s skips, also at a path learned from traffic', async (_name, keys, skipped) => {
    const behave = (call) => (pathOf(call) === '/other' ? allows(call) : call.res.writeHead(404).end());
    const { probes, until, send } = await watch(keys, { behave });
    await until('healthy');
    await send('/other');
    await expect.poll(() => probes().map(pathOf)).toContain('/other');
    for (const { review } of probes()) expect(review.request).toMatchObject({ ...skipped, dryRun: true });
  });

  test('does not follow traffic to a path that generates or mutates', async () => {
    const avoided = ['/gpol/a', '/ngpol/a', '/mpol/a', '/mutate/fail', '/ivpol/mutate/a', '/v1/mutate', '/inject'];
    const behave = (call) => (pathOf(call) === '/health' ? call.res.writeHead(404).end() : allows(call));
    const webhooks = { validating: ['/gpol/a'], mutating: ['/inject'] };
    const { probes, until, send } = await watch({ probePath: '/health' }, { ...webhooks, behave });
    await until('healthy');
    for (const path of [...avoided, '/check']) await send(`${path}?timeout=10s`);
    await expect.poll(() => probes().map(pathOf)).toContain('/check');
    expect(new Set(probes().map(pathOf))).toEqual(new Set(['/health', '/check']));
  });
});

describe('the canary', () => {
  test('is evaluated: it keeps its own kind and user', async () => {
    const { server, until } = await watch({ type: 'gatekeeper', canary }, { behave: denies });
    await until('healthy');
    const evaluated = { kind: { kind: 'Pod' }, userInfo: { username: 'blackstart-probe' } };
    expect(server.probes.find(isCanary).review.request).toMatchObject(evaluated);
  });

  test('goes to no path that generates or mutates', async () => {
    const webhooks = { validating: ['/gpol/a', '/ngpol/a', '/vpol/mutate'], mutating: ['/mpol/a', '/inject'] };
    const { canaries, until } = await watch({ canary }, webhooks);
    await until('warming');
    expect(new Set(canaries())).toEqual(new Set(['/vpol/mutate']));
  });

  test('is not sent if there is no other path', async () => {
    const { canaries, moreProbes } = await watch({ canary }, { validating: ['/gpol/a'], mutating: ['/inject'] });
    await moreProbes(2);
    expect(canaries()).toEqual([]);
  });

  test('finds the last of 300 paths, and after a restart asks only that one', async () => {
    const validating = numbered(300);
    const behave = deniesAt((path) => path === validating.at(-1));
    const { server, canaries, until } = await watch({ canary }, { validating, behave });
    await until('healthy');
    expect(canaries().sort()).toEqual(validating.toSorted());
    server.stop();
    await until('failed');
    server.probes.length = 0;
    await server.start();
    await until('healthy');
    expect(new Set(canaries())).toEqual(new Set([validating.at(-1)]));
  });

  test('follows its policy to another path', async () => {
    const behave = deniesAt((path) => path === '/vpol/p1');
    const { server, engine, until } = await watch({ canary }, { validating: numbered(40), behave });
    await until('healthy');
    server.stop();
    await until('failed');
    server.behave = deniesAt((path) => path === '/vpol/p39');
    await server.start();
    await until('healthy');
    expect(engine.prober.deniedAt).toBe('/vpol/p39');
  });

  test('is out at 16 paths at most, once each however slow the engine, and stops at a denial', async () => {
    const behave = (call) => isCanary(call) || allows(call);
    const { server, canaries, until, moreProbes } = await watch({ canary }, { validating: numbered(100), behave });
    await expect.poll(() => canaries().length).toBe(16);
    await moreProbes(2);
    server.probes.filter(isCanary).forEach(denies);
    await until('healthy');
    await moreProbes(1);
    expect(canaries().sort()).toEqual(numbered(16).sort());
  });

  test('gets past paths that never answer, which fail no endpoint', async () => {
    const behave = (call) => (isCanary(call) ? pathOf(call) === '/vpol/p16' && denies(call) : allows(call));
    const { until } = await watch({ canary, downAfter: '2s' }, { validating: numbered(17), behave });
    await until('healthy');
  });

  test('that is denied with the wrong text is sent ever more rarely once the wait is over', async () => {
    const keys = { canary: { ...canary, messageContains: 'something else', maxWait: '1ms' } };
    const { server, canaries, until, moreProbes } = await watch(keys, { behave: deniesAt(() => true) });
    await until('healthy');
    const start = performance.now();
    server.probes.length = 0;
    await moreProbes(8);
    expect(canaries().length).toBeLessThanOrEqual(Math.log2((performance.now() - start) / 1000 + 1) + 2);
  });
});
