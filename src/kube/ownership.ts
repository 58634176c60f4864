import type { KubeObject } from '../objects/kinds.ts';
import type { KubeApi } from './api.ts';
import { unlessStatus } from './errors.ts';

/** Unless a write names one, the API server names its manager after the user agent. */
const MANAGER = 'blackstart';

type Managers = KubeObject['metadata']['managedFields'];

/** An empty list would leave the managers as they are. One empty item clears them. */
function withManagers<Body extends KubeObject>(object: Body, managers: Managers = [], except: string): Body {
  const others = managers.filter(({ manager }) => manager !== except);
  return { ...object, metadata: { ...object.metadata, managedFields: others.length > 0 ? others : [{}] } };
}

/**
 * Gives up the fields that `fieldManager` manages, to these managers. If the object has changed meanwhile they go to
 * nobody, which is as good: no apply conflicts with a field that has no manager.
 */
export async function disown(
  api: KubeApi,
  collection: string,
  object: KubeObject,
  fieldManager = MANAGER,
  managers = object.metadata.managedFields,
): Promise<void> {
  if (!object.metadata.managedFields?.some(({ manager }) => manager === fieldManager)) return;
  const saving = api.save(collection, withManagers(object, managers, fieldManager), { query: { fieldManager } });
  if (await unlessStatus(saving, 409)) return;
  const latest = await api.get<KubeObject>(`${collection}/${encodeURIComponent(object.metadata.name)}`);
  if (latest) await disown(api, collection, latest, fieldManager);
}

/**
 * Changes someone else's object, and leaves each field with the manager that it had, whose next server-side apply would
 * otherwise fail on a conflict. That takes a second write, since the first one's managers are the API server's to set.
 */
export async function saveForOwner<Body extends KubeObject>(
  api: KubeApi,
  collection: string,
  changed: Body,
  fieldManager = MANAGER,
): Promise<Body> {
  const saved = await api.save(collection, changed, { query: { fieldManager } });
  await disown(api, collection, saved, fieldManager, changed.metadata.managedFields ?? []);
  return saved;
}
