import { expect, test } from 'vitest';
import { PRESET_NAMES } from '../../src/verdict/presets.ts';
import { isGlob } from '../../src/verdict/rule.ts';
import { configWith, statesOf } from '../support/config.ts';
import { attributes, REPLICASET_CONTROLLER } from '../support/reviews.ts';

/** The states in which a request is admitted unchecked. */
function openIn(presets, request) {
  const states = statesOf(configWith({ presets }), attributes(request));
  return states.filter(({ verdict }) => verdict === 'failed_open').map(({ state }) => state);
}

const ALWAYS = ['cold', 'down', 'proxy-unreachable'];
const account = (namespace, name = 'any') => `system:serviceaccount:${namespace}:${name}`;
const update = (resource, fields) => ({ resource, operation: 'UPDATE', ...fields });

const CRDS = 'customresourcedefinitions.apiextensions.k8s.io';
const BINDINGS = 'clusterrolebindings.rbac.authorization.k8s.io';
const CSRS = 'certificatesigningrequests.certificates.k8s.io';
const LEASES = 'leases.coordination.k8s.io';
const K3S = { user: 'system:k3s-supervisor', groups: ['system:masters'] };
const RKE2 = { user: 'system:rke2-supervisor', groups: ['system:masters'] };
const OVN = { user: 'system:ovn-node:a', groups: ['system:ovn-nodes'] };
const MULTUS = { user: 'system:multus:a', groups: ['system:multus'] };
const BOOTSTRAPPER = { user: account('openshift-machine-config-operator', 'node-bootstrapper') };
const LONGHORN = { user: account('longhorn-system', 'longhorn-service-account') };

test.each([
  ['core', { namespace: 'kube-system' }],
  ['core', { namespace: 'kyverno', resource: 'serviceaccounts/token' }],
  ['core', { resource: 'tokenreviews.authentication.k8s.io' }],
  ['core', { resource: 'nodes', user: 'system:node:a', groups: ['system:nodes'] }],
  ['core', { resource: 'certificatesigningrequests.certificates.k8s.io', groups: ['system:bootstrappers'] }],
  ['core', { namespace: 'default', resource: 'endpoints', name: 'kubernetes', user: 'system:apiserver' }],
  ['core', { resource: 'clusterpolicies.kyverno.io/status', operation: 'UPDATE', user: account('kyverno') }],
  ['drain', { namespace: 'shop', resource: 'pods/eviction' }],
  ...[
    { groups: ['system:nodes'] },
    { user: account('kube-system', 'pod-garbage-collector') },
    { user: account('kube-system', 'node-controller') },
    { user: 'system:kube-controller-manager' },
  ].flatMap((who) => [
    ['drain', { namespace: 'shop', operation: 'DELETE', ...who }],
    ['drain', { namespace: 'default', resource: 'pods/status', operation: 'UPDATE', ...who }],
  ]),
  ...[account('kube-system', 'job-controller'), 'system:kube-controller-manager'].flatMap((user) =>
    ['pods', 'jobs.batch/status'].map((resource) => [
      'drain',
      { namespace: 'shop', resource, operation: 'UPDATE', user },
    ]),
  ),
  ['kops', { resource: 'clusterroles.rbac.authorization.k8s.io', user: 'kops' }],
  ['eks', { resource: 'nodes', user: 'eks:node-manager' }],
  ['aks', { resource: 'nodenetworkconfigs.acn.azure.com', user: 'aksService' }],
  ['gke', { namespace: 'gke-managed-system' }],
  ['calico', { namespace: 'calico-system' }],
  ['calico', { resource: 'ipamblocks.crd.projectcalico.org', user: account('calico-system', 'calico-cni-plugin') }],
  ['cilium', { resource: 'ciliumidentities.cilium.io', user: account('kube-system', 'cilium') }],
  ['flannel', { resource: 'nodes/status', operation: 'UPDATE', user: account('kube-flannel', 'flannel') }],
  ['karpenter', { resource: 'nodeclaims.karpenter.sh', user: account('karpenter') }],
  ['k3s', update('nodes', { user: 'k3s-cloud-controller-manager' })],
  ['k3s', update('nodes/status', { user: 'system:k3s-controller' })],
  ['k3s', update('nodes', K3S)],
  ['k3s', update(CRDS, { name: 'helmcharts.helm.cattle.io', ...K3S })],
  ['k3s', { resource: BINDINGS, name: 'k3s-cloud-controller-manager', ...K3S }],
  ['rke2', update('nodes', { user: 'rke2-cloud-controller-manager' })],
  ['rke2', update(CRDS, { name: 'addons.k3s.cattle.io', ...RKE2 })],
  ['rke2', update(BINDINGS, { name: 'system:kube-proxy', ...RKE2 })],
  ['rke2', update('serviceaccounts', { namespace: 'default', name: 'default', ...RKE2 })],
  ['rke2', update('serviceaccounts', { namespace: 'kube-public', name: 'default', ...RKE2 })],
  ['rke2', { resource: 'ippools.crd.projectcalico.org', user: account('kube-system', 'canal') }],
  ['openshift', { namespace: 'openshift-ovn-kubernetes' }],
  ['openshift', { namespace: 'openshift-machine-api', resource: 'machines.machine.openshift.io' }],
  ['openshift', update(LEASES, { namespace: 'openshift-kube-scheduler', user: 'system:kube-scheduler' })],
  ['openshift', update('nodes/status', OVN)],
  ['openshift', update('nodes', { user: account('openshift-cloud-controller-manager', 'cloud-node-manager') })],
  ...[OVN, MULTUS, BOOTSTRAPPER].map((who) => ['openshift', { resource: CSRS, ...who }]),
  [
    'openshift',
    update(`${CSRS}/approval`, { user: account('openshift-cluster-machine-approver', 'machine-approver-sa') }),
  ],
  ['rancher', { namespace: 'cattle-system', user: REPLICASET_CONTROLLER }],
  ['longhorn', { namespace: 'longhorn-system', resource: 'poddisruptionbudgets.policy', operation: 'DELETE' }],
  ['longhorn', update('volumeattachments.storage.k8s.io/status', LONGHORN)],
  ['longhorn', update('persistentvolumes', LONGHORN)],
  ['longhorn', { resource: 'csidrivers.storage.k8s.io', name: 'driver.longhorn.io', ...LONGHORN }],
])('%s admits %j in every outage, and nothing else does', (preset, request) => {
  expect(openIn([preset], request)).toEqual(ALWAYS);
  expect(openIn(preset === 'core' ? [] : ['core'], request)).toEqual([]);
});

