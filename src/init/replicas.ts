import type { Snapshot } from '../doctor/snapshot.ts';
import { CRITICAL_TAINT, STARTING_TAINTS } from './proxy-pod.ts';

export interface Replicas {
  count: number;
  because: string;
  /** Set if there are nodes, and none that the proxy could run on. */
  problem?: string;
}

const WANTED = 2;

/** Kubernetes' own taints come and go with a node's condition, and say nothing of its size on another day. */
function barringTaints({ spec }: Snapshot['nodes'][number]): string[] {
  return spec.taints
    .filter(({ key, effect }) => effect !== 'PreferNoSchedule' && ![CRITICAL_TAINT, ...STARTING_TAINTS].includes(key))
    .map(({ key }) => key)
    .filter((key) => !key.startsWith('node.kubernetes.io/'));
}

/** A second replica on the same node would outlive little that the first does not. */
export function replicasFor({ nodes }: Snapshot): Replicas {
  if (nodes.length === 0) return { count: WANTED, because: 'No nodes were seen. Set 1 if there is only one by day' };
  const linux = nodes.filter(({ metadata }) => (metadata.labels['kubernetes.io/os'] ?? 'linux') === 'linux');
  const usable = linux.filter((node) => barringTaints(node).length === 0).length;
  const because = `At most one for each node, and ${usable} of ${nodes.length} can run it`;
  if (usable > 0) return { count: Math.min(usable, WANTED), because };
  const [taint] = linux.flatMap(barringTaints);
  const problem = taint
    ? `Every Linux node has a taint that the chart does not tolerate, such as ${taint}. Add it to proxy.tolerations and controller.tolerations.`
    : 'No node runs Linux, which the proxy needs.';
  return { count: 1, because, problem };
}
