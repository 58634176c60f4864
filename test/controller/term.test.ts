import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { never } from '../support/api-server.ts';
import { startCluster, startController, VALIDATING } from './support.ts';

const isWrite = ({ method }) => method !== 'GET';

test('a deposed leader takes back the write that it has sent, and does not finish the one that it had begun', async () => {
  const cluster = await startCluster();
  const held = {};
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  cluster.intercept = async (call, proceed) => {
    if (call.resource === VALIDATING && isWrite(call)) {
      held.mirror = call;
      return never();
    }
    if (call.name === 'blackstart-status') {
      held.status = call;
      await released;
    }
    return proceed();
  };
  const { controller } = await startController(cluster);
  await expect.poll(() => Object.keys(held).sort()).toEqual(['mirror', 'status']);

  const lease = cluster.store.get('leases', 'blackstart-controller', 'blackstart');
  cluster.store.put('leases', { ...lease, spec: { ...lease.spec, holderIdentity: 'another' } });
  await expect.poll(() => controller.status().leading).toBe(false);
  release();
  // Each task would have come round again in this time.
  await sleep(2000);
  expect(cluster.store.get('configmaps', 'blackstart-status', 'blackstart')).toBeUndefined();
  await expect.poll(() => held.mirror.closed).toBe(true);
});
