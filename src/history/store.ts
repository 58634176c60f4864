import type { z } from 'zod';
import { UserError } from '../errors.ts';
import { ApiError, type KubeApi } from '../kube/api.ts';
import { resourcePath } from '../kube/kinds.ts';
import { readRecord } from '../kube/records.ts';
import type { Raw } from '../kube/schema.ts';
import { type Ledger, ledgerSchema, newOutage, type Outage, outageSchema } from './outage.ts';

const MOST_OUTAGES = 20;
/** Fixed names, so that RBAC can hold the controller to them. */
export const OUTAGE_SLOTS = Array.from({ length: MOST_OUTAGES }, (_, slot) => `blackstart-history-${slot}`);
/** Holds what is admitted unchecked outside any outage, such as under `orSlowerThan`. */
export const BETWEEN_OUTAGES = 'blackstart-history-between';
/** Renewed after each look at the engines. With no outage open, it says when policy was last in force. */
export const VOUCH_LEASE = 'blackstart-history';
/** The controller tests every 5 s. A longer silence than this is an outage. */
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
    if (error instanceof ApiError || !(error instanceof UserError)) throw error;
    return { name, problem: error.message };
  }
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
  const lease = await api.get<Raw<'leases'>>(resourcePath('leases', namespace, VOUCH_LEASE));
  const [between, slots] = await Promise.all([
    readSlot(api, namespace, BETWEEN_OUTAGES, ledgerSchema),
    Promise.all(OUTAGE_SLOTS.map((name) => readSlot(api, namespace, name, outageSchema))),
  ]);
  const outages = slots
    .flatMap((slot, index) =>
      'record' in slot && slot.record ? [[OUTAGE_SLOTS[index] as string, slot.record] as const] : [],
    )
    .sort(([, a], [, b]) => Date.parse(a.lastInForceAt) - Date.parse(b.lastInForceAt));
  return {
    outages: new Map(outages),
    between: 'record' in between ? between.record : undefined,
    unreadable: [between, ...slots].filter((slot) => 'problem' in slot),
    lease,
  };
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
  /** Why a record could not be read, for each that could not. */
  unreadable: string[];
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
    const [from, to] = [new Date(watchedAt).toISOString(), new Date().toISOString()];
    if (!outages.at(-1) || outages.at(-1)?.endedAt) outages.push(newOutage(from, NO_CONTROLLER));
    outages.at(-1)?.gaps.push({ kind: 'no-controller', from, to });
  }
  return {
    outages,
    between: stored.between,
    forgotten: Math.max(0, ...outages.map(({ forgotten }) => forgotten)),
    unreadable: stored.unreadable.map(({ problem }) => problem),
  };
}
