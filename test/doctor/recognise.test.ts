import { describe, expect, test } from 'vitest';
import { isBuiltIn, presetsFound, providersOf } from '../../src/model/recognise.ts';
import { RuleSet } from '../../src/verdict/match.ts';
import { daemonSet, deployment, namespace } from '../cluster/support/objects.ts';
import { configWith } from '../support/config.ts';
import { attributes } from '../support/reviews.ts';
import { NODES, node } from './nodes.ts';
import { dumped, snapshotOf } from './support.ts';

const found = (...objects) => presetsFound(snapshotOf(objects)).map(({ preset }) => preset);
const labelled = (key, value) => node('v1.34.1', { [key]: value });

describe('a provider', () => {
  test.each([
    ['eks', 'eks.amazonaws.com/nodegroup', 'a'],
    ['aks', 'kubernetes.azure.com/mode', 'system'],
    ['gke', 'cloud.google.com/gke-nodepool', 'a'],
    ['kops', 'kops.k8s.io/instancegroup', 'a'],
    ['k3s', 'node.kubernetes.io/instance-type', 'k3s'],
    ['rke2', 'node.kubernetes.io/instance-type', 'rke2'],
    ['openshift', 'node.openshift.io/os_id', 'rhel'],
  ])('%s is known by the label %s', (preset, key, value) => {
    const because = `Node n1 has the label ${key}=${value}`;
    expect(providersOf(snapshotOf([labelled(key, value)]))).toEqual([{ preset, because }]);
  });

  test.each([
    ['k3s', 'v1.34.1+k3s1'],
    ['rke2', 'v1.35.0-rc2+rke2r3'],
  ])('%s is known by the kubelet %s, whatever the instance type', (preset, version) => {
    const snapshot = snapshotOf([node(version, { 'node.kubernetes.io/instance-type': 'm5.large' })]);
    expect(providersOf(snapshot)).toEqual([{ preset, because: `Node n1 runs kubelet ${version}` }]);
  });

  test.each([
    ['k3s', 'v1.34.1+k3s1'],
    ['rke2', 'v1.34.1+rke2r1'],
    ['eks', 'v1.34.1-eks-abc1234'],
    ['gke', 'v1.34.1-gke.1000'],
  ])('%s is known at zero nodes by the API server %s', (preset, server) => {
    const snapshot = snapshotOf([namespace('default')], { versions: { server } });
    expect(providersOf(snapshot)).toEqual([{ preset, because: `the API server runs ${server}` }]);
  });

  test.each([
    ['kops', daemonSet('kube-system', 'kops-controller')],
    ['rke2', deployment('kube-system', 'rke2-coredns-rke2-coredns')],
    ['openshift', daemonSet('openshift-dns', 'dns-default')],
  ])('%s is known by a workload, but only where no node says otherwise', (preset, workload) => {
    expect(found(workload)).toEqual([preset]);
    expect(found(workload, NODES.plain)).toEqual([]);
  });

  test.each([
    ['an instance type that only starts like k3s', labelled('node.kubernetes.io/instance-type', 'k3s-large')],
    ["EKS's kubelet alone", node('v1.34.1-eks-abc1234')],
    ["a tenant's namesake of RKE2's CNI", daemonSet('shop', 'rke2-canal')],
    ["a Namespace of OpenShift's", namespace('openshift-dns')],
  ])('is not known by %s', (_name, object) => {
    expect(found(object)).toEqual([]);
  });
});

describe.each(
  [
    ['calico', daemonSet, 'calico-system', 'calico-node'],
    ['calico', daemonSet, 'kube-system', 'canal'],
    ['calico', deployment, 'tigera-operator', 'tigera-operator'],
    ['cilium', daemonSet, 'kube-system', 'cilium'],
    ['flannel', daemonSet, 'kube-flannel', 'kube-flannel-ds'],
    ['karpenter', deployment, 'karpenter', 'karpenter'],
    ['karpenter', deployment, 'kube-system', 'karpenter'],
    ['rancher', deployment, 'cattle-system', 'rancher-webhook'],
    ['rancher', deployment, 'cattle-system', 'cattle-cluster-agent'],
    ['longhorn', daemonSet, 'longhorn-system', 'longhorn-manager'],
  ].map(([preset, make, home, name]) => ({ preset, make, home, name })),
)('$preset', ({ preset, make, home, name }) => {
  test(`is found by ${home}/${name}, whose pods it admits with core`, () => {
    const workload = make(home, name);
    const because = `${workload.kind} ${home}/${name} runs here`;
    expect(presetsFound(snapshotOf([workload]))).toEqual([{ preset, because }]);
    const rules = new RuleSet(configWith({ presets: ['core', preset] }).rules, 'kyverno');
    expect(rules.matching(attributes({ namespace: home }))).not.toEqual([]);
  });

  test(`is not found by ${name} elsewhere, or by something else in ${home}`, () => {
    const elsewhere = ['shop', `my-${home}`, `${home}-2`].map((other) => make(other, name));
    expect(found(elsewhere, namespace(home), make(home, 'web'))).toEqual([]);
  });
});

test('the provider comes first, then the CNI, then what else runs, each once', () => {
  const workloads = [
    deployment('flux-system', 'source-controller'),
    deployment('flux-system', 'helm-controller'),
    daemonSet('longhorn-system', 'longhorn-manager'),
    daemonSet('kube-system', 'cilium'),
  ];
  expect(found(workloads, NODES.k3s)).toEqual(['k3s', 'cilium', 'longhorn']);
  expect(providersOf(snapshotOf([workloads, NODES.k3s]))).toMatchObject([{ preset: 'k3s' }]);
});

test('a CNI that selects no node is not found, unless there are no nodes', () => {
  const idle = dumped(daemonSet('calico-system', 'calico-node'), { desiredNumberScheduled: 0 });
  expect(found(idle, NODES.plain)).toEqual([]);
  expect(found(idle)).toEqual(['calico']);
});

test.each(['rke2-canal', 'kube-flannel-ds'])("RKE2's %s opens no namespace that the cluster lacks", (name) => {
  expect(found(NODES.rke2, daemonSet('kube-system', name))).toEqual(['rke2']);
});

test('a name from a file cannot end the comment that it goes into', () => {
  const odd = { ...NODES.k3s, metadata: { name: 'a\n- drain\u0085#' } };
  expect(providersOf(snapshotOf([odd]))[0].because).toBe('Node a - drain # runs kubelet v1.34.1+k3s1');
});

test.each([
  ['plain', []],
  ['k3s', ['cni', 'kube-proxy']],
  ['rke2', ['kube-proxy']],
  ['openshift', ['kube-proxy']],
])('a %s node needs no DaemonSet for %j', (name, roles) => {
  expect(['cni', 'kube-proxy'].filter((role) => isBuiltIn(role, snapshotOf([NODES[name]])))).toEqual(roles);
});
