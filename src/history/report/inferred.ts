import { type Period, timeText } from '../../durations.ts';
import { type KubeApi, METADATA_ONLY } from '../../kube/api.ts';
import { discoverListable, type Listable, type TryStep } from '../../kube/discovery.ts';
import { ApiError } from '../../kube/errors.ts';
import { apiPath, type KubeObject } from '../../objects/kinds.ts';
import type { Labels } from '../../objects/webhooks.ts';
import type { FoundMirror } from '../../plan/source.ts';
import { type ExposedConfig, exposure, type PastWrite, pastEntries, widestEntries } from '../../recovery/exposure.ts';
import { inParallel } from '../../retry.ts';
import { compareText } from '../../text.ts';
import type { Allowance } from '../../verdict/allowance.ts';
import { isGlob } from '../../verdict/rule.ts';
import { resourceName } from '../../wire/review.ts';
import { unlistedAs } from '../store/admission.ts';
import { type Gap, periodOf, skipsWebhooks } from '../store/gap.ts';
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
} from './line.ts';

type Metadata = KubeObject['metadata'];

/** A write that left its time in an object's metadata. */
export interface Footprint {
  /** Rounded down to the second. NaN if the metadata has none. */
  at: number;
  operation: string;
  subresource: string;
  manager?: string;
}

export function footprintsOf(metadata: Metadata): Footprint[] {
  const created = Date.parse(metadata.creationTimestamp ?? '');
  const fields = (metadata.managedFields ?? []).map(({ manager, subresource = '', time = '' }) => ({
    at: Date.parse(time),
    operation: 'UPDATE',
    subresource,
    manager,
  }));
  // The creator's fields are stamped before the mutating webhooks are called, and the object after.
  const creators = fields.filter(({ at, subresource }) => at <= created && !subresource);
  // The timestamp is when the grace period ends.
  const deleted = Date.parse(metadata.deletionTimestamp ?? '') - (metadata.deletionGracePeriodSeconds ?? 0) * 1000;
  return [
    { at: created, operation: 'CREATE', subresource: '', manager: creators.map(({ manager }) => manager).join(',') },
    ...fields.filter((field) => !creators.includes(field)),
    { at: deleted, operation: 'DELETE', subresource: '' },
  ].filter(({ at }) => !Number.isNaN(at));
}

export interface Window extends Period {
  kind: string;
}

/** Merges the gaps of each kind. Where kinds overlap, the first window is the one that says most. */
export function windowsOf(gaps: readonly Gap[], since: number): Window[] {
  const rank = (window: Window): number => (skipsWebhooks(window) ? 0 : window.kind === 'proxy-unreachable' ? 1 : 2);
  const sorted = gaps
    .map((gap) => ({ kind: gap.kind, ...periodOf(gap) }))
    .map((window) => ({ ...window, from: Math.max(window.from, since) }))
    .filter(({ from, to }) => from <= to)
    .sort((a, b) => rank(a) - rank(b) || compareText(a.kind, b.kind) || a.from - b.from);
  const windows: Window[] = [];
  for (const next of sorted) {
    const last = windows.at(-1);
    if (last?.kind === next.kind && next.from <= last.to) last.to = Math.max(last.to, next.to);
    else windows.push(next);
  }
  return windows;
}

export function windowAt(windows: readonly Window[], { at }: Footprint): Window | undefined {
  return windows.find(({ from, to }) => at + 1000 > from && at <= to);
}

/** Above this, one list of the whole cluster is cheaper than one for each namespace. */
const MOST_SEPARATE_LISTS = 20;

/** The labels of each namespace, if they are known. */
type NamespaceLabels = ReadonlyMap<string, Labels | undefined>;

export interface InferOptions {
  config: ExposedConfig;
  mirrors: readonly FoundMirror[];
  /** Set if the mirrors may match less than the engines' webhooks do. */
  behind?: boolean;
  allowances: readonly Allowance[];
  filter: Filter;
  windows: readonly Window[];
  isExplained(line: Line): boolean;
  room?: number;
}

/** Gathers what could not be listed by cause, so that a user with few rights gets one note and not a hundred. */
function refusals(): { attempt: TryStep; notes(): string[] } {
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
async function readNamespaces(api: KubeApi, options: InferOptions, attempt: TryStep): Promise<NamespaceLabels> {
  let labels: NamespaceLabels | undefined;
  await attempt('the namespaces that no rule names', async () => {
    const items = await api.listAll<KubeObject>(apiPath('v1', 'namespaces'), { accept: METADATA_ONLY });
    labels = new Map(items.map(({ metadata }) => [metadata.name, metadata.labels ?? {}]));
  });
  const named = [...options.config.rules, ...options.allowances].flatMap(({ namespaces }) => namespaces ?? []);
  const known = options.filter.namespace ? [options.filter.namespace] : named.filter((name) => !isGlob(name));
  return labels ?? new Map(known.map((name) => [name, undefined]));
}

function isListed(write: Pick<PastWrite, 'group' | 'resource' | 'subresource'>): boolean {
  return unlistedAs(resourceName(write)) === undefined;
}

/** The namespaces in which to list a kind. The empty one is the whole cluster. */
function placesOf(kind: Listable, namespaces: readonly string[], isExposed: (trace: PastWrite) => unknown): string[] {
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
  const { config, mirrors, allowances } = options;
  const widest = mirrors.length === 0 || options.behind ? widestEntries(config) : [];
  const entries = [...pastEntries(mirrors, (name) => labels.get(name)), ...widest];
  const ruleFor = exposure(config, entries, allowances, windows.filter(skipsWebhooks));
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
      for await (const { metadata } of api.list<KubeObject>(path, { accept: METADATA_ONLY })) examine(list, metadata);
    }),
  );
  const { lines, dropped } = kept.finish();
  return { lines, dropped, counted: [], notes: [...notes(), ...describeCut('inferred', dropped, room)] };
}
