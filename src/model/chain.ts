import { LEASES } from '../plan/webhook-rules.ts';
import { CSRS } from '../verdict/preset-parts.ts';
import { distributionWrites, occasionalDistributionWrites, podNetworkWrites } from './distributions.ts';
import type { Snapshot } from './snapshot.ts';
import { account, type BootWrite, bootWrite, controller, type Details, type Requester, user } from './writes.ts';

export const SLICES = 'endpointslices.discovery.k8s.io';

export const apiServer = user('system:apiserver', 'system:masters');
const controllerManager = user('system:kube-controller-manager');
const scheduler = user('system:kube-scheduler');

/** A node that stands for those which will join. */
function sampleNode({ nodes }: Snapshot): Details & { name: string } {
  const { name = 'new-node', labels = { 'kubernetes.io/os': 'linux' } } = nodes[0]?.metadata ?? {};
  return { name, labels };
}

export function kubeletOf(snapshot: Snapshot): Requester {
  return user(`system:node:${sampleNode(snapshot).name}`, 'system:nodes');
}

function leaderLeases(): BootWrite[] {
  return [
    bootWrite('UPDATE', LEASES, controllerManager, { namespace: 'kube-system', name: 'kube-controller-manager' }),
    bootWrite('UPDATE', LEASES, scheduler, { namespace: 'kube-system', name: 'kube-scheduler' }),
  ];
}

function nodeLease(operation: 'CREATE' | 'UPDATE', snapshot: Snapshot): BootWrite {
  const { name } = sampleNode(snapshot);
  return bootWrite(operation, LEASES, kubeletOf(snapshot), { namespace: 'kube-node-lease', name });
}

/** The renewals that the control plane and the nodes live by. */
export function systemLeases(snapshot: Snapshot): BootWrite[] {
  return [...leaderLeases(), nodeLease('UPDATE', snapshot)];
}

export function controlPlaneWrites(): BootWrite[] {
  const kubernetes = { namespace: 'default', name: 'kubernetes' };
  const token = { namespace: 'kube-system', name: 'replicaset-controller' };
  return [
    ...leaderLeases(),
    bootWrite('CREATE', 'serviceaccounts/token', controllerManager, token),
    bootWrite('UPDATE', 'endpoints', apiServer, kubernetes),
    bootWrite('UPDATE', SLICES, apiServer, { ...kubernetes, labels: { 'kubernetes.io/service-name': 'kubernetes' } }),
  ];
}

export function nodeWrites(snapshot: Snapshot): BootWrite[] {
  const [node, kubelet] = [sampleNode(snapshot), kubeletOf(snapshot)];
  return [
    bootWrite('CREATE', 'nodes', kubelet, node),
    bootWrite('UPDATE', 'nodes/status', kubelet, node),
    // Removes the not-ready taint.
    bootWrite('UPDATE', 'nodes', controller('node'), node),
    nodeLease('CREATE', snapshot),
    nodeLease('UPDATE', snapshot),
    bootWrite('CREATE', CSRS, user('system:bootstrap:abcdef', 'system:bootstrappers')),
    bootWrite('UPDATE', `${CSRS}/approval`, controller('certificate')),
    bootWrite('UPDATE', `${CSRS}/status`, controller('certificate')),
    bootWrite('CREATE', 'csinodes.storage.k8s.io', kubelet, { name: node.name }),
    ...distributionWrites(node, snapshot),
  ];
}

const POD_CREATORS: Record<string, string> = { DaemonSet: 'daemon-set', StatefulSet: 'statefulset' };

/** The controller that creates the pods of a kind of workload. */
export function podCreator(kind: string): Requester {
  return controller(POD_CREATORS[kind] ?? 'replicaset');
}

