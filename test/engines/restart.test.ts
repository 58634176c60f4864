import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { blackstartJson } from '../cluster/support/blackstart.ts';
import { FORBIDDEN, FORBIDDEN_BY_GENERATED_POLICY } from '../cluster/support/driver.ts';
import { timesMutated, waitForDenial } from '../cluster/support/enforcement.ts';
import { clusterForTest } from '../cluster/support/fixtures.ts';
import { follow, installFor } from '../cluster/support/handover.ts';
import { bootUntilEngineIsReady, podsIn, tenants, waitForTenants } from '../cluster/support/morning.ts';
import { addNodes, scaleToZero } from '../cluster/support/nodes.ts';
import { pod } from '../cluster/support/objects.ts';
import { admitted, keepSubmittingForbiddenPods } from '../cluster/support/traffic.ts';
import { chosenProfile, installRealEngine } from './support/real-engine.ts';

const NIGHT_MS = 20_000;

test('the cluster comes back alone from a night at zero nodes, and no forbidden pod gets in', async () => {
  const { generatedDenial } = chosenProfile();
  const cluster = await clusterForTest({ audit: false });
  await addNodes(cluster);
  const engine = await installRealEngine(cluster);
  const forbidden = keepSubmittingForbiddenPods(cluster, 'shop');
  await cluster.apply(tenants);
  await installFor(cluster, engine);
  await follow(cluster, engine, 'adopt');
  await waitForTenants(cluster);

  // Gatekeeper is asked about every deletion, so its tenants' dead pods stay listed until it is back.
  await scaleToZero(cluster, { exceptNamespaces: engine.name === 'gatekeeper' ? ['shop'] : [] });
  await cluster.apply(pod('kube-system', 'slipped-in', { labels: FORBIDDEN, spec: { schedulerName: 'none' } }));
  await sleep(NIGHT_MS);
  const { node } = await bootUntilEngineIsReady(cluster, engine);
  for (const namespace of ['shop', 'kube-system']) await waitForDenial(cluster, FORBIDDEN, engine.denial, namespace);
  console.log(`Policy was in force ${Date.now() - node.startedAt} ms after the node's start`);
  if (generatedDenial) await waitForDenial(cluster, FORBIDDEN_BY_GENERATED_POLICY, generatedDenial);
  await waitForTenants(cluster, node);
  console.log(`Tenants were back ${Date.now() - node.startedAt} ms after the node's start`);

  expect((await podsIn(cluster, 'shop', node)).map(timesMutated)).toEqual(tenants.map(() => 1));
  await expect.poll(() => blackstartJson(cluster, 'status'), { interval: 1000 }).toMatchObject({ problems: [] });
  const denied = async () =>
    (await blackstartJson(cluster, 'report')).findings.filter((f) => f.verdict !== 'unmutated');
  await expect
    .poll(denied, { interval: 1000 })
    .toMatchObject([{ pod: 'slipped-in', verdict: 'denied', detail: expect.stringMatching(engine.denial) }]);
  const replies = await forbidden.stop();
  expect(admitted(replies)).toEqual([]);
  expect(replies.map(({ body }) => body.message)).toContainEqual(expect.stringContaining('failed calling webhook'));
});
