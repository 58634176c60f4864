import { groupOf } from '../objects/kinds.ts';
import { inParallel } from '../retry.ts';
import type { KubeApi } from './api.ts';

/** A kind of object that can be both written and listed. */
export interface Listable {
  groupVersion: string;
  group: string;
  resource: string;
  namespaced: boolean;
  subresources: string[];
}

export interface ApiGroup {
  name: string;
  versions: { groupVersion: string }[];
  preferredVersion?: { groupVersion: string };
}

interface ResourceList {
  resources?: { name: string; namespaced: boolean; verbs?: string[] }[];
}

/** Carries out a step, and keeps the API server's refusal for the notes. */
export type TryStep = (what: string, step: () => Promise<void>) => Promise<void>;

/** A dead aggregated API is likely after an outage, and must not hold up the report. */
const IMPATIENT = { timeoutMs: 10_000, retries: 2 };

function listableIn(groupVersion: string, { resources = [] }: ResourceList): Listable[] {
  return (
    resources
      // What cannot be written, such as metrics, meets no admission, and often claims to have been created just now.
      .filter(({ name, verbs }) => !name.includes('/') && verbs?.includes('list') && verbs.includes('create'))
      .map(({ name, namespaced }) => ({
        groupVersion,
        group: groupOf(groupVersion),
        resource: name,
        namespaced,
        subresources: resources.flatMap((each) => (each.name.startsWith(`${name}/`) && each.name.split('/')[1]) || []),
      }))
  );
}

/** Each kind once: in its group's preferred version if it is served there, which a custom resource need not be. */
export async function discoverListable(api: KubeApi, attempt: TryStep): Promise<Listable[]> {
  const versions = new Set(['v1']);
  await attempt('the API groups', async () => {
    const { body } = await api.request<{ groups?: ApiGroup[] }>('GET', '/apis', IMPATIENT);
    for (const group of body.groups ?? [])
      for (const each of [group.preferredVersion, ...group.versions]) if (each) versions.add(each.groupVersion);
  });
  const found = new Map<string, Listable[]>();
  await inParallel([...versions], (version) =>
    attempt(`the kinds of ${version}`, async () => {
      const path = version === 'v1' ? '/api/v1' : `/apis/${version}`;
      found.set(version, listableIn(version, (await api.request<ResourceList>('GET', path, IMPATIENT)).body));
    }),
  );
  const kinds = new Map<string, Listable>();
  for (const kind of [...versions].flatMap((version) => found.get(version) ?? [])) {
    const key = `${kind.resource}.${kind.group}`;
    if (!kinds.has(key)) kinds.set(key, kind);
  }
  return [...kinds.values()];
}
