import { expect, test } from 'vitest';
import { blackstartJson, helmApply, succeeded } from './support/blackstart.ts';
import { waitForDenial } from './support/enforcement.ts';
import {
  addLabel,
  denyForbidden,
  engineNames,
  installEngine,
  setPolicies,
  waitForEnforcement,
} from './support/engine.ts';
import { clusterForTest } from './support/fixtures.ts';
import { countProtected, readConfigurations } from './support/handover.ts';
import { bootUntilEngineIsReady, tenants, waitForTenants } from './support/morning.ts';
import { addNodes, scaleToZero } from './support/nodes.ts';
import { admitted, keepSubmittingForbiddenPods } from './support/traffic.ts';

test('helm install protects, and with none of its pods left a new policy holds and the night ends well', async () => {
  const cluster = await clusterForTest({ inPlace: true, audit: false });
  await addNodes(cluster);
  await cluster.createNamespace('shop');
  await installEngine(cluster, { wildcard: true });
  await waitForEnforcement(cluster);
  const forbidden = keepSubmittingForbiddenPods(cluster, 'shop');
  const values = { config: { presets: ['core', 'calico'] }, proxy: { replicas: 1 }, controller: { replicas: 1 } };
  succeeded(await helmApply(cluster, values, '--wait'));
  expect(await countProtected(cluster)).toBe(2);
  expect(await blackstartJson(cluster, 'drill')).toMatchObject({ restart: 'safe' });

  const home = ['--namespace=blackstart'];
  for (const name of ['blackstart-controller', 'blackstart']) {
    succeeded(await cluster.kubectl(...home, 'scale', 'deployment', name, '--replicas=0'));
  }
  await expect
    .poll(() => cluster.api.list('/api/v1/namespaces/blackstart/pods?fieldSelector=status.phase=Running'))
    .toEqual([]);
  const policies = { 'deny-forbidden': denyForbidden, 'add-label': addLabel, new: { deny: { new: 'true' } } };
  await setPolicies(
    cluster,
    Object.fromEntries(Object.entries(policies).map(([name, each]) => [name, { ...each, wildcard: true }])),
  );
  for (const namespace of ['shop', 'kube-system'])
    await waitForDenial(cluster, { new: 'true' }, /Policy new failed/, namespace);
  expect(JSON.stringify((await readConfigurations(cluster)).mirrors)).toContain('interim');

  await scaleToZero(cluster);
  const { node } = await bootUntilEngineIsReady(cluster, engineNames);
  await waitForDenial(cluster, { new: 'true' }, /Policy new failed/);
  await cluster.apply(tenants);
  await waitForTenants(cluster, node);
  expect(admitted(await forbidden.stop())).toEqual([]);
});
