// What `init` and `drill` learn from real admission, and whether the advice that they print works.
import { expect, test } from 'vitest';
import { anyParked, PARKED_KEY } from '../../src/engines/parking.ts';
import { blackstartJson, sourcePaths, succeeded } from './support/blackstart.ts';
import { waitForDenial, waitForHostPod } from './support/enforcement.ts';
import { engineNames, setPolicies } from './support/engine.ts';
import { apiServerOnly, shareCluster } from './support/fixtures.ts';
import { accountWithRole, daemonSet, serviceAccount, statefulSet } from './support/objects.ts';
import { installKyvernoStandIn } from './support/stand-ins.ts';
import { openTerminal, pasteAdvice } from './support/terminal.ts';

let cluster, api, engine, type;
const registration = 'admissionregistration.k8s.io/v1';
const pods = { apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['CREATE'] };
const init = async () => succeeded(await type('blackstart init'));
const initSays = (pattern) => expect.poll(async () => (await init()).stderr).toMatch(pattern);
const dryRunOf = async (name, ...args) =>
  (await blackstartJson(cluster, 'drill', ...args)).steps.find(({ title }) => title.includes(name)).dryRun;

function admissionPolicy(name, expression) {
  const spec = { matchConstraints: { resourceRules: [pods] }, validations: [{ expression }] };
  const binding = { policyName: name, validationActions: ['Deny'] };
  return [
    { apiVersion: registration, kind: 'ValidatingAdmissionPolicy', metadata: { name }, spec },
    { apiVersion: registration, kind: 'ValidatingAdmissionPolicyBinding', metadata: { name }, spec: binding },
  ];
}
const unbind = (name) => api.delete(`/apis/${registration}/validatingadmissionpolicybindings/${name}`);

// Each test starts where the one before it ended.
shareCluster({ ...apiServerOnly, audit: true }, async (started) => {
  cluster = started;
  ({ api } = cluster);
  type = openTerminal(cluster);
  for (const name of ['default', 'shop', 'net']) await cluster.createNamespace(name);
  await cluster.apply(daemonSet('net', 'cilium', { spec: { hostNetwork: true } }));
  engine = await installKyvernoStandIn(cluster, { policies: { 'no-host': { denyHostNetwork: true, classic: true } } });
  succeeded(await engine.upgrade({ config: { resourceFiltersIncludeNamespaces: ['net'] } }));
  await waitForHostPod(cluster, 'net', 201);
});

test("the proxy's pod needs no exemption, unless the engine is on the host network and it has to follow", async () => {
  expect((await init()).stderr).toContain("Policy admits the proxy's pod");
  const onHost = { spec: { template: { spec: { hostNetwork: true } } } };
  await api.patch(`/apis/apps/v1/namespaces/kyverno/deployments/${engineNames.deployment}`, onHost);
  expect(await init()).toMatchObject({
    stdout: expect.stringContaining('hostNetwork: true'),
    stderr: expect.stringMatching(/^First: policy denies the proxy's pod.*\n.*sharing the host network/m),
  });
});

test("the Helm command that init prints exempts the proxy's namespace, and keeps the exemptions there were", async () => {
  const advice = await init();
  expect(advice.stderr).toContain('by a dry run in default, since blackstart does not exist yet');
  expect(await pasteAdvice(type, advice)).toEqual([expect.stringMatching(/^helm upgrade kyverno kyverno\/kyverno/)]);
  const { data } = await api.read('/api/v1/namespaces/kyverno/configmaps/kyverno');
  expect(data.resourceFilters.trim()).toBe('[*/*,net,*] [*/*,blackstart,*]');
  expect((await init()).stderr).toContain('exempts blackstart. To be sure, create the namespace');
});

test('the commands that init prints exempt it from Pod Security', async () => {
  await cluster.createNamespace('default', { 'pod-security.kubernetes.io/enforce': 'baseline' });
  await waitForHostPod(cluster, 'default', 403);
  expect(await pasteAdvice(type, await init())).toHaveLength(2);
  await cluster.apply(serviceAccount('blackstart', 'default'));
  await initSays("Policy admits the proxy's pod, by a dry run in blackstart.");
});

test('its patch exempts it from a webhook that it does not know', async () => {
  succeeded(await engine.upgrade({ config: { resourceFiltersIncludeNamespaces: ['net'] } }));
  const [source] = (await api.read(sourcePaths.validating)).webhooks;
  const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': 'blackstart' } };
  const webhooks = [{ ...source, name: 'other.example.com', namespaceSelector }];
  const other = { apiVersion: registration, kind: 'ValidatingWebhookConfiguration', metadata: { name: 'other' } };
  const spared = { key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: ['blackstart'] };
  await cluster.apply({ ...other, webhooks });
  succeeded(await engine.upgrade({ config: { webhooks: { namespaceSelector: { matchExpressions: [spared] } } } }));
  await expect.poll(async () => JSON.stringify(await api.read(sourcePaths.validating))).toContain('"blackstart"');
  await initSays('Leave blackstart out of ValidatingWebhookConfiguration other:');
  expect(await pasteAdvice(type, await init())).toHaveLength(1);
  await waitForHostPod(cluster, 'blackstart', 201);
});

test('an admission policy is named by its binding', async () => {
  await cluster.apply(admissionPolicy('no-host', '!object.spec.?hostNetwork.orValue(false)'));
  await initSays('Leave blackstart out of the namespaceSelector of the binding no-host');
  await unbind('no-host');
});

test("drill sends a boot pod as its controller's, or as one's own if one may not", async () => {
  const byController =
    'request.userInfo.username.endsWith("-controller") && object.metadata.ownerReferences[0].controller';
  await cluster.apply(admissionPolicy('controllers-only', byController));
  await waitForDenial(cluster, {}, /controllers-only/, 'net');
  expect(await dryRunOf('net/cilium')).toEqual({ verdict: 'admitted' });

  const rules = [
    { apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list'] },
    { apiGroups: [''], resources: ['pods'], verbs: ['create'] },
  ];
  const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'drill' }, rules };
  await cluster.apply(role, accountWithRole('shop', 'person', 'drill'));
  const asPerson = ['--kubeconfig', await cluster.kubeconfigForServiceAccount('shop', 'person')];
  await expect
    .poll(() => dryRunOf('net/cilium', ...asPerson))
    .toMatchObject({
      verdict: 'denied',
      detail: expect.stringMatching(/controllers-only.*you may not impersonate/),
    });
  await cluster.apply({ ...role, rules: rules.slice(0, 1) });
  await expect.poll(() => dryRunOf('net/cilium', ...asPerson)).toMatchObject({ verdict: 'undetermined' });
  await unbind('controllers-only');
});

