import { hasStatus, type KubeApi } from '../kube/api.ts';
import { resourcePath } from '../kube/kinds.ts';
import { writeRecord } from '../kube/records.ts';
import type { Raw } from '../kube/schema.ts';
import { enter } from './ledger.ts';
import { type Cursor, emptyLedger, type Ledger, newOutage, type Outage } from './outage.ts';
import { BETWEEN_OUTAGES, lastWatchedAt, OUTAGE_SLOTS, readStored, type Stored, VOUCH_LEASE } from './store.ts';

/** No night, and nothing in it for a report to list or infer. */
function isDull({ admissions, firstNodeAt, gaps }: Outage): boolean {
  return admissions.length === 0 && !firstNodeAt && !gaps.some(({ kind }) => kind === 'proxy-unreachable');
}

/** The leading controller's copy of the history, and what of it has yet to be written. */
export class Books {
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

  static async open(api: KubeApi, namespace: string): Promise<Books> {
    return new Books(api, namespace, await readStored(api, namespace));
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

  /** With no free slot, the oldest dull outage makes room, and failing that the oldest. */
  begin(lastInForceAt: string, cause: string): Outage {
    const { outages } = this.#stored;
    const forgotten = Math.max(0, ...this.outages.map((each) => each.forgotten));
    const free = OUTAGE_SLOTS.find((name) => !outages.has(name) && this.#isWritable(name));
    const older = [...outages].slice(0, -OUTAGE_SLOTS.length / 4);
    const dull = older.find(([, outage]) => isDull(outage));
    const name = free ?? (dull ?? [...outages][0])?.[0];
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

  /** Call it only after `write`: it vouches that nothing before this time is missing from the records. */
  async vouch(at: number): Promise<void> {
    const path = resourcePath('leases', this.#namespace);
    const lease = this.#stored.lease ?? (await this.#api.get<Raw<'leases'>>(`${path}/${VOUCH_LEASE}`));
    // The API server wants microseconds.
    const spec = { renewTime: new Date(at).toISOString().replace('Z', '000Z') };
    this.#stored.lease = undefined;
    try {
      this.#stored.lease = await this.#api.save(path, { metadata: { name: VOUCH_LEASE }, ...lease, spec });
      this.watchedAt = at;
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
    }
  }

  #isWritable(name: string): boolean {
    return !this.#stored.unreadable.some((each) => each.name === name);
  }
}
