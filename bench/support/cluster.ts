import { inParallel } from '../../src/retry.ts';
import type { Json } from '../../test/cluster/support/api.ts';
import { type Cluster, type ClusterOptions, startCluster } from '../../test/cluster/support/cluster.ts';

/** Runs `work` against a real API server with no controllers. */
export async function withCluster<Value>(
  options: Partial<ClusterOptions>,
  work: (cluster: Cluster) => Promise<Value>,
): Promise<Value> {
  const cluster = await startCluster({ controllerManager: false, scheduler: false, audit: false, ...options });
  try {
    return await work(cluster);
  } finally {
    await cluster.stop();
  }
}

export function createMany({ api }: Cluster, count: number, make: (index: number) => Json): Promise<void> {
  return inParallel([...Array(count).keys()], async (index) => {
    const { status, body } = await api.create(make(index));
    if (status !== 201) throw new Error(body.message);
  });
}
