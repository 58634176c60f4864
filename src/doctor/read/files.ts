import type { Config } from '../../config/config.ts';
import { UserError } from '../../errors.ts';
import { type Configuration, Configurations } from '../../kube/configurations.ts';
import { readInput, type Survey } from '../../kube/input.ts';
import type { Located } from '../../kube/manifests.ts';
import { summarise } from '../../kube/omissions.ts';
import { installedIn } from '../../mirror/traces.ts';
import { clean } from '../diagnose.ts';
import { findService } from '../lookup.ts';
import { emptySnapshot, idOf, type Snapshot } from '../snapshot.ts';
import { patchesPorts } from './builds.ts';
import { noteExtent } from './extent.ts';
import { useInstalledConfig } from './installation.ts';
import { type Found, Inventory } from './inventory.ts';
import { unreadOf } from './unread.ts';

export interface FileOptions {
  now: number;
  /** For objects that name none, as in the output of many charts. */
  namespace?: string;
  config?: Config;
}

/** Clusters often differ in just this, and the one that fails closed is the one at risk. */
function strictest(versions: [Found, ...Found[]]): Found {
  const closed = ({ configuration }: Found): number =>
    configuration.object.webhooks?.filter(({ failurePolicy }) => failurePolicy !== 'Ignore').length ?? 0;
  return versions.reduce((best, each) => (closed(each) > closed(best) ? each : best));
}

/** Where a kustomization moves a Service, it points the webhooks that it lists at the new place. */
function followServices({ configuration, origin }: Found, { movedServices }: Inventory): Configuration {
  const object = structuredClone(configuration.object);
  for (const service of (object.webhooks ?? []).flatMap(({ clientConfig }) => clientConfig.service ?? [])) {
    const moved = movedServices.get(idOf({ metadata: service })) ?? movedServices.get(service.name);
    if (moved && origin.namespaces.includes(moved)) service.namespace = moved;
  }
  return { ...configuration, object };
}

/** A patch may add the port that a webhook calls, so its absence is no finding. */
function presumePorts(snapshot: Snapshot, { overlays }: Survey): void {
  const webhooks = snapshot.configurations.all.flatMap(({ object }) => object.webhooks ?? []);
  for (const called of webhooks.flatMap(({ clientConfig }) => clientConfig.service ?? [])) {
    const service = findService(snapshot, called);
    if (service && !service.metadata.uid && patchesPorts(overlays, called.name))
      service.spec = { ...service.spec, ports: [...service.spec.ports, { port: called.port ?? 443 }] };
  }
}

function snapshotOfInventory(inventory: Inventory, options: FileOptions, survey?: Survey): Snapshot {
  const { objects, configs, places } = inventory;
  const configurations = [...inventory.configurations].map(([key, versions]) => {
    const found = strictest(versions);
    places.set(key, found.at);
    return followServices(found, inventory);
  });
  const skipped = summarise([...(survey?.omissions ?? []), ...inventory.replaced]);
  const unread = unreadOf(inventory, survey, options.namespace);
  if (inventory.total === 0 && unread.length === 0) {
    const reasons = skipped.map(({ what, reason }) => `. Skipped ${what}: ${reason}`);
    throw new UserError(clean(`the input holds no Kubernetes object${reasons.join('')}`));
  }
  const snapshot: Snapshot = {
    ...emptySnapshot(options.now),
    configurations: new Configurations(configurations),
    skipped,
    unread,
    places,
  };
  for (const [resource, byId] of objects) Object.assign(snapshot, { [resource]: [...byId.values()] });
  if (survey) presumePorts(snapshot, survey);
  const home = installedIn(snapshot.configurations) ?? 'blackstart';
  const text = configs.get(home);
  if (options.config) snapshot.config = options.config;
  else if (text !== undefined) useInstalledConfig(snapshot, home, text);

  noteExtent(snapshot);
  return snapshot;
}

export function snapshotOfFiles(manifests: Iterable<Located>, options: FileOptions): Snapshot {
  const inventory = new Inventory(options.namespace ?? 'default');
  for (const located of manifests) inventory.add(located);
  return snapshotOfInventory(inventory, options);
}

/** Each path is a file, a folder to search, or `-` for standard input. */
export async function snapshotOfPaths(
  paths: readonly string[],
  options: FileOptions & { exclude?: readonly string[] },
): Promise<Snapshot> {
  const inventory = new Inventory(options.namespace ?? 'default');
  const survey = await readInput(paths, (located, origin) => inventory.add(located, origin), options.exclude);
  return snapshotOfInventory(inventory, options, survey);
}