/** From a pod's creation to its being ready. */
export function podWrites(kind: string, pod: Details, serviceAccount: string, snapshot: Snapshot): BootWrite[] {
  const { namespace } = pod;
  const kubelet = kubeletOf(snapshot);
  return [
    bootWrite('CREATE', 'pods', podCreator(kind), pod),
    // Its pod has a fixed name, so the one that died with its node must go first.
    ...(kind === 'StatefulSet' ? [bootWrite('DELETE', 'pods', podCreator(kind), pod)] : []),
    bootWrite('CREATE', 'pods/binding', scheduler, { namespace }),
    bootWrite('CREATE', 'serviceaccounts/token', kubelet, { namespace, name: serviceAccount }),
    ...podNetworkWrites(pod, sampleNode(snapshot).name, snapshot),
    bootWrite('UPDATE', 'pods/status', kubelet, pod),
  ];
}

export function reviewWrites(requester: Requester): BootWrite[] {
  return ['tokenreviews.authentication.k8s.io', 'subjectaccessreviews.authorization.k8s.io'].map((target) =>
    bootWrite('CREATE', target, requester),
  );
}

const IN_KUBE_SYSTEM = `configmaps secrets serviceaccounts services services/status endpoints controllerrevisions.apps
  daemonsets.apps daemonsets.apps/status deployments.apps deployments.apps/scale replicasets.apps replicasets.apps/status
  replicasets.apps/scale networkpolicies.networking.k8s.io roles.rbac.authorization.k8s.io
  rolebindings.rbac.authorization.k8s.io`.split(/\s+/);
const RECONCILED = `clusterroles.rbac.authorization.k8s.io clusterrolebindings.rbac.authorization.k8s.io
  customresourcedefinitions.apiextensions.k8s.io customresourcedefinitions.apiextensions.k8s.io/status
  apiservices.apiregistration.k8s.io apiservices.apiregistration.k8s.io/status priorityclasses.scheduling.k8s.io
  ipaddresses.networking.k8s.io servicecidrs.networking.k8s.io flowschemas.flowcontrol.apiserver.k8s.io
  prioritylevelconfigurations.flowcontrol.apiserver.k8s.io`.split(/\s+/);

/** A create meets admission before it is found to exist already, so "create if missing" is refused too. */
function ensuring(target: string, requester: Requester, details?: Details): BootWrite[] {
  const operations = target.includes('/') ? (['UPDATE'] as const) : (['UPDATE', 'CREATE'] as const);
  return operations.map((operation) => bootWrite(operation, target, requester, details));
}

/** Written at start only by some distributions, or when something has changed, as after an upgrade. */
export function occasionalWrites(snapshot: Snapshot): BootWrite[] {
  const addOnManager = account('kube-system', 'addon-manager');
  const system = { namespace: 'kube-system' };
  const { labels } = snapshot.namespaces.find(({ metadata }) => metadata.name === 'kube-system')?.metadata ?? {};
  return [
    bootWrite('CREATE', 'pods', controller('replicaset'), system),
    ...IN_KUBE_SYSTEM.flatMap((target) => ensuring(target, addOnManager, system)),
    ...ensuring('namespaces', addOnManager, { name: 'kube-system', labels, moreLabels: !labels }),
    ...RECONCILED.flatMap((target) => ensuring(target, apiServer)),
    ...reviewWrites(kubeletOf(snapshot)),
    bootWrite('CREATE', 'volumeattachments.storage.k8s.io', controller('attachdetach')),
    bootWrite('DELETE', 'nodes', controller('node')),
    ...occasionalDistributionWrites(snapshot),
  ];
}

/**
 * What some starts of a workload need. A pod that died with its node is deleted before a DaemonSet replaces it there, and
 * many servers elect a leader and store their own certificate before they are ready.
 */
export function occasionalPodWrites(pod: Details, self: Requester): BootWrite[] {
  const own = (target: string): BootWrite[] => ensuring(target, self, { namespace: pod.namespace });
  return [
    bootWrite('DELETE', 'pods', account('kube-system', 'pod-garbage-collector'), pod),
    ...['secrets', LEASES].flatMap(own),
  ];
}
