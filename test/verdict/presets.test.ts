import { expect, test } from 'vitest';
import { explain } from '../../src/mirror/coverage.ts';
import { RuleSet } from '../../src/verdict/match.ts';
import { PRESET_NAMES } from '../../src/verdict/presets.ts';
import { configWith } from '../support/config.ts';
import { attributes, REPLICASET_CONTROLLER } from '../support/reviews.ts';

/** The states in which a request is admitted unchecked. */
function openIn(presets, request) {
  const rules = new RuleSet(configWith({ presets }).rules, 'kyverno');
  const states = explain(rules, attributes(request), { strict: false, namespace: 'blackstart' });
  return states.filter(({ verdict }) => verdict === 'failed_open').map(({ state }) => state);
}

const ALWAYS = ['cold', 'down', 'proxy-unreachable'];
const account = (namespace, name = 'any') => `system:serviceaccount:${namespace}:${name}`;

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
])('no preset admits %s', (_name, request) => {
  expect(openIn(PRESET_NAMES, request)).toEqual([]);
});
