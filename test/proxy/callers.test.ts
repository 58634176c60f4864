import { describe, expect, test } from 'vitest';
import { issueCa } from '../../src/certificates/issue.ts';
import { SOURCE_ANNOTATION, TARGET_ANNOTATION } from '../../src/plan/names.ts';
import { Registrations } from '../../src/proxy/registrations.ts';
import { Callers, REPLACED_LINGER_MS } from '../../src/verdict/callers.ts';
import { readReachMessage } from '../../src/wire/reply.ts';
import { parseRoute, reviewPath } from '../../src/wire/route.ts';
import { ADMIN_SUBJECT, PathKeys, secretFor, subjectOf, withoutSecrets } from '../../src/wire/secret.ts';
import { refusal, startApiServer } from '../support/api-server.ts';
import { halfSend } from '../support/client.ts';
import { startEngine } from '../support/engine.ts';
import { leaf } from '../support/pki.ts';
import { startProxy } from '../support/proxy.ts';
import { bytesOf, review, reviewOfSize } from '../support/reviews.ts';
import { configuration, webhook } from '../support/webhooks.ts';

const own = new PathKeys(leaf.key);
const foreign = new PathKeys(issueCa().key);
const ROUTE = { engine: 'policy', policy: 'fail', path: '/validate' };
const signed = (key, route = ROUTE) => reviewPath({ ...route, secret: secretFor(key, subjectOf(route)) });

describe('a path', () => {
  const serves = (callers, path, now = 0) =>
    callers.mayReview(`${path}?timeout=10s`, parseRoute(`${path}?timeout=10s`), now);
  const seeing = (paths, keys) => {
    const callers = new Callers(own);
    callers.see(paths, keys, 0);
    return callers;
  };

  test.each([
    ['with a secret, before anything is seen', [], [], signed(own.at(5)), true],
    ['with the key in use', [], [own.at(5)], signed(own.at(5)), true],
    ['with a newer key', [], [own.at(5)], signed(own.at(6)), true],
    ['with a key in use that follows from another TLS key', [], [foreign.at(5)], signed(foreign.at(5)), true],
    ['that is registered', ['/policy/fail/validate'], [own.at(5)], '/policy/fail/validate', true],
    ['that is registered with a slash at its end', ['/policy/fail/validate/'], [], '/policy/fail/validate', true],
    [
      'that was signed with a slash at its end',
      [],
      [],
      signed(own.at(5), { ...ROUTE, path: '/validate/' }).slice(0, -1),
      true,
    ],
    ['with no secret', [signed(own.at(5))], [own.at(5)], '/policy/fail/validate', false],
    ['with an older key', [], [own.at(5)], signed(own.at(4)), false],
    ["with a stranger's key", [], [own.at(5)], signed(foreign.at(6)), false],
    ["with another path's secret", [], [], `${signed(own.at(5))}/more`, false],
    ["with another policy's secret", [], [], signed(own.at(5)).replace('/fail', '/ignore'), false],
    ["with another engine's secret", [], [], signed(own.at(5)).replace('/policy', '/other'), false],
    [
      "with the admin port's secret",
      [],
      [],
      reviewPath({ ...ROUTE, secret: secretFor(own.at(5), ADMIN_SUBJECT) }),
      false,
    ],
    ['with a malformed secret', [], [], '/policy/fail.secret-x/validate', false],
  ])('%s is served: %s', (_name, paths, keys, path, served) => {
    expect(serves(seeing(paths, keys), path)).toBe(served);
  });

  test('that was replaced is served for as long as an API server may lag, and then no more', () => {
    const [old, next] = [5, 6].map((serial) => own.at(serial));
    const callers = seeing([signed(old)], [old]);
    callers.see([signed(next)], [next], 1000);
    callers.see([signed(next)], [next], 5000);
    const at = (now) => [old, next].map((key) => serves(callers, signed(key), now));
    expect(at(1000 + REPLACED_LINGER_MS)).toEqual([true, true]);
    expect(at(1001 + REPLACED_LINGER_MS)).toEqual([false, true]);
    callers.see([], [], 20_000);
    expect(at(60_000), 'nor once the mirrors are gone').toEqual([false, false]);
  });

  test('loses its secret in a message', () => {
    expect(withoutSecrets(`Post "https://a${signed(own.at(Date.now()))}"`)).toBe(
      'Post "https://a/policy/fail.SECRET/validate"',
    );
  });
});

