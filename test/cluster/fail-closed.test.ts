import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { blackstart, blackstartJson, helmApply, succeeded } from './support/blackstart.ts';
import { apiServerOnly, clusterForTest } from './support/fixtures.ts';
import { CONFIGURATIONS, isEntry, readConfigurations, waitForProtection } from './support/handover.ts';
import { installInjector } from './support/injector.ts';
import { startLocalBlackstart } from './support/local-blackstart.ts';
import { startLocalServer } from './support/local-server.ts';
import { bootUntilEngineIsReady, podsIn, tenants, waitForTenants } from './support/morning.ts';
import { addNodes, scaleToZero } from './support/nodes.ts';
import { pod } from './support/objects.ts';

const hasSidecar = ({ spec }) => spec.containers.some(({ name }) => name === 'sidecar');

/** Resolves with whether each of the tenants' pods has its sidecar in the morning. */
async function night(cluster) {
  await scaleToZero(cluster);
  const { node } = await bootUntilEngineIsReady(cluster, { namespace: 'mesh', deployment: 'injector' });
  await waitForTenants(cluster, node);
  return (await podsIn(cluster, 'shop', node)).map(hasSidecar);
}

const warnings = async (cluster) =>
  (await blackstartJson(cluster, 'doctor')).findings.filter(({ check }) => check === 'fails-open');

test('behind an injector that fails open, pods lose their sidecar in a night, and with the key none does', async () => {
  const cluster = await clusterForTest({ audit: false });
  await addNodes(cluster);
  await cluster.createNamespace('shop');
  await installInjector(cluster, 'Ignore');
  await expect
    .poll(async () => hasSidecar((await cluster.api.create(pod('shop', 'a'), { dryRun: true })).body))
    .toBe(true);
  await cluster.apply(tenants);
  await waitForTenants(cluster);
  expect(await warnings(cluster)).toMatchObject([{ fix: expect.stringContaining('`blackstart init --fail-closed`') }]);
  const values = parse(succeeded(await blackstart(cluster, 'init', '--fail-closed')).stdout);
  const [{ failurePolicy, ...engine }] = values.config.engines;
  expect(failurePolicy).toBe('Fail');

  succeeded(await helmApply(cluster, { ...values, config: { ...values.config, engines: [engine] } }, '--wait'));
  await waitForProtection(cluster, 1);
  expect(await night(cluster)).toContain(false);
  expect(await warnings(cluster)).toMatchObject([{ fix: expect.stringContaining('`failurePolicy: Fail` on engine') }]);

  const withoutCni = await helmApply(cluster, { ...values, config: { ...values.config, presets: ['core'] } });
  expect(withoutCni.code).toBe(1);
  expect(cluster.logs(/blackstart-check/)).toMatch(/with failurePolicy: Fail on injector, a restart would deadlock/);
  succeeded(await helmApply(cluster, values, '--wait'));
  await expect.poll(() => warnings(cluster), { interval: 1000 }).toEqual([]);
  expect(await night(cluster)).toEqual([true, true, true, true]);
  const { others } = await readConfigurations(cluster);
  expect(others.find(({ metadata }) => metadata.name === 'mesh-injector').webhooks).toMatchObject([
    { failurePolicy: 'Ignore' },
  ]);
});

test("in place it still fails closed after the owner's change, with no controller", async () => {
  const cluster = await clusterForTest({ ...apiServerOnly, inPlace: true });
  await cluster.createNamespace('shop');
  const service = { namespace: 'mesh', name: 'injector' };
  const server = await startLocalServer(cluster, service, { addSidecar: { name: 'sidecar', image: 'sidecar' } });
  const configuration = (timeoutSeconds) => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: 'mesh' },
    webhooks: [
      {
        name: 'inject.mesh.example.com',
        clientConfig: { service, caBundle: server.caBundle },
        rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['CREATE'] }],
        matchConditions: [{ name: 'always', expression: 'true' }],
        failurePolicy: 'Ignore',
        sideEffects: 'None',
        admissionReviewVersions: ['v1'],
        timeoutSeconds,
      },
    ],
  });
  await cluster.apply(configuration(10));
  const engines = [{ name: 'mesh', service, configurations: { mutating: ['mesh'] }, failurePolicy: 'Fail' }];
  const local = await startLocalBlackstart(cluster, { engines });
  await waitForProtection(cluster, 1);
  await Promise.all([local.controller.stop(), local.proxy.stop(), server.stop()]);
  const statusIn = async (namespace) =>
    (await cluster.api.create(pod(namespace, 'a'), { dryRun: true })).body.message ?? 'admitted';
  await expect.poll(() => statusIn('shop')).toContain('failed calling webhook');

  await cluster.apply(configuration(5));
  await expect.poll(() => statusIn('shop')).toContain('failed calling webhook "to-engine.interim.');
  expect(await statusIn('kube-system')).toBe('admitted');
  const { webhooks } = await cluster.api.read(`${CONFIGURATIONS[0]}/mesh`);
  expect(webhooks.filter((each) => !isEntry(each))).toMatchObject([{ failurePolicy: 'Ignore', timeoutSeconds: 5 }]);
});
