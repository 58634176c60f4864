import type { z } from 'zod';
import { timeText } from '../../durations.ts';
import { UserError } from '../../errors.ts';
import { DamagedRecord, readRecord, writeRecord } from '../../installation/records.ts';
import type { KubeApi } from '../../kube/api.ts';
import { unlessStatus } from '../../kube/errors.ts';
import { microTime, resourcePath } from '../../objects/kinds.ts';
import type { Raw } from '../../objects/schema.ts';
import { enter } from './ledger.ts';
import {
  type Cursor,
  emptyLedger,
  gapSince,
  type Ledger,
  ledgerSchema,
  newOutage,
  type Outage,
  outageSchema,
} from './outage.ts';

const MOST_OUTAGES = 20;
/** Fixed names, so that RBAC can hold the controller to them. */
export const OUTAGE_SLOTS = Array.from({ length: MOST_OUTAGES }, (_, slot) => `blackstart-history-${slot}`);
/** Holds what is admitted unchecked outside any outage, such as under `orSlowerThan`. */
export const BETWEEN_OUTAGES = 'blackstart-history-between';
/** Renewed after each look at the engines. With no outage open, it says when policy was last in force. */
export const WATCH_LEASE = 'blackstart-history';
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
    if (!(error instanceof DamagedRecord)) throw error;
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
  const lease = await api.get<Raw<'leases'>>(resourcePath('leases', namespace, WATCH_LEASE));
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
    if (!outages.at(-1) || outages.at(-1)?.endedAt) outages.push(newOutage(timeText(watchedAt), NO_CONTROLLER));
    outages.at(-1)?.gaps.push(gapSince(watchedAt, 'no-controller'));
  }
  return {
    outages,
    between: stored.between,
    forgotten: Math.max(0, ...outages.map(({ forgotten }) => forgotten)),
    unreadable: stored.unreadable.map(({ problem }) => problem),
  };
}

/** No night, and nothing in it for a report to list or infer. */
function isUneventful({ admissions, firstNodeAt, gaps }: Outage): boolean {
  return admissions.length === 0 && !firstNodeAt && !gaps.some(({ kind }) => kind === 'proxy-unreachable');
}

/** The leading controller's copy of the history, and what of it has yet to be written. */
export class HistoryWriter {
  readonly between: Ledger;
  /** When the controller last looked, as far as that is stored. 0 if none ever has. */
  watchedAt: number;
  readonly #api: KubeApi;
  readonly #namespace: string;
  readonly #stored: Stored;
  readonly #unwritten = new Set<Ledger>();

  private constructor(api: KubeApi, namespace: string, stored: Stored) {
    this.#api = api;
    this.#namespace = namespace;
    this.#stored = stored;
    this.between = stored.between ?? emptyLedger();
    this.watchedAt = lastWatchedAt(stored);
  }

  static async open(api: KubeApi, namespace: string): Promise<HistoryWriter> {
    return new HistoryWriter(api, namespace, await readStored(api, namespace));
  }

  /** Oldest first. */
  get outages(): Outage[] {
    return [...this.#stored.outages.values()];
  }

  get current(): Outage | undefined {
    const last = this.outages.at(-1);
    return last?.endedAt ? undefined : last;
  }

  get cursors(): Cursor[] {
    return [...this.outages, this.between].flatMap(({ cursors }) => cursors);
  }

  get problems(): string[] {
    return this.#stored.unreadable.map(({ problem }) => problem);
  }

  /** With no free slot, the oldest uneventful outage makes room, and failing that the oldest. */
  begin(lastInForceAt: string, cause: string): Outage {
    const { outages } = this.#stored;
    const forgotten = Math.max(0, ...this.outages.map((each) => each.forgotten));
    const free = OUTAGE_SLOTS.find((name) => !outages.has(name) && this.#isWritable(name));
    const older = [...outages].slice(0, -OUTAGE_SLOTS.length / 4);
    const uneventful = older.find(([, outage]) => isUneventful(outage));
    const name = free ?? (uneventful ?? [...outages][0])?.[0];
    if (!name) throw new Error(this.problems.join(' '));
    const outage = newOutage(lastInForceAt, cause, forgotten + (free ? 0 : 1));
    outages.delete(name);
    outages.set(name, outage);
    this.changed(outage);
    return outage;
  }

  changed(record: Ledger): void {
    this.#unwritten.add(record);
  }

  /**
   * In the order in which they changed, so that only the last stored outage can be open, and no stored cursor is past
   * lines that are not stored.
   */
  async write(): Promise<void> {
    const records = [[BETWEEN_OUTAGES, this.between] as const, ...this.#stored.outages];
    for (const record of this.#unwritten) {
      const [name] = records.find(([, each]) => each === record) ?? [];
      // It may have grown since its lines were last given their room.
      enter(record, [], []);
      if (name && this.#isWritable(name)) await writeRecord(this.#api, this.#namespace, name, record);
      this.#unwritten.delete(record);
    }
  }

  /** Call it only after `write`: it says that nothing before this time is missing from the records. */
  async markWatched(at: number): Promise<void> {
    const path = resourcePath('leases', this.#namespace);
    const lease = this.#stored.lease ?? (await this.#api.get<Raw<'leases'>>(`${path}/${WATCH_LEASE}`));
    const next = { metadata: { name: WATCH_LEASE }, ...lease, spec: { renewTime: microTime(at) } };
    this.#stored.lease = undefined;
    this.#stored.lease = await unlessStatus(this.#api.save(path, next), 404);
    if (this.#stored.lease) this.watchedAt = at;
  }

  #isWritable(name: string): boolean {
    return !this.#stored.unreadable.some((each) => each.name === name);
  }
}
