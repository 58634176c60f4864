import { LEASES } from '../../mirror/webhook-rules.ts';
import type { Snapshot } from '../snapshot.ts';
import { CSRS, distributionWrites, podNetworkWrites } from './distributions.ts';
import { type BootWrite, bootWrite, controller, type Details, type Requester, user } from './write.ts';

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
