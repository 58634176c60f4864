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
