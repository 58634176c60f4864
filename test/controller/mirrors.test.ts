import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { refusal } from '../support/api-server.ts';
import { mostTriesSince, startCluster, startController, VALIDATING } from './support.ts';

/** The API server refuses the mirror of `one` while it has a timeout of the default length. */
async function refusingOne(status) {
  const cluster = await startCluster({ sources: ['one', 'two'], sweep: { enabled: false } });
  let refused = 0;
  cluster.intercept = (call, proceed) => {
    if (call.body.metadata?.name !== 'one-blackstart' || call.body.webhooks[0].timeoutSeconds !== 11) return proceed();
    refused++;
    return refusal(status, 'not this one');
  };
  const setTimeoutOf = (name, timeoutSeconds) => {
    const source = cluster.store.get(VALIDATING, name);
    cluster.store.put(VALIDATING, { ...source, webhooks: [{ ...source.webhooks[0], timeoutSeconds }] });
  };
  const follows = async (name, seconds) => {
    setTimeoutOf(name, seconds);
    const mirror = () => cluster.store.get(VALIDATING, `${name}-blackstart`);
    await expect.poll(() => mirror()?.webhooks[0].timeoutSeconds).toBe(seconds + 1);
  };
  return { ...(await startController(cluster)), follows, refused: () => refused };
}

test('a mirror that is refused backs off alone, while the others follow their sources', async () => {
  const start = performance.now();
  const { controller, errors, follows, refused } = await refusingOne(422);
  await expect.poll(refused).toBeGreaterThan(0);
  for (let seconds = 1; seconds <= 20; seconds++) {
    await follows('two', seconds);
    await sleep(100);
  }
  expect(refused()).toBeLessThanOrEqual(mostTriesSince(start));
  await expect.poll(async () => (await errors('mirrors')) - refused()).toBe(0);
  expect(controller.status().warnings).toEqual(['mirrors: not this one']);

  await follows('one', 5);
  await expect.poll(() => controller.status().warnings).toEqual([]);
});

test('a conflict that does not pass is reported', async () => {
  const { controller } = await refusingOne(409);
  await expect.poll(() => controller.status().warnings).toEqual(['mirrors: not this one']);
});
