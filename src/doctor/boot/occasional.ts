import { LEASES } from '../../mirror/webhook-rules.ts';
import type { Snapshot } from '../snapshot.ts';
import { apiServer, kubeletOf, reviewWrites } from './chain.ts';
import { occasionalDistributionWrites } from './distributions.ts';
import { account, type BootWrite, bootWrite, controller, type Details, type Requester } from './write.ts';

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
  return [
    bootWrite('CREATE', 'pods', controller('replicaset'), system),
    ...IN_KUBE_SYSTEM.flatMap((target) => ensuring(target, addOnManager, system)),
    ...ensuring('namespaces', addOnManager, { name: 'kube-system' }),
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
