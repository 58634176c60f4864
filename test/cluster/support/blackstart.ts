import { join } from 'node:path';
import type { Json } from './api.ts';
import type { Cluster } from './cluster.ts';
import { engineNames, waitForEnforcement } from './engine.ts';
import { images } from './objects.ts';
import { type Result, waitFor } from './processes.ts';

const root = join(import.meta.dirname, '../../..');
export const chart = join(root, 'deploy/helm/blackstart');
export const program = join(root, 'bundle/cli.js');

/** For the tests that can run under either route. Undefined for the default. */
export const chosenRoute = process.env.BLACKSTART_ROUTE;

const registration = '/apis/admissionregistration.k8s.io/v1';
export const sourcePaths = {
  validating: `${registration}/validatingwebhookconfigurations/${engineNames.validating}`,
  mutating: `${registration}/mutatingwebhookconfigurations/${engineNames.mutating}`,
};
export const mirrorPaths = {
  validating: `${sourcePaths.validating}-blackstart`,
  mutating: `${sourcePaths.mutating}-blackstart`,
};

/** Runs a command of the built program as the cluster's administrator. */
export function blackstart(cluster: Cluster, ...args: string[]): Promise<Result> {
  return cluster.run('node', [program, ...args]);
}

/** The exit code and the parsed output of a report. */
export async function blackstartJson(cluster: Cluster, ...args: string[]): Promise<Json> {
  const { code, stdout, stderr } = await blackstart(cluster, ...args, '--output=json');
  if (!stdout) throw new Error(stderr);
  return { code, ...JSON.parse(stdout) };
}

/** Installs or upgrades to a version of Blackstart, with exactly these values. */
export function helmApplyVersion(
  cluster: Cluster,
  version: { chart: string; image: string },
  values: Json = {},
  ...args: string[]
): Promise<Result> {
  const [repository, tag] = version.image.split(':');
  const file = cluster.writeFile('values.json', { image: { repository, tag, pullPolicy: 'Never' }, ...values });
  const target = ['blackstart', version.chart, '--namespace=blackstart', '--create-namespace'];
  return cluster.helm('upgrade', '--install', ...target, '--values', file, ...args);
}

/** The same for the working tree's version. */
export function helmApply(cluster: Cluster, values: Json = {}, ...args: string[]): Promise<Result> {
  return helmApplyVersion(cluster, { chart, image: images.blackstart }, values, ...args);
}

export function succeeded(result: Result): Result {
  if (result.code !== 0) throw new Error(`It exited with ${result.code}:\n${result.stdout}${result.stderr}`);
  return result;
}

export async function waitForMirrors({ api }: Cluster): Promise<void> {
  for (const path of Object.values(mirrorPaths)) await waitFor(path, () => api.read(path));
}

/** The route that each mirror has now, or `failover`. */
export function routesOf({ api }: Cluster): Promise<string[]> {
  return Promise.all(
    Object.values(mirrorPaths).map(async (path) => {
      const { webhooks } = await api.read(path);
      const direct = webhooks.filter(({ clientConfig }: Json) => clientConfig.service.name === engineNames.service);
      return direct.length === webhooks.length ? 'failover' : direct.length > 0 ? 'covered' : 'all';
    }),
  );
}

export async function waitForRoute(cluster: Cluster, route: string): Promise<void> {
  await waitFor(`the mirrors' route to be ${route}`, async () => (await routesOf(cluster)).every((is) => is === route));
}

export function podsOf({ api }: Cluster, component: 'proxy' | 'controller'): Promise<Json[]> {
  return api.list(`/api/v1/namespaces/blackstart/pods?labelSelector=app.kubernetes.io/component=${component}`);
}

/** Runs the chart on real nodes, until the controller has written the mirrors. */
export async function installBlackstart(cluster: Cluster, values: Json = {}): Promise<void> {
  succeeded(await helmApply(cluster, values));
  await waitForMirrors(cluster);
}

/** Returns once the API server no longer calls the engine directly. */
export async function adopt(cluster: Cluster): Promise<void> {
  succeeded(await blackstart(cluster, 'adopt', 'kyverno'));
  await waitForEnforcement(cluster);
}
