import type { KubeObject } from '../objects/kinds.ts';
import type { KubeApi } from './api.ts';
import { unlessStatus } from './errors.ts';

/** The API server names a manager after its user agent. */
const MANAGER = 'blackstart';

type Managers = KubeObject['metadata']['managedFields'];

function ownsFields({ metadata }: KubeObject): boolean {
  return metadata.managedFields?.some(({ manager }) => manager === MANAGER) ?? false;
}

/** An empty list would leave the managers as they are. One empty item clears them. */
function withManagers<Body extends KubeObject>(object: Body, managers: Managers = []): Body {
  const others = managers.filter(({ manager }) => manager !== MANAGER);
  return { ...object, metadata: { ...object.metadata, managedFields: others.length > 0 ? others : [{}] } };
}

/**
 * Gives up the fields that Blackstart manages, to these managers. If the object has changed meanwhile they go to nobody,
 * which is as good: no apply conflicts with a field that has no manager.
 */
export async function disown(
  api: KubeApi,
  collection: string,
  object: KubeObject,
  managers = object.metadata.managedFields,
): Promise<void> {
  if (!ownsFields(object) || (await unlessStatus(api.save(collection, withManagers(object, managers)), 409))) return;
  const latest = await api.get<KubeObject>(`${collection}/${encodeURIComponent(object.metadata.name)}`);
  if (latest) await disown(api, collection, latest);
}

/**
 * Changes someone else's object, and leaves each field with the manager that it had, whose next server-side apply would
 * otherwise fail on a conflict. That takes a second write, since the first one's managers are the API server's to set.
 */
export async function saveForOwner(api: KubeApi, collection: string, changed: KubeObject): Promise<void> {
  await disown(api, collection, await api.save(collection, changed), changed.metadata.managedFields ?? []);
}