describe('in a cluster', () => {
  const key = own.at(5);
  const secret = secretFor(key, ADMIN_SUBJECT);

  async function start({ running = true, intercept } = {}) {
    const [server, engine] = await Promise.all([startApiServer(), startEngine({ running })]);
    const register = (name, path, annotations) =>
      server.store.put('validatingwebhookconfigurations', {
        ...configuration(name, [webhook({ clientConfig: { url: `https://proxy${path}` } })]),
        metadata: { name, annotations },
      });
    register('mirror', signed(key), {
      [SOURCE_ANNOTATION]: 'source',
      [TARGET_ANNOTATION]: JSON.stringify({ service: {}, key }),
    });
    if (intercept) server.intercept = intercept;
    const api = await server.connect();
    const followRegistrations = (callers) => new Registrations(api, callers);
    return { engine, register, proxy: await startProxy([{ url: engine.url }], {}, { followRegistrations }) };
  }

  const post = async (proxy, path, sent = review({ namespace: 'kube-system' })) =>
    (await proxy.post(path, bytesOf(sent))).status;

  test('a stranger gets no relay, and the API server does', async () => {
    const { engine, proxy } = await start();
    const sent = review();
    const relayed = () => engine.calls.filter(({ review: { request } }) => request.uid === sent.request.uid);
    expect(await post(proxy, '/policy/fail/validate', sent)).toBe(403);
    expect(relayed()).toEqual([]);
    await proxy.send(sent, { route: signed(key) });
    expect(relayed().map(({ req }) => req.url)).toEqual(['/validate?timeout=30s']);
  });

  test('1,000 made-up reviews in an outage leave no record and no count', async () => {
    const { proxy } = await start({ running: false });
    await proxy.send(review({ namespace: 'kube-system', user: 'alice' }), { route: signed(key) });
    const paths = ['/policy/fail/validate', '/policy/ignore/no-such-path', signed(foreign.at(9)), signed(own.at(4))];
    for (let batch = 0; batch < 10; batch++) {
      const statuses = await Promise.all(
        Array.from({ length: 100 }, (_, index) => post(proxy, paths[index % paths.length])),
      );
      expect(new Set(statuses)).toEqual(new Set([403]));
    }
    expect(await proxy.metric('blackstart_fail_open_total')).toBe(1);
    const { admissions } = JSON.parse((await proxy.admin(`/fail-opens?secret=${secret}`)).text);
    expect(admissions).toMatchObject([{ user: 'alice' }]);
  });

  test('names are shown only for the secret, and metrics and probes to all', async () => {
    const { proxy } = await start({ running: false });
    await proxy.send(review({ namespace: 'kube-system', user: 'alice' }), { route: signed(key) });
    const pathsSecret = parseRoute(signed(key)).secret;
    for (const query of ['', '?secret=', `?secret=${pathsSecret}`, `?secret=${pathsSecret}&secret=b`]) {
      expect((await proxy.admin(`/fail-opens${query}`)).status).toBe(403);
      expect(JSON.parse((await proxy.admin(`/status${query}`)).text)).not.toHaveProperty('recentFailOpens');
    }
    for (const path of ['/metrics', '/livez', '/readyz', '/status'])
      expect(await proxy.admin(path)).toEqual({ status: 200, text: expect.not.stringContaining('alice') });
    expect((await proxy.admin(`/status?secret=${secret}`)).text).toContain('alice');
  });

  test('a registration that is made by hand is served, under any name', async () => {
    const { proxy, register } = await start();
    register('by-hand', '/policy/fail/validate');
    await expect.poll(() => post(proxy, '/policy/fail/validate')).toBe(200);
    expect(await post(proxy, '/policy/ignore/validate')).toBe(403);
  });

  test('with no API access, a path with a secret is served', async () => {
    const { proxy } = await start({ intercept: () => refusal(503, 'away') });
    expect([await post(proxy, signed(key)), await post(proxy, '/policy/fail/validate')]).toEqual([200, 403]);
    expect(proxy.logs.at(-1).cause).toContain('They cannot be read: away');
  });

  test("the controller's test is open to all, says which keys are accepted, and takes no room", async () => {
    const { proxy } = await start();
    const route = '/blackstart.reach/policy/0';
    const large = bytesOf(reviewOfSize(4_000_000));
    const half = await halfSend(proxy, large, large.length / 2, { route });
    await expect.poll(() => half.received).toContain('blackstart-reached');
    expect(await proxy.metric('blackstart_in_flight_bytes')).toBe(0);
    const { status } = await proxy.send(review(), { route });
    expect(readReachMessage(status.message)).toMatchObject({ state: 'healthy', keyId: own.id });
  });
});
