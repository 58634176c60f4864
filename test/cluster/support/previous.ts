import { join } from 'node:path';
import type { Json } from './api.ts';
import { helmApplyVersion, succeeded, waitForMirrors } from './blackstart.ts';
import type { Cluster } from './cluster.ts';
import { checkOut } from './history.ts';
import { isReady } from './nodes.ts';
import { accountWithRole, imageOfRelease, pod } from './objects.ts';
import { type Result, waitFor } from './processes.ts';

/**
 * Installs a release's chart and image, and returns a way to run its commands as an administrator. They run
 * in a pod, because only the image has that release's packages.
 */
export async function installPrevious(
  cluster: Cluster,
  commit: string,
  values: Json,
): Promise<(...args: string[]) => Promise<Result>> {
  const image = imageOfRelease(commit);
  const containers = [{ name: 'main', image, command: ['sleep', '86400'] }];
  const terminal = pod('default', 'terminal', { spec: { serviceAccountName: 'administrator', containers } });
  await cluster.apply(accountWithRole('default', 'administrator', 'cluster-admin'), terminal);

  const chart = join(await checkOut(commit, cluster.folder), 'deploy/helm/blackstart');
  succeeded(await helmApplyVersion(cluster, { chart, image }, values));
  await waitForMirrors(cluster);
  await waitFor('the terminal pod', async () => isReady(await cluster.api.read(await cluster.api.pathOf(terminal))));
  return (...args) => cluster.kubectl('exec', 'terminal', '--', 'node', '/app/dist/cli.js', ...args);
}
