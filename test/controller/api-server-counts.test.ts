import { expect, test } from 'vitest';
import { readHistory } from '../../src/history/store/store.ts';
import { startCluster, startController } from './support.ts';

/** The API server's count has risen by 3 when the controller next reads it, and `meanwhile` is called at that moment. */
async function outageAfterRise(meanwhile) {
  // Parking at the moment of the reload would be a gap of its own.
  const cluster = await startCluster({ adopt: { automatic: false } });
  let count = 0;
  cluster.intercept = (call, proceed) => {
    if (call.pathname !== '/metrics') return proceed();
    if (count > 0) meanwhile(cluster);
    const text = `apiserver_admission_webhook_fail_open_count{name="lifeline.a.b.c",type="admit"} ${count}\nlast 1\n`;
    return { headers: { 'process-start-time-unix': '1' }, text };
  };
  const api = await cluster.connect();
  const history = () => readHistory(api, 'blackstart');
  const { controller } = await startController(cluster);
  await expect.poll(history).toMatchObject({ between: { apiServers: { servers: { length: 1 } } } });
  count = 3;
  // A new term reads at once.
  controller.reload(cluster.config);
  await expect.poll(history).toMatchObject({ outages: [{ tallies: [{ rule: 'lifeline', count: 3 }] }] });
  return (await history()).outages[0];
}

test('a count that rises though every test passes is an outage of its own', async () => {
  expect(await outageAfterRise(() => {})).toMatchObject({
    cause: expect.stringContaining('though every test passed'),
    gaps: [{ kind: 'proxy-unreachable' }],
  });
});

test('one that shows a lost proxy before a test does belongs to that outage, which has not ended in between', async () => {
  const { cause, endedAt, resumed } = await outageAfterRise((cluster) => {
    setTimeout(() => Object.assign(cluster, { reachError: 'no endpoints' }), 500);
  });
  expect([cause, endedAt, resumed]).toEqual([expect.stringContaining('no endpoints'), undefined, undefined]);
});
