import { expect, test } from 'vitest';
import { DAY_MS, issueCa } from '../../src/certificates/issue.ts';
import { named, on, webhook } from '../doctor/support.ts';
import { kubeconfigFor } from '../support/kubeconfig.ts';
import { blackstart, blackstartJson, succeeded } from './support/blackstart.ts';
import { shareCluster } from './support/fixtures.ts';
import { fluxObject, installFluxKinds } from './support/flux.ts';
import { addNodes, isReady } from './support/nodes.ts';
import { accountWithRole, deployment, images, localService } from './support/objects.ts';

let cluster, api, node;
const doctor = (...args) => blackstartJson(cluster, 'doctor', ...args);
const findingsOf = async (check) => (await doctor()).findings.filter((finding) => finding.check === check);
const eventually = (check) => expect.poll(() => findingsOf(check), { interval: 500 });
const containing = (text) => expect.arrayContaining([expect.stringMatching(text)]);
const minutesAgo = (minutes) => new Date(Date.now() - minutes * 60_000).toISOString();

shareCluster({}, async (started) => {
  cluster = started;
  ({ api } = cluster);
  [node] = await addNodes(cluster);
  for (const name of ['shop', 'guard', 'flux-system']) await cluster.createNamespace(name);
  await installFluxKinds(cluster);
});

test('a healthy cluster, with something for every check to look at, gives no findings and is only read', async () => {
  await cluster.apply(
    deployment('kube-system', 'dns-controller'),
    localService({ namespace: 'guard', name: 'guard', targetPorts: [9] }),
    webhook('guard', { rules: on(['ingresses']) }),
    fluxObject('Kustomization', 'fine', { observedGeneration: 1, conditions: [{ type: 'Ready', status: 'True' }] }),
  );
  await cluster.waitForRollout('deployment', 'kube-system', 'dns-controller');
  expect(await doctor()).toMatchObject({
    code: 0,
    restart: 'safe',
    findings: [],
    skipped: [],
    examined: { webhooks: 1, nodes: 1 },
  });
  const verbs = cluster
    .auditEvents()
    .filter(({ userAgent }) => userAgent === 'blackstart')
    .map(({ verb }) => verb);
  expect(new Set(verbs)).toEqual(new Set(['get', 'list']));
});

test('with partial rights it lists what it skipped, and does not call the cluster safe', async () => {
  await cluster.apply(accountWithRole('shop', 'viewer', 'view'));
  const report = await doctor('--kubeconfig', await cluster.kubeconfigForServiceAccount('shop', 'viewer'));
  expect(report).toMatchObject({ code: 0, restart: 'undetermined', examined: { pods: 3 } });
  expect(report.skipped).toContainEqual({
    what: 'validatingwebhookconfigurations',
    reason: expect.stringContaining('forbidden'),
  });
});

test('a name that does not resolve and a token that is not accepted are told apart', async () => {
  const summary = async (...args) => (await doctor(...args)).findings[0].summary;
  expect(await summary('--kubeconfig', kubeconfigFor('https://api.invalid'))).toContain(
    'DNS: its host name does not resolve',
  );
  const kubeconfig = await cluster.kubeconfigForServiceAccount('shop', 'viewer');
  succeeded(await cluster.kubectl('--kubeconfig', kubeconfig, 'config', 'set-credentials', 'test', '--token=stale'));
  expect(await summary('--kubeconfig', kubeconfig)).toContain('Credentials');
});

test('an expired CA, a slow Lease, a broken APIService and an old kubelet are each found', async () => {
  const caBundle = btoa(issueCa({ now: Date.now() - 2 * DAY_MS, lifetimeMs: DAY_MS }).cert);
  const spec = {
    group: 'metrics.k8s.io',
    version: 'v1beta1',
    groupPriorityMinimum: 1,
    versionPriority: 1,
    service: { namespace: 'shop', name: 'gone' },
  };
  const broken = [
    webhook('old', {
      clientConfig: { url: 'https://127.0.0.1:9', caBundle },
      failurePolicy: 'Ignore',
      rules: on(['leases']),
    }),
    { apiVersion: 'apiregistration.k8s.io/v1', kind: 'APIService', metadata: { name: 'v1beta1.metrics.k8s.io' }, spec },
    { apiVersion: 'v1', kind: 'Node', metadata: { name: 'old' }, status: { nodeInfo: { kubeletVersion: 'v1.29.0' } } },
  ];
  for (const object of broken) await api.create(object);
  await expect
    .poll(async () => (await doctor()).findings.map(({ check, severity, evidence }) => [check, severity, evidence[0]]))
    .toEqual([
      ['slow-lease', 'error', expect.stringContaining('for 10 s')],
      ['discovery', 'error', expect.stringContaining('ServiceNotFound')],
      ['webhook-ca', 'warning', expect.stringContaining('is valid until')],
      ['version-skew', 'warning', 'Node old has v1.29.0'],
    ]);
  for (const object of broken) await api.delete(await api.pathOf(object));
});

