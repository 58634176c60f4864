import { expect, test } from 'vitest';
import { succeeded } from '../cluster/support/blackstart.ts';
import { FORBIDDEN, FORBIDDEN_BY_GENERATED_POLICY } from '../cluster/support/driver.ts';
import { timesMutated, waitForDenial } from '../cluster/support/enforcement.ts';
import { clusterForTest } from '../cluster/support/fixtures.ts';
import { installInjector } from '../cluster/support/injector.ts';
import { podsIn, tenants, waitForTenants } from '../cluster/support/morning.ts';
import { addNodes, bootNode, forgetNode, scaleToZero } from '../cluster/support/nodes.ts';
import { pod } from '../cluster/support/objects.ts';
import { bootIntoDeadlock, startRescue, timeToStart, webhooksNow } from '../cluster/support/rescue.ts';
import { admitted, keepSubmittingForbiddenPods } from '../cluster/support/traffic.ts';
import { chosenProfile, installRealEngine } from './support/real-engine.ts';

test('with no Blackstart, rescue frees the engine and an injector that gate each other', async () => {
  const { generatedDenial } = chosenProfile();
  const cluster = await clusterForTest({ audit: false });
  const [first] = await addNodes(cluster);
  const engine = await installRealEngine(cluster);
  const mesh = await installInjector(cluster);
  const labels = [FORBIDDEN, ...(generatedDenial ? [FORBIDDEN_BY_GENERATED_POLICY] : [])];
  const forbidden = labels.map((each) => keepSubmittingForbiddenPods(cluster, 'shop', each));
  const tryPod = async () => (await cluster.api.create(pod('shop', 'trial'), { dryRun: true })).body;
  await expect.poll(async () => (await tryPod()).spec.containers).toHaveLength(2);
  // Kyverno is called again after the injector.
  const mutations = timesMutated(await tryPod());
  const originals = await webhooksNow(cluster);

  await cluster.apply(tenants);
  await waitForTenants(cluster);
  // Gatekeeper is asked about every write, so the dead node stays listed, and the new one is kept out.
  const forget = engine.name !== 'gatekeeper';
  await scaleToZero(cluster, { forget });
  const node = await (forget ? bootIntoDeadlock : bootNode)(cluster);
  if (!forget) await expect.poll(() => node.kubeletLog()).toMatch(/Unable to register node.*failed calling webhook/);
  const startedAt = Date.now();
  const rescue = startRescue(cluster, ['--timeout=4m']);
  await forgetNode(cluster, first, ['shop']);
  expect(await rescue.ended, rescue.output()).toBe(0);
  const [tookMs, podsMs] = [Date.now() - startedAt, await timeToStart(cluster, node, [engine.namespace, 'mesh'])];
  console.log(`${rescue.output()}It ended after ${tookMs} ms, and the pods needed ${podsMs} ms to start`);

  expect(await webhooksNow(cluster)).toEqual(originals);
  await waitForDenial(cluster, FORBIDDEN, engine.denial, 'kube-system');
  await waitForTenants(cluster, node);
  expect((await podsIn(cluster, 'shop', node)).map(timesMutated)).toEqual(tenants.map(() => mutations));
  for (const traffic of forbidden) expect(admitted(await traffic.stop())).toEqual([]);
  succeeded(await engine.upgrade({}));
  await mesh.upgrade({ objectSelector: { matchExpressions: [{ key: 'no-mesh', operator: 'DoesNotExist' }] } });
});
