import type { Config } from '../../config/config.ts';
import { UserError } from '../../errors.ts';
import { type Configuration, Configurations } from '../../kube/configurations.ts';
import { groupOf, isClusterScoped, KINDS } from '../../kube/kinds.ts';
import { type Located, parseAs, readWebhookConfiguration } from '../../kube/manifests.ts';
import { CONFIG_KEY, CONFIG_MAP } from '../../kube/records.ts';
import type { Slim } from '../../kube/schema.ts';
import { installedIn } from '../../mirror/traces.ts';
import { isRecord } from '../../wire/json.ts';
import { emptySnapshot, idOf, RESOURCES, type Resource, type Snapshot } from '../snapshot.ts';
import { noteExtent } from './extent.ts';
import { useInstalledConfig } from './installation.ts';

export interface FileOptions {
  now: number;
  /** For objects that name none, as in the output of many charts. */
  namespace?: string;
  config?: Config;
}

/** Other projects reuse these kinds' names, such as Knative's Service and kustomize's own Kustomization. */
function resourceOf({ object, at }: Located): Resource | undefined {
  const { kind, apiVersion } = object;
  const resource = RESOURCES.find((each) => KINDS[each].kind === kind);
  if (!resource || (resource === 'kustomizations' && !apiVersion)) return undefined;
  if (typeof apiVersion !== 'string') throw new UserError(`${at}: this ${kind} has no apiVersion`);
  return groupOf(apiVersion) === groupOf(KINDS[resource].groupVersion) ? resource : undefined;
}

function slim(resource: Resource, { object, at }: Located, namespace: string): Slim<Resource> {
  // A chart's hook may have only a generateName.
  const metadata = isRecord(object.metadata) ? { name: object.metadata.generateName, ...object.metadata } : undefined;
  const parsed = parseAs(resource, { object: { ...object, metadata }, at });
  if (!isClusterScoped(resource)) parsed.metadata.namespace ||= namespace;
  return parsed;
}

function configTextOf({ kind, metadata, data }: Located['object']): { namespace: unknown; text: string } | undefined {
  if (kind !== 'ConfigMap' || !isRecord(metadata) || metadata.name !== CONFIG_MAP.config || !isRecord(data))
    return undefined;
  const text = data[CONFIG_KEY];
  return typeof text === 'string' ? { namespace: metadata.namespace, text } : undefined;
}

function sortOut(manifests: Iterable<Located>, namespace: string) {
  // A later object replaces an earlier one of the same name, so that a change can be tried on top of a dump.
  const objects = new Map(RESOURCES.map((resource) => [resource, new Map<string, Slim<Resource>>()]));
  const configurations = new Map<string, Configuration>();
  const configs = new Map<unknown, string>();
  let total = 0;
  for (const located of manifests) {
    if (located.object.kind) total++;
    else if (located.object.webhooks || located.object.items)
      throw new UserError(`${located.at}: this object has no kind. Is the file cut short?`);
    const configuration = readWebhookConfiguration(located);
    if (configuration) configurations.set(`${configuration.kind}/${configuration.object.metadata.name}`, configuration);
    const config = configTextOf(located.object);
    if (config) configs.set(config.namespace ?? namespace, config.text);
    const resource = resourceOf(located);
    const object = resource && slim(resource, located, namespace);
    if (object) objects.get(resource)?.set(idOf(object), object);
  }
  if (total === 0) throw new UserError('the input holds no Kubernetes object');
  return { objects, configurations, configs };
}

export function snapshotOfFiles(manifests: Iterable<Located>, options: FileOptions): Snapshot {
  const { objects, configurations, configs } = sortOut(manifests, options.namespace ?? 'default');
  const snapshot = { ...emptySnapshot(options.now), configurations: new Configurations([...configurations.values()]) };
  for (const [resource, byId] of objects) Object.assign(snapshot, { [resource]: [...byId.values()] });
  const home = installedIn(snapshot.configurations) ?? 'blackstart';
  const text = configs.get(home);
  if (options.config) snapshot.config = options.config;
  else if (text !== undefined) useInstalledConfig(snapshot, home, text);

  noteExtent(snapshot);
  return snapshot;
}
