import { expect, onTestFinished, test, vi } from 'vitest';
import { toBase64 } from '../../src/objects/kinds.ts';
import { isDirect } from '../../src/plan/names.ts';
import { localService, pod, replicaSet } from '../cluster/support/objects.ts';
import { never } from '../support/api-server.ts';
import { ca } from '../support/pki.ts';
import { configuration, parked, webhook } from '../support/webhooks.ts';
import { startCluster, startController, VALIDATING } from './support.ts';

const polls = vi.hoisted(() => ({ stopped: false }));
vi.mock('../../src/heartbeat.ts', async (original) => {
  const heartbeat = await original();
  return { ...heartbeat, beatAfter: (ms) => (polls.stopped ? new Promise(() => {}) : heartbeat.beatAfter(ms)) };
});

/** Tenants go straight to the engine, no controller runs, and a ReplicaSet lacks its pod. */
async function afterANight(engineKeys = {}) {
  const keys = { wake: { enabled: true }, sweep: { enabled: false }, mirrors: { route: 'covered' } };
  const cluster = await startCluster({ engineKeys, ...keys });
  const { store, config } = cluster;
  const { service } = config.engines[0];
  const clientConfig = { service, caBundle: toBase64(ca.cert) };
  store.put(VALIDATING, configuration('one', [webhook({ clientConfig, ...parked })]));
  const setEngineReady = (ready) =>
    store.put('endpointslices', localService({ ...service, targetPorts: [9443], ready })[1]);
  setEngineReady(true);
  const { controller } = await startController(cluster);
  await expect.poll(() => store.get(VALIDATING, 'one-blackstart')?.webhooks.some(isDirect)).toBe(true);
  await controller.stop();
  store.put('replicasets', replicaSet('shop', 'web'));
  cluster.calls.length = 0;
  const count = (method, resource) =>
    cluster.calls.filter((call) => call.method === method && call.resource === resource).length;
  return { cluster, setEngineReady, count, isWoken: () => count('PATCH', 'replicasets') > 0 };
}

test('a controller that leads before it has read the cluster wakes as soon as it has, with no poll', async () => {
  const { cluster, isWoken } = await afterANight();
  polls.stopped = true;
  onTestFinished(() => {
    polls.stopped = false;
  });
  const { controller } = await startController(cluster);
  cluster.intercept = async (call, proceed) => {
    if (call.resource === VALIDATING) await vi.waitUntil(() => controller.status().leading, 10_000);
    return proceed();
  };
  await expect.poll(isWoken).toBe(true);
});

test("while the proxy is out of reach, an engine's missing endpoints are looked for at every poll", async () => {
  const { cluster, setEngineReady, count, isWoken } = await afterANight();
  setEngineReady(false);
  cluster.reachError = 'no endpoints available';
  // The clock stands still, so no wait by it can end.
  vi.spyOn(performance, 'now').mockReturnValue(performance.now());
  await startController(cluster);
  await expect.poll(() => count('GET', 'endpointslices')).toBeGreaterThan(0);
  expect(isWoken()).toBe(false);
  setEngineReady(true);
  await expect.poll(isWoken).toBe(true);
});

test.each([
  ['does not wait for', {}, false],
  ['with a canary waits for', { canary: { object: pod('default', 'canary') } }, true],
])('wake %s a first test of the proxy whose packets are dropped', async (_, engineKeys, waits) => {
  const { cluster, isWoken } = await afterANight(engineKeys);
  cluster.interceptTest = never;
  const { controller } = await startController(cluster);
  await expect.poll(isWoken).toBe(true);
  expect('guard' in controller.status().engines).toBe(waits);
});
