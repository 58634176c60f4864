import { onTestFinished } from 'vitest';
import { type Cluster, type ClusterOptions, startCluster } from './cluster.ts';

/** Prints the cluster's state if the current test fails. For a cluster that tests share, call it in `beforeEach`. */
export function describeOnFailure(cluster: Cluster): void {
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') console.error(await cluster.describe());
  });
}

/** A cluster that stops when the current test ends. */
export async function clusterForTest(options?: Partial<ClusterOptions>): Promise<Cluster> {
  const cluster = await startCluster(options);
  // These hooks run last first, so the cluster is described before it stops.
  onTestFinished(() => cluster.stop());
  describeOnFailure(cluster);
  return cluster;
}
