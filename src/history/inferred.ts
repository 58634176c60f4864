import { ApiError, type KubeApi, METADATA_ONLY } from '../kube/api.ts';
import { apiPath } from '../kube/objects.ts';
import { isGlob } from '../verdict/glob.ts';
import { resourceName } from '../wire/review.ts';
import { unlistedAs } from './admission.ts';
import { exposure, type NamespaceLabels, type Setting, type Trace } from './exposure.ts';
import { footprintsOf, type Metadata, type Window, windowAt } from './footprints.ts';
import {
  BoundedLines,
  describeCut,
  type Filter,
  inNamespace,
  type Line,
  lineOf,
  MOST_LINES,
  oldestFirst,
  type Part,
  timeText,
} from './line.ts';
import { type Attempt, discoverListable, inParallel, type Listable } from './listable.ts';

/** Above this, one list of the whole cluster is cheaper than one for each namespace. */
const MOST_SEPARATE_LISTS = 20;

export interface InferOptions extends Setting {
  filter: Filter;
  windows: readonly Window[];
  isExplained(line: Line): boolean;
  room?: number;
}

type Item = { metadata: Metadata };

/** Gathers what could not be listed by cause, so that a user with few rights gets one note and not a hundred. */
function refusals(): { attempt: Attempt; notes(): string[] } {
  const byCause = new Map<string, Set<string>>();
  return {
    attempt: (what, step) =>
      step().catch((error: unknown) => {
        if (!(error instanceof ApiError)) throw error;
        const cause = error.status === 403 ? 'you may not list them' : error.message;
        byCause.set(cause, (byCause.get(cause) ?? new Set<string>()).add(what));
      }),
    notes: () => [...byCause].map(([cause, all]) => `Inference misses ${[...all].sort().join(', ')} (${cause}).`),
  };
}

/** If namespaces cannot be listed, those that are known by name have to do. */
async function readNamespaces(api: KubeApi, options: InferOptions, attempt: Attempt): Promise<NamespaceLabels> {
  let labels: NamespaceLabels | undefined;
  await attempt('the namespaces that no rule names', async () => {
    const items = await api.listAll<Item>(apiPath('v1', 'namespaces'), { accept: METADATA_ONLY });
    labels = new Map(items.map(({ metadata }) => [metadata.name, metadata.labels ?? {}]));
  });
  const named = [...options.config.rules, ...options.allowances].flatMap(({ namespaces }) => namespaces ?? []);
  const known = options.filter.namespace ? [options.filter.namespace] : named.filter((name) => !isGlob(name));
  return labels ?? new Map(known.map((name) => [name, undefined]));
}

function isListed(write: Pick<Trace, 'group' | 'resource' | 'subresource'>): boolean {
  return unlistedAs(resourceName(write)) === undefined;
}

/** The namespaces in which to list a kind. The empty one is the whole cluster. */
function placesOf(kind: Listable, namespaces: readonly string[], isExposed: (trace: Trace) => unknown): string[] {
  const { group, resource, namespaced, subresources } = kind;
  const writes = [
    ...['CREATE', 'UPDATE', 'DELETE'].map((operation) => ({ group, resource, operation, subresource: '' })),
    ...subresources.map((subresource) => ({ group, resource, operation: 'UPDATE', subresource })),
  ].filter(isListed);
  const places: string[] = [];
  for (const namespace of namespaces.filter((each) => (each !== '') === namespaced)) {
    const exposed = writes.some((write) => isExposed({ ...write, namespace }));
    if (exposed && places.push(namespace) > MOST_SEPARATE_LISTS) return [''];
  }
  return places;
}

/** The writes that may have been admitted unchecked in the records' gaps, going by the objects that exist now. */
export async function inferredIn(api: KubeApi, options: InferOptions): Promise<Part> {
  const { filter, windows, isExplained, room = MOST_LINES } = options;
  if (windows.length === 0) return { lines: [], counted: [], dropped: 0, notes: [] };
  const { attempt, notes } = refusals();
  const [kinds, labels] = await Promise.all([discoverListable(api, attempt), readNamespaces(api, options, attempt)]);
  const ruleFor = exposure(options, labels);
  const namespaces = ['', ...labels.keys()].filter((each) => inNamespace(filter, each));
  const lists = kinds.flatMap((kind) => placesOf(kind, namespaces, ruleFor).map((place) => ({ ...kind, place })));

  // Not folded, which would lose all but one of an object's managers.
  const kept = new BoundedLines(room, oldestFirst);
  const examine = ({ group, resource }: Listable, metadata: Metadata): void => {
    for (const footprint of footprintsOf(metadata)) {
      const reason = windowAt(windows, footprint)?.kind;
      const trace = { ...footprint, group, resource, namespace: metadata.namespace ?? '', name: metadata.name };
      const found = reason && isListed(trace) && ruleFor(trace);
      if (!found) continue;
      const admission = { ...trace, ...found, reason, at: timeText(trace.at), resource: resourceName(trace) };
      const line = lineOf({ ...admission, user: '', count: 1 }, 'inferred', trace.manager);
      if (!isExplained(line)) kept.add(line);
    }
  };
  await inParallel(lists, (list) =>
    attempt(resourceName({ ...list, subresource: '' }), async () => {
      const path = apiPath(list.groupVersion, list.resource, list.place);
      for await (const { metadata } of api.list<Item>(path, { accept: METADATA_ONLY })) examine(list, metadata);
    }),
  );
  const { lines, dropped } = kept.finish();
  return { lines, dropped, counted: [], notes: [...notes(), ...describeCut('inferred', dropped, room)] };
}