test.each([
  ['flux', 'flux-system'],
  ['cert-manager', 'cert-manager'],
  ['linkerd', 'linkerd'],
  ['linkerd', 'linkerd-cni'],
  ['istio', 'istio-system'],
  ['argocd', 'argocd'],
  ['external-secrets', 'external-secrets'],
])('%s admits pods in %s, in a cold start only', (preset, namespace) => {
  expect(openIn(['core', preset], { namespace, user: REPLICASET_CONTROLLER })).toEqual(['cold']);
});

test('a system Lease never waits on a slow engine', () => {
  const lease = { namespace: 'kube-node-lease', resource: 'leases.coordination.k8s.io', operation: 'UPDATE' };
  expect(openIn(['core'], lease)).toEqual(['slow', ...ALWAYS]);
});

test.each([
  ["a tenant's pod, from a controller", { namespace: 'shop', user: REPLICASET_CONTROLLER }],
  ["a tenant's pod, from a kubelet", { namespace: 'shop', groups: ['system:nodes'] }],
  ["a tenant's pod, from Flux", { namespace: 'shop', user: account('flux-system', 'kustomize-controller') }],
  ["a Job's pod", { namespace: 'shop', user: account('kube-system', 'job-controller') }],
  ["a tenant's pod, from the controller manager", { namespace: 'shop', user: 'system:kube-controller-manager' }],
  ['a person deleting a pod', { namespace: 'shop', operation: 'DELETE' }],
  ['a person changing a pod', { namespace: 'shop', operation: 'UPDATE' }],
  ["a person changing a pod's status", { namespace: 'shop', resource: 'pods/status', operation: 'UPDATE' }],
  ['a kubelet changing a pod', { namespace: 'shop', operation: 'UPDATE', groups: ['system:nodes'] }],
  [
    "a tenant's account named like a controller",
    { namespace: 'shop', operation: 'UPDATE', user: account('shop', 'job-controller') },
  ],
  ['a pod called kubernetes in default', { namespace: 'default', name: 'kubernetes', user: REPLICASET_CONTROLLER }],
  ['a shell in a system pod', { namespace: 'kube-system', resource: 'pods/exec', operation: 'CONNECT' }],
  ['a debug container', { namespace: 'kube-system', resource: 'pods/ephemeralcontainers', operation: 'UPDATE' }],
  ["a person's ClusterRoleBinding", { resource: 'clusterrolebindings.rbac.authorization.k8s.io' }],
  ['a person relabelling kube-system', { resource: 'namespaces', name: 'kube-system', operation: 'UPDATE' }],
  [
    'deleting kube-system',
    { resource: 'namespaces', name: 'kube-system', operation: 'DELETE', user: 'system:apiserver' },
  ],
  [
    "a tenant's policy exception",
    { namespace: 'shop', resource: 'policyexceptions.kyverno.io', user: account('shop') },
  ],
  ...['cattle-system', 'longhorn-system', 'openshift-dns'].flatMap((namespace) => [
    [`a shell in ${namespace}`, { namespace, resource: 'pods/exec', operation: 'CONNECT' }],
    [`a debug container in ${namespace}`, update('pods/ephemeralcontainers', { namespace })],
  ]),
  ...[K3S, RKE2].flatMap((who) => [
    [`a tenant's pod from ${who.user}`, { namespace: 'shop', ...who }],
    [`a pod in default from ${who.user}`, { namespace: 'default', name: 'default', ...who }],
    [`a HelmChart's binding from ${who.user}`, { resource: BINDINGS, name: 'helm-shop-app', ...who }],
    [`a manifest's CRD from ${who.user}`, { resource: CRDS, name: 'carts.example.com', ...who }],
    [`deleting a CRD as ${who.user}`, { resource: CRDS, name: 'addons.k3s.cattle.io', operation: 'DELETE', ...who }],
  ]),
  ["k3s's administrator changing a Node", update('nodes', { user: 'system:admin', groups: ['system:masters'] })],
  [
    "an account named like k3s's cloud controller",
    update('nodes', { user: account('shop', 'k3s-cloud-controller-manager') }),
  ],
  ["a user named like k3s's controller", update('nodes', { user: 'system:k3s-controller-2' })],
  ["a shell on a Node from k3s's supervisor", { resource: 'nodes/proxy', operation: 'CONNECT', ...K3S }],
  ['a person changing the default account', update('serviceaccounts', { namespace: 'default', name: 'default' })],
  ['RKE2 changing another account', update('serviceaccounts', { namespace: 'default', name: 'shop', ...RKE2 })],
  ['a pod in a namespace named like those of OpenShift', { namespace: 'openshift-shop' }],
  ["a pod beside OpenShift's scheduler", { namespace: 'openshift-kube-scheduler', user: 'system:kube-scheduler' }],
  ["OVN annotating a tenant's pod", update('pods/status', { namespace: 'shop', ...OVN })],
  ['Multus changing a Node', update('nodes/status', MULTUS)],
  ['a node approving its own certificate', update(`${CSRS}/approval`, BOOTSTRAPPER)],
  ["a build's pod", { namespace: 'shop', user: account('openshift-infra', 'build-controller') }],
  ...[
    account('cattle-system', 'cattle'),
    account('cattle-system', 'rancher'),
    account('cattle-fleet-system', 'fleet-agent'),
    account('cattle-impersonation-system', 'cattle-impersonation-u-abc'),
  ].flatMap((user) => [
    [`a tenant's pod from ${user}`, { namespace: 'shop', user }],
    [`a ClusterRoleBinding from ${user}`, { resource: BINDINGS, user }],
  ]),
  ["Fleet's own pods", { namespace: 'cattle-fleet-system', user: REPLICASET_CONTROLLER }],
  ['a new volume from Longhorn', { resource: 'persistentvolumes', ...LONGHORN }],
  ["Longhorn deleting a tenant's pod", { namespace: 'shop', operation: 'DELETE', ...LONGHORN }],
  ['another CSI driver from Longhorn', { resource: 'csidrivers.storage.k8s.io', name: 'example.com', ...LONGHORN }],
  [
    "Longhorn's support bundle changing a volume",
    update('persistentvolumes', { user: account('longhorn-system', 'longhorn-support-bundle') }),
  ],
])('no preset admits %s', (_name, request) => {
  expect(openIn(PRESET_NAMES, request)).toEqual([]);
});

test.each([
  ['k3s', 'rke2'],
  ['rke2', 'k3s'],
])("%s does not admit %s's users", (preset, other) => {
  expect(openIn(['core', preset], update('nodes', { user: `${other}-cloud-controller-manager` }))).toEqual([]);
});

test.each(PRESET_NAMES)('%s names its namespaces exactly, and opens no shell', (preset) => {
  const rules = configWith({ presets: [preset] }).rules;
  expect(rules.flatMap(({ namespaces = [] }) => namespaces).filter(isGlob)).toEqual([]);
  expect(rules.filter(({ operations }) => operations?.includes('CONNECT'))).toMatchObject([
    { namespaces: ['blackstart'], resources: ['pods/proxy'] },
  ]);
});
