import type * as z from 'zod';
import { type Period, timeText } from '../../durations.ts';
import { UserError } from '../../errors.ts';
import { configMapPath, DamagedRecord, readRecord } from '../../installation/records.ts';
import { type KubeApi, METADATA_ONLY } from '../../kube/api.ts';
import { unlessStatus } from '../../kube/errors.ts';
import { type KubeObject, resourcePath } from '../../objects/kinds.ts';
import type { Raw } from '../../objects/schema.ts';
import { inParallel } from '../../retry.ts';
import { type Gap, gapSince, periodOf, skipsWebhooks } from './gap.ts';
import { lastLookIn } from './last-look.ts';
import { type Ledger, ledgerSchema, newOutage, type Outage, outageSchema } from './outage.ts';

const MOST_OUTAGES = 200;
/** Fixed names, so that RBAC can hold the controller to them. */
export const OUTAGE_SLOTS = Array.from({ length: MOST_OUTAGES }, (_, slot) => `blackstart-history-${slot}`);
/** Holds what is admitted unchecked outside any outage, such as under `orSlowerThan`. */
export const BETWEEN_OUTAGES = 'blackstart-history-between';
/** Renewed after each look at the engines. With no outage open, it says when policy was last in force. */
export const WATCH_LEASE = 'blackstart-history';
/** The controller tests every 2 s. A longer silence than this is an outage. */
export const LONGEST_SILENCE_MS = 20_000;
export const NO_CONTROLLER = 'no controller was watching';

export interface Unreadable {
  name: string;
  problem: string;
}

async function readSlot<Schema extends z.ZodType>(
  api: KubeApi,
  namespace: string,
  name: string,
  schema: Schema,
): Promise<{ record?: z.output<Schema> } | Unreadable> {
  try {
    const stored = await readRecord(api, namespace, name);
    const parsed = schema.optional().safeParse(stored);
    if (parsed.success) return { record: parsed.data as z.output<Schema> | undefined };
    return { name, problem: `ConfigMap ${namespace}/${name} is damaged. Delete it.` };
  } catch (error) {
    if (!(error instanceof DamagedRecord)) throw error;
    return { name, problem: error.message };
  }
}

/** A user who may get the records, and not list them, has to try each slot. */
async function slotsInUse(api: KubeApi, namespace: string): Promise<string[]> {
  const listed = await unlessStatus(api.listAll<KubeObject>(configMapPath(namespace), { accept: METADATA_ONLY }), 403);
  return OUTAGE_SLOTS.filter((name) => !listed || listed.some(({ metadata }) => metadata.name === name));
}

export interface Stored {
  /** By the name of the ConfigMap, oldest first. */
  outages: Map<string, Outage>;
  between?: Ledger;
  /** One record that cannot be read hides no other, and is never overwritten. */
  unreadable: Unreadable[];
  lease?: Raw<'leases'>;
}

export async function readStored(api: KubeApi, namespace: string): Promise<Stored> {
  // First, so that an outage which ends meanwhile cannot fall between the two.
  const lease = await api.get<Raw<'leases'>>(resourcePath('leases', namespace, WATCH_LEASE));
  const between = await readSlot(api, namespace, BETWEEN_OUTAGES, ledgerSchema);
  const unreadable = 'problem' in between ? [between] : [];
  const outages: [string, Outage][] = [];
  await inParallel(await slotsInUse(api, namespace), async (name) => {
    const slot = await readSlot(api, namespace, name, outageSchema);
    if ('problem' in slot) unreadable.push(slot);
    else if (slot.record) outages.push([name, slot.record]);
  });
  outages.sort(([, a], [, b]) => Date.parse(a.lastInForceAt) - Date.parse(b.lastInForceAt));
  return { outages: new Map(outages), between: 'record' in between ? between.record : undefined, unreadable, lease };
}

/** The last moment at which a controller is known to have been watching. 0 if none ever has. */
export function lastWatchedAt({ lease }: Stored): number {
  return Date.parse(lease?.spec?.renewTime ?? '') || 0;
}

export interface History {
  /** Oldest first. Only the last can lack `endedAt`. */
  outages: Outage[];
  between?: Ledger;
  /** How many older outages made room for these. */
  forgotten: number;
  /** The latest end among those. */
  forgottenUntil?: string;
  /** Nothing is known of the time before this. */
  beganAt?: string;
  /** Why what the API servers admit alone is not all counted now, if it is not. */
  uncounted?: string;
  /** Why a record could not be read, for each that could not. */
  unreadable: string[];
}

export function forgottenBy(outages: readonly Outage[]): Pick<History, 'forgotten' | 'forgottenUntil'> {
  const forgotten = Math.max(0, ...outages.map((each) => each.forgotten));
  const first = outages.find((each) => each.forgotten === forgotten);
  // Where no time was stored, they ended before the outage that counted the last of them.
  return { forgotten, forgottenUntil: forgotten > 0 ? (first?.forgottenUntil ?? first?.lastInForceAt) : undefined };
}

export function gapsIn({ outages, between }: Pick<History, 'outages' | 'between'>): Gap[] {
  return [...outages, between].flatMap((ledger) => ledger?.gaps ?? []);
}

/** The times in which any write may have skipped a webhook. */
export function skippedPeriods(history: Pick<History, 'outages' | 'between'>): Period[] {
  return gapsIn(history).filter(skipsWebhooks).map(periodOf);
}

/** As a person should see it: if no controller is watching now, that too is an outage. */
export async function readHistory(api: KubeApi, namespace: string): Promise<History> {
  const stored = await readStored(api, namespace);
  const outages = [...stored.outages.values()];
  const watchedAt = lastWatchedAt(stored);
  if (!watchedAt && outages.length === 0 && stored.unreadable.length === 0) {
    throw new UserError(
      `the controller has recorded no history in ${namespace}. It begins once an engine is mirrored; see \`blackstart status\`.`,
    );
  }
  if (watchedAt && Date.now() - watchedAt > LONGEST_SILENCE_MS) {
    if (!outages.at(-1) || outages.at(-1)?.endedAt) outages.push(newOutage(timeText(watchedAt), NO_CONTROLLER));
    const last = outages.at(-1) as Outage;
    // Nobody has seen what became of the webhooks since.
    Object.assign(last, { gaps: [...last.gaps, gapSince(watchedAt, 'no-controller')], ignoring: undefined });
  }
  const firstTimes = [stored.lease?.metadata.creationTimestamp, outages[0]?.lastInForceAt];
  return {
    outages,
    between: stored.between,
    ...forgottenBy(outages),
    beganAt: firstTimes.filter(Boolean).sort()[0],
    uncounted: lastLookIn(stored.lease)?.uncounted,
    unreadable: stored.unreadable.map(({ problem }) => problem),
  };
}
