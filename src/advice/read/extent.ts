import { groupBy, unique } from '../../collections.ts';
import { FROM_MANIFESTS_ONLY, RESOURCES, type Snapshot, type SnapshotResource } from '../../model/snapshot.ts';
import { idOf, isNamespaced, KINDS } from '../../objects/kinds.ts';

/** What every cluster has. A dump that lacks it was filtered, or is of a few namespaces. */
const LANDMARKS: Partial<Record<SnapshotResource, string[]>> = {
  namespaces: ['kube-system', 'default'],
  services: ['default/kubernetes'],
  endpointslices: ['default/kubernetes'],
};

/** An object with a uid was dumped from a cluster. */
function dumped(snapshot: Snapshot, resource: SnapshotResource): { metadata: { namespace: string; name: string } }[] {
  return snapshot[resource].filter(({ metadata }) => metadata.uid);
}

/** `kubectl cluster-info dump` and backups write each namespace to files of its own, and do not say which they left out. */
function isSplitByNamespace(snapshot: Snapshot): boolean {
  const placed = RESOURCES.filter(isNamespaced).flatMap((resource) =>
    dumped(snapshot, resource).flatMap((object) => {
      const file = snapshot.places.get(`${KINDS[resource].kind} ${idOf(object)}`)?.replace(/:\d+$/, '');
      return file ? { file, namespace: object.metadata.namespace } : [];
    }),
  );
  const files = [...groupBy(placed, ({ file }) => file).values()];
  return files.length > 0 && files.every((objects) => objects.every((each) => each.namespace === objects[0].namespace));
}

function looksWhole(resource: SnapshotResource, snapshot: Snapshot): boolean {
  const objects = dumped(snapshot, resource);
  if (!(LANDMARKS[resource] ?? []).every((id) => objects.some((each) => idOf(each) === id))) return false;
  if (!isNamespaced(resource)) return objects.length > 0;
  // `kubectl get` dumps one namespace or all of them, and `kubectl cluster-info dump` by default these two.
  const namespaces = unique(objects.map(({ metadata }) => metadata.namespace));
  return namespaces.includes('kube-system') && namespaces.some((each) => each !== 'kube-system' && each !== 'default');
}

function skip(snapshot: Snapshot, resources: readonly string[], what: string, reason: string): void {
  if (resources.length > 0) snapshot.skipped.push({ what: `${what} ${resources.join(', ')}`, reason });
}

/** Records how much of a cluster the files show. What they do not show is unknown, and not absent. */
export function noteExtent(snapshot: Snapshot): void {
  if (!snapshot.configurations.all.some(({ object }) => object.webhooks?.length)) {
    snapshot.blind = true;
    snapshot.skipped.push({ what: 'webhooks', reason: 'the input holds no webhook' });
  }
  const stateful = RESOURCES.filter((resource) => !FROM_MANIFESTS_ONLY.includes(resource));
  const seen = stateful.filter((resource) => dumped(snapshot, resource).length > 0);
  const isSplit = isSplitByNamespace(snapshot);
  for (const resource of seen)
    if (looksWhole(resource, snapshot) && !(isSplit && isNamespaced(resource))) snapshot.complete.add(resource);
  const partial = seen.filter((resource) => !snapshot.complete.has(resource));
  skip(snapshot, partial, 'whatever is missing among', 'their dump may not be of the whole cluster');
  const undumped = stateful.filter((resource) => !seen.includes(resource));
  skip(snapshot, seen.length > 0 ? undumped : ['every object'], 'the state of', 'the input holds no dump of it');
  snapshot.skipped.push({ what: 'logs, name resolution, discovery, version skew', reason: 'they need a live cluster' });
}