test("Blackstart's installed config is an error only while it is invalid", async () => {
  const mirror = webhook('guard', { rules: on(['ingresses']) });
  mirror.metadata = { name: 'guard-blackstart', labels: { 'blackstart.io/engine': 'kyverno' } };
  const metadata = { namespace: 'guard', name: 'blackstart' };
  const installed = (text) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { 'config.yaml': text } });
  await cluster.apply(mirror, installed('engines: { name: kyverno, type: kyvreno }'));
  expect(await findingsOf('config')).toMatchObject([{ severity: 'error', evidence: containing('kyvreno') }]);
  await cluster.apply(installed('engines: { name: kyverno, type: kyverno }'));
  expect(await findingsOf('config')).toEqual([]);
  await api.delete(await api.pathOf(mirror));
});

test('a webhook that keeps kube-proxy away is traced from each of its symptoms', async () => {
  await api.delete('/api/v1/namespaces/guard/services/guard');
  await cluster.apply(webhook('guard', { namespaceSelector: named('In', 'kube-system', 'shop') }));
  await expect
    .poll(() => cluster.kubectl('run', 'a', '--image=a', '-n', 'shop', '--dry-run=server'))
    .toMatchObject({ code: 1 });
  await api.delete('/api/v1/namespaces/kube-system/pods?gracePeriodSeconds=0');

  // The node keeps the rules that kube-proxy wrote, so this pod only says what Flux would say on a new node.
  const command = ['sh', '-c', 'echo "Get https://10.96.0.1:443/api: dial tcp 10.96.0.1:443: i/o timeout"; exit 1'];
  const status = {
    conditions: [
      { type: 'Ready', status: 'Unknown', message: 'Running health checks', lastTransitionTime: minutesAgo(11) },
    ],
    inventory: { entries: [{ id: 'shop_web_apps_Deployment' }] },
  };
  await cluster.apply(
    deployment('flux-system', 'source-controller', {
      spec: { containers: [{ name: 'manager', image: images.pause, command }] },
    }),
    deployment('shop', 'web'),
    fluxObject('Kustomization', 'apps', status),
  );

  const blamed = expect.stringContaining('Webhook "guard.example.com"');
  await eventually('cluster-ip').toMatchObject([
    { evidence: containing(`^kube-proxy .* is not working on ${node.name}: its pods are refused`), fix: blamed },
  ]);
  const report = await doctor();
  expect(report).toMatchObject({ code: 1, restart: 'deadlock' });
  expect(report.findings).toMatchObject([
    { check: 'deadlock', evidence: containing('needs kube-proxy') },
    { check: 'webhook-service', summary: expect.stringContaining('Service guard/guard does not exist') },
    { check: 'stalled-workloads', summary: blamed, evidence: containing('Deployment shop/web') },
    { check: 'cluster-ip', evidence: containing('is not meant to match the endpoints') },
    { check: 'kops-dns', fix: blamed },
    { check: 'flux', evidence: containing('Deployment shop/web cannot create pods'), fix: blamed },
  ]);
});

test('once the webhook is gone and the workloads are woken, its old Events raise nothing', async () => {
  await api.delete('/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/guard');
  succeeded(await cluster.kubectl('delete', '--all-namespaces', '--all', 'kustomizations'));
  await api.delete('/apis/apps/v1/namespaces/flux-system/deployments/source-controller');
  succeeded(await blackstart(cluster, 'wake'));
  await expect.poll(async () => (await api.list('/api/v1/pods')).map(isReady)).toEqual([true, true, true, true]);
  await expect
    .poll(() => blackstart(cluster, 'doctor'))
    .toMatchObject({ code: 0, stdout: expect.stringContaining('No findings') });
});
