import { expect, onTestFinished, test, vi } from 'vitest';
import { openCluster } from '../../src/proxy/cluster.ts';
import { storedAllowance } from '../support/allowances.ts';
import { startApiServer } from '../support/api-server.ts';
import { configWith } from '../support/config.ts';
import { denies, FAULTS, onlyPoison, startEngine } from '../support/engine.ts';
import { startProxy } from '../support/proxy.ts';
import { review } from '../support/reviews.ts';

/** A proxy that watches a cluster, and has read the allowance `a` for the namespace `shop`. */
async function startAllowed(engineOptions = { running: false }, config = {}) {
  const [server, engine] = await Promise.all([startApiServer(), startEngine(engineOptions)]);
  const put = (...parts) => server.store.put('configmaps', storedAllowance(...parts));
  put('a');
  const { followAllowances } = await openCluster(configWith(), { kubeconfig: server.kubeconfig() });
  const proxy = await startProxy([{ url: engine.url }], config, { followAllowances });
  const untilInForce = (...ids) => expect.poll(async () => (await proxy.status()).allowances).toEqual(ids);
  const admits = async (request) => (await proxy.send(review(request))).allowed;
  await untilInForce('a');
  return { server, engine, proxy, put, untilInForce, admits };
}

test('in an outage it admits writes in its namespace, under its own name, and nothing else', async () => {
  const { proxy, admits } = await startAllowed();
  expect(await proxy.send(review())).toMatchObject({ allowed: true, auditAnnotations: { rule: 'allow/a' } });
  expect(await proxy.metric('blackstart_fail_open_total', { rule: 'allow/a' })).toBe(1);
  const others = [
    { namespace: 'shop-2' },
    { namespace: '', resource: 'clusterrolebindings.rbac.authorization.k8s.io', user: 'alice' },
    { resource: 'namespaces', name: 'shop', operation: 'UPDATE', user: 'alice' },
    { resource: 'pods/exec', operation: 'CONNECT' },
    { resource: 'pods/ephemeralcontainers', operation: 'UPDATE' },
  ];
  for (const request of others) expect(await admits(request), JSON.stringify(request)).toBe(false);
});

test('while the engine is healthy it overrides neither a denial nor a failed call, and it opens when the engine goes', async () => {
  const { engine, proxy, admits } = await startAllowed({});
  for (const behave of [denies, FAULTS['answers 500'][0]]) {
    engine.behave = onlyPoison(behave);
    expect(await admits({ name: 'poison' })).toBe(false);
  }
  expect(await proxy.metric('blackstart_fail_open_total')).toBe(0);
  engine.stop();
  await proxy.untilState('down');
  expect(await admits()).toBe(true);
});

test('a rule that also matches is the one that is named', async () => {
  const { proxy } = await startAllowed(undefined, { rules: [{ name: 'shop', namespaces: ['shop'] }] });
  expect((await proxy.send(review())).auditAnnotations.rule).toBe('shop');
});

test.each([
  ['its time', {}, 61],
  ['the cap', { allow: { maxDuration: '10m' } }, 11],
])('it ends by itself at %s, with no word from the API server, and a refusal says so', async (_name, keys, minutes) => {
  const { proxy, admits } = await startAllowed(undefined, keys);
  expect(await admits()).toBe(true);
  onTestFinished(() => vi.useRealTimers());
  vi.setSystemTime(Date.now() + minutes * 60_000);
  expect(await proxy.send(review())).toMatchObject({
    allowed: false,
    status: { message: expect.stringContaining('Allowance "allow/a" would have matched, but expired at') },
  });
  expect((await proxy.status()).allowances).toEqual([]);
});

test("a revocation closes it, though its author's clock is ahead, and a glob made by hand opens nothing", async () => {
  const { put, untilInForce, admits } = await startAllowed();
  put('glob', { namespaces: '*' });
  put('a', { revokedBy: 'bob', revokedAt: new Date(Date.now() + 600_000).toISOString() });
  put('b', { namespaces: 'bank' });
  await untilInForce('b');
  expect([await admits(), await admits({ namespace: 'bank' })]).toEqual([false, true]);
});

test.each([true, false])('with allow.enabled %s, that is whether one admits', async (enabled) => {
  const engine = await startEngine({ running: false });
  const until = new Date(Date.now() + 3_600_000).toISOString();
  const followAllowances = () => ({ under: () => [{ id: 'a', namespaces: ['shop'], until }], stop() {} });
  const proxy = await startProxy([{ url: engine.url }], { allow: { enabled } }, { followAllowances });
  expect((await proxy.send(review())).allowed).toBe(enabled);
  expect((await proxy.status()).allowances).toEqual(enabled ? ['a'] : []);
});
