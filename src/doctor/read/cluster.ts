import type { Config } from '../../config/config.ts';
import { ApiError, hasStatus, type KubeApi, type Query } from '../../kube/api.ts';
import { type Configuration, Configurations, listConfigurations } from '../../kube/configurations.ts';
import { groupOf, KINDS } from '../../kube/kinds.ts';
import { apiPath, WEBHOOK_KINDS } from '../../kube/objects.ts';
import { CONFIG_KEY, CONFIG_MAP, readKey } from '../../kube/records.ts';
import { SCHEMAS, type Slim } from '../../kube/schema.ts';
import { installedIn } from '../../mirror/traces.ts';
import { emptySnapshot, FROM_MANIFESTS_ONLY, RESOURCES, type Resource, type Snapshot } from '../snapshot.ts';
import { useInstalledConfig } from './installation.ts';
import { readLogs } from './logs.ts';
import { attempt, contact, type Machine, readDiscovery, resolveInternalNames } from './probes.ts';

export interface ClusterReading extends Machine {
  config?: Config;
  progress(text: string): void;
}

const QUERIES: Partial<Record<Resource, Query>> = {
  events: { fieldSelector: 'type=Warning' },
  pods: { fieldSelector: 'status.phase!=Succeeded' },
  // One definition's schema can take a megabyte.
  customresourcedefinitions: { limit: '50' },
};

async function readConfigurations(api: KubeApi, snapshot: Snapshot): Promise<void> {
  const all: Configuration[] = [];
  for (const kind of WEBHOOK_KINDS) {
    const found = await attempt(snapshot, `${kind}webhookconfigurations`, () => listConfigurations(api, kind));
    if (found) all.push(...found);
    else snapshot.blind = true;
  }
  snapshot.configurations = new Configurations(all);
}

async function readConfig(api: KubeApi, snapshot: Snapshot): Promise<void> {
  const home = installedIn(snapshot.configurations);
  if (!home) return;
  await attempt(snapshot, "Blackstart's config", async () => {
    const text = await readKey(api, home, CONFIG_MAP.config, CONFIG_KEY);
    if (text === undefined)
      throw new ApiError(404, `no ConfigMap ${home}/${CONFIG_MAP.config} holds ${CONFIG_KEY}. Pass --config.`);
    useInstalledConfig(snapshot, home, text);
  });
}

async function readResource(
  api: KubeApi,
  snapshot: Snapshot,
  resource: Resource,
  groupVersion: string,
  progress?: ClusterReading['progress'],
): Promise<void> {
  const objects: Slim<Resource>[] = snapshot[resource];
  const { kind } = KINDS[resource];
  try {
    for await (const { items } of api.pages<object>(apiPath(groupVersion, resource), { query: QUERIES[resource] })) {
      objects.push(...items.map((item) => SCHEMAS[resource].parse({ ...item, kind })));
      progress?.(`reading ${resource}: ${objects.length}`);
    }
  } catch (error) {
    // Flux is not installed.
    if (!(resource === 'kustomizations' && hasStatus(error, 404))) throw error;
  }
  snapshot.complete.add(resource);
}

/** Enough to tell what a start needs. What it may not read, it lists as skipped. */
export async function snapshotOfWorkloads(api: KubeApi, configurations: Configurations): Promise<Snapshot> {
  const snapshot: Snapshot = { ...emptySnapshot(Date.now()), server: api.server, configurations };
  for (const resource of ['namespaces', 'nodes', 'services', 'deployments', 'daemonsets', 'statefulsets'] as const)
    await attempt(snapshot, resource, () => readResource(api, snapshot, resource, KINDS[resource].groupVersion));
  return snapshot;
}

/** Only ever sends GET. What it may not read, it lists as skipped. */
export async function snapshotOfCluster(api: KubeApi, reading: ClusterReading): Promise<Snapshot> {
  const snapshot: Snapshot = { ...emptySnapshot(Date.now()), server: api.server, config: reading.config };
  // A kubeconfig's plugin may prompt at the first call, so this line is ended.
  reading.progress(`contacting ${api.server}\n`);
  if (!(await contact(api, snapshot, reading))) return { ...snapshot, blind: true };

  reading.progress('reading discovery');
  const preferred = await readDiscovery(api, snapshot);
  await readConfigurations(api, snapshot);
  if (!snapshot.config) await readConfig(api, snapshot);
  for (const resource of RESOURCES.filter((each) => !FROM_MANIFESTS_ONLY.includes(each))) {
    const { groupVersion } = KINDS[resource];
    const served = (resource === 'kustomizations' && preferred.get(groupOf(groupVersion))) || groupVersion;
    await attempt(snapshot, resource, () => readResource(api, snapshot, resource, served, reading.progress));
  }
  reading.progress('reading the logs of failing pods');
  await readLogs(api, snapshot);
  await resolveInternalNames(snapshot, reading);
  snapshot.versions.kubectl = await reading.kubectlVersion();
  return snapshot;
}
