// Boots a fresh node, and times what follows by watches.
import { calico } from '../../test/cluster/support/add-ons.ts';
import type { Json } from '../../test/cluster/support/api.ts';
import type { Cluster } from '../../test/cluster/support/cluster.ts';
import { engineNames } from '../../test/cluster/support/engine.ts';
import { tenants } from '../../test/cluster/support/morning.ts';
import { bootNode, isReady } from '../../test/cluster/support/nodes.ts';
import { TENANT_NAMESPACE } from './install.ts';

/** Seconds from the node's registration until the CNI's pod exists, the node is Ready, and the engine is. */
export type Boot = Record<'cni' | 'node' | 'engine', number>;

export interface Morning {
  boot: Boot;
  /** Seconds until each tenant has a pod on the node. Null if that takes longer than the limit. */
  tenants: Promise<number | null>;
}

const BOOT_LIMIT_SECONDS = 120;

/** When an object that `holds` is first seen, by `performance.now()`. Null if none is within the limit. */
async function whenSeen({ api }: Cluster, path: string, holds: (object: Json) => boolean, limitSeconds: number) {
  const signal = AbortSignal.timeout(limitSeconds * 1000);
  try {
    // With a version, the watch does not wait for the API server's cache to catch up with etcd.
    for await (const { object } of api.watch(`${path}?resourceVersion=0`, signal))
      if (holds(object)) return performance.now();
  } catch (error) {
    if (!signal.aborted) throw error;
  }
  if (!signal.aborted) throw new Error(`The watch of ${path} ended early.`);
  return null;
}

export async function timeMorning(cluster: Cluster, tenantsLimitSeconds: number): Promise<Morning> {
  const pods = (namespace: string): string => `/api/v1/namespaces/${namespace}/pods`;
  const step = async (path: string, holds: (object: Json) => boolean): Promise<number> => {
    const at = await whenSeen(cluster, path, holds, BOOT_LIMIT_SECONDS);
    if (at === null) throw new Error(`The restart is stuck at ${path}.\n${await cluster.describe()}`);
    return at;
  };
  if ((await cluster.api.list('/api/v1/nodes')).length > 0) throw new Error('The cluster is not at zero nodes.');
  const steps = Promise.all([
    step('/api/v1/nodes', () => true),
    step(pods(calico.namespace), () => true),
    step('/api/v1/nodes', isReady),
    step(pods(engineNames.namespace), isReady),
  ]);
  const { name } = await bootNode(cluster);
  const placed = new Set<string>();
  const allPlaced = ({ metadata, spec }: Json): boolean =>
    spec.nodeName === name && placed.add(metadata.labels.app).size === tenants.length;
  const tenantsAt = whenSeen(cluster, pods(TENANT_NAMESPACE), allPlaced, tenantsLimitSeconds);
  const [registeredAt, cni, node, engine] = await steps;
  const since = (at: number): number => (at - registeredAt) / 1000;
  return {
    boot: { cni: since(cni), node: since(node), engine: since(engine) },
    tenants: tenantsAt.then((at) => at && since(at)),
  };
}
