import { LEASES } from '../../mirror/webhook-rules.ts';
import type { Snapshot, Workload } from '../snapshot.ts';
import { reviewWrites } from './chain.ts';
import { account, type BootWrite, bootWrite, user } from './write.ts';

/** What other pods depend on, in the order of starting: each may need those before it. */
export const ROLES = {
  'kube-proxy': { title: 'kube-proxy', names: /^(rke2-)?kube-proxy$/, podNetworkOnly: false },
  'cni-helper': { title: "the CNI's helper", names: /^(calico-typha|cilium-operator)$/, podNetworkOnly: true },
  cni: {
    title: 'the CNI',
    names:
      /^(calico-node|(rke2-)?canal|cilium|anetd|netd|aws-node|azure-cns|(kube-)?flannel(-ds.*)?|weave-net|kube-router|antrea-agent|ovnkube-node|kindnet|(kube-)?multus(-ds)?)$/,
    podNetworkOnly: true,
  },
  cloud: {
    title: 'the cloud controller',
    names: /(^|-)cloud-(controller|node)-manager$/,
    podNetworkOnly: false,
  },
  dns: { title: 'cluster DNS', names: /(^|-)(coredns|kube-dns)$/, podNetworkOnly: true },
  tunnel: { title: "the API server's tunnel", names: /^konnectivity-agent$/, podNetworkOnly: false },
  autoscaler: { title: 'the node autoscaler', names: /(^|-)(karpenter|cluster-autoscaler)$/, podNetworkOnly: false },
};
export type Role = keyof typeof ROLES;
export const ROLE_ORDER = Object.keys(ROLES) as Role[];

/** Plugins that a mesh chains behind the CNI. Pods outside the mesh start without them. */
const CHAINED = /istio|linkerd|kuma|consul/;

function installsCni({ metadata, spec }: Workload): boolean {
  const paths = spec.template.spec.volumes.map(({ hostPath }) => hostPath?.path ?? '');
  return !CHAINED.test(metadata.name) && paths.some((path) => /\/cni\/(net\.d|bin)/.test(path));
}

/** A DaemonSet that selects no node is not in use, unless there are no nodes to select. */
function inUse({ status }: Workload, { nodes }: Snapshot): boolean {
  return status.desiredNumberScheduled !== 0 || nodes.length === 0;
}

export function workloadsWithRole(role: Role, snapshot: Snapshot): Workload[] {
  const daemonSets = snapshot.daemonsets.filter((each) => inUse(each, snapshot));
  const onEveryNode = role === 'cni' || role === 'kube-proxy';
  const named = [...daemonSets, ...(onEveryNode ? [] : snapshot.deployments)].filter(({ metadata }) =>
    ROLES[role].names.test(metadata.name),
  );
  return role === 'cni' && named.length === 0 ? daemonSets.filter(installsCni) : named;
}

export function serviceAccountOf({ spec }: Workload): string {
  return spec.template.spec.serviceAccountName ?? 'default';
}

/** What a component must write, beyond its own pods, before it does its job. */
export function ownWrites(workload: Workload): BootWrite[] {
  const { namespace, name } = workload.metadata;
  const self = account(namespace, serviceAccountOf(workload));
  if (/calico-node|canal/.test(name)) {
    const ipam = ['ipamblocks', 'ipamhandles', 'blockaffinities'].map((each) => `${each}.crd.projectcalico.org`);
    return [bootWrite('UPDATE', 'nodes/status', self), ...ipam.map((target) => bootWrite('CREATE', target, self))];
  }
  if (/^(cilium|anetd)$/.test(name))
    return ['ciliumnodes', 'ciliumidentities'].map((each) =>
      bootWrite('CREATE', `${each}.cilium.io`, self, { version: 'v2' }),
    );
  if (/flannel/.test(name)) return [bootWrite('UPDATE', 'nodes/status', self)];
  if (ROLES.cloud.names.test(name)) return [bootWrite('UPDATE', 'nodes', self)];
  if (/karpenter$/.test(name))
    return [bootWrite('UPDATE', LEASES, self, { namespace }), bootWrite('CREATE', 'nodeclaims.karpenter.sh', self)];
  // The tunnel's server checks each agent's token.
  return name === 'konnectivity-agent' ? reviewWrites(user('system:konnectivity-server')).slice(0, 1) : [];
}
