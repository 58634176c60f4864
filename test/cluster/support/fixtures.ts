import { afterAll, beforeAll, beforeEach, onTestFinished } from 'vitest';
import { type Cluster, type ClusterOptions, startCluster } from './cluster.ts';

function describeOnFailure(cluster: Cluster): void {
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

/** For tests that need admission and nothing else. It starts in a third of the time. */
export const apiServerOnly = { controllerManager: false, scheduler: false, audit: false };

/** One cluster for all tests of the enclosing file or `describe`. */
export function shareCluster(options: Partial<ClusterOptions>, setUp: (cluster: Cluster) => Promise<unknown>): void {
  let cluster: Cluster;
  beforeAll(async () => {
    cluster = await startCluster(options);
    await setUp(cluster);
  });
  beforeEach(() => describeOnFailure(cluster));
  afterAll(() => cluster?.stop());
}