test("a StatefulSet's pod gets its claims, and a full quota is no denial", async () => {
  const containers = [{ name: 'main', image: 'a', volumeMounts: [{ name: 'data', mountPath: '/data' }] }];
  const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: claim }];
  const metadata = { namespace: 'shop', name: 'vault' };
  const [source] = (await api.read(sourcePaths.validating)).webhooks;
  const quota = { apiVersion: 'v1', kind: 'ResourceQuota', metadata, spec: { hard: { pods: '0' } } };
  await cluster.apply(
    statefulSet('shop', 'vault', { spec: { containers }, volumeClaimTemplates }),
    { apiVersion: 'v1', kind: 'Service', metadata, spec: { selector: { app: 'vault' }, ports: [{ port: 443 }] } },
    quota,
    {
      apiVersion: registration,
      kind: 'ValidatingWebhookConfiguration',
      metadata: { name: 'vault' },
      webhooks: [{ ...source, name: 'vault.example.com', rules: [], clientConfig: { service: metadata } }],
    },
  );
  await api.patch(`${await api.pathOf(quota)}/status`, { status: { hard: { pods: '0' }, used: { pods: '0' } } });
  await expect.poll(() => dryRunOf('StatefulSet shop/vault')).toEqual({ verdict: 'admitted' });
});

test('nothing is sent to a Kyverno that would act on a dry run, and nothing was ever stored', async () => {
  await setPolicies(cluster, { copy: { generate: true } });
  const image = { tag: 'v1.16.4' };
  succeeded(await engine.upgrade({ admissionController: { container: { image } } }));
  await expect.poll(async () => JSON.stringify(await api.read(sourcePaths.validating))).toContain('/gpol/copy');
  const writes = () =>
    cluster
      .auditEvents()
      .filter(({ userAgent, verb }) => userAgent === 'blackstart' && !['get', 'list'].includes(verb));
  const before = writes().length;
  expect(await dryRunOf('net/cilium')).toMatchObject({
    verdict: 'undetermined',
    detail: expect.stringContaining('is Kyverno 1.16.4'),
  });
  expect((await init()).stderr).toMatch(/Cannot tell whether policy admits the proxy's pod: .* is Kyverno 1.16.4/);
  expect(writes()).toHaveLength(before);
  expect(new Set(writes().map(({ requestURI }) => requestURI.replace(/.*\//, '')))).toEqual(
    new Set(['pods?dryRun=All']),
  );
});

test('the Helm command that release prints unparks', async () => {
  const objectSelector = { matchExpressions: [{ key: PARKED_KEY, operator: 'Exists' }] };
  const isParked = async () => anyParked(await api.read(sourcePaths.validating));
  succeeded(await engine.upgrade({ config: { webhooks: { objectSelector } } }));
  await expect.poll(isParked).toBe(true);
  expect(await pasteAdvice(type, await type('blackstart release kyverno'))).toHaveLength(1);
  await expect.poll(isParked).toBe(false);
});
