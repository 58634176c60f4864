import { isClusterScoped } from '../../kube/kinds.ts';
import type { Slim } from '../../kube/schema.ts';
import { RESOURCES, type Resource, type Snapshot } from '../snapshot.ts';

/** An object with a uid was dumped from a cluster, and kubectl dumps one namespace or all of them. */
function isWholeDump(resource: Resource, objects: readonly Slim<Resource>[]): boolean {
  const namespaces = new Set(objects.filter(({ metadata }) => metadata.uid).map(({ metadata }) => metadata.namespace));
  if (resource === 'namespaces') return objects.some(({ metadata }) => metadata.uid && metadata.name === 'kube-system');
  return namespaces.size > (isClusterScoped(resource) ? 0 : 1);
}

/** Records how much of a cluster the files show. */
export function noteExtent(snapshot: Snapshot): void {
  for (const resource of RESOURCES) if (isWholeDump(resource, snapshot[resource])) snapshot.complete.add(resource);
  if (snapshot.configurations.all.length === 0) {
    snapshot.blind = true;
    snapshot.skipped.push({ what: 'webhooks', reason: 'the input holds no webhook configuration' });
  }
  const undumped = RESOURCES.filter((resource) => !snapshot[resource].some(({ metadata }) => metadata.uid));
  if (undumped.length > 0)
    snapshot.skipped.push({ what: `the state of ${undumped.join(', ')}`, reason: 'the input holds no dump of them' });
  snapshot.skipped.push({ what: 'logs, name resolution, discovery, version skew', reason: 'they need a live cluster' });
}
