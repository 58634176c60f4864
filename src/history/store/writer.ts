import { timeText } from '../../durations.ts';
import { writeRecord } from '../../installation/records.ts';
import type { KubeApi } from '../../kube/api.ts';
import { unlessStatus } from '../../kube/errors.ts';
import { microTime, resourcePath } from '../../objects/kinds.ts';
import type { Raw } from '../../objects/schema.ts';
import type { ApiServers } from './api-servers.ts';
import { LAST_LOOK_ANNOTATION, type LastLook, lastLookIn } from './last-look.ts';
import { bytesOf, enter } from './ledger.ts';
import { type Cursor, emptyLedger, type Ledger, NOT_COUNTED, newOutage, type Outage } from './outage.ts';
import { canResume, leastWorthFirst, SAME_OUTAGE_MS } from './retention.ts';
import {
  BETWEEN_OUTAGES,
  forgottenBy,
  lastWatchedAt,
  OUTAGE_SLOTS,
  readStored,
  type Stored,
  WATCH_LEASE,
} from './store.ts';

/** Of all outages together, which the controller holds in memory and etcd on disk. */
export const HISTORY_BYTES = 16 * 2 ** 20;
/** About 150 lines, which an outage keeps when it has to give up room. */
const FEWEST_LINE_BYTES = 32 * 1024;

/** The leading controller's copy of the history, and what of it has yet to be written. */
export class HistoryWriter {
  readonly between: Ledger;
  /** As the leader before this one left it. */
  readonly lastLook: LastLook | undefined;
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
    const looks = [...this.outages, this.between].map(({ lastLook }) => lastLook);
    this.lastLook = [...looks, lastLookIn(stored.lease)]
      .flatMap((look) => look ?? [])
      .sort((a, b) => a.at - b.at)
      .at(-1);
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

  /** The outage that lasts or has only just ended, to which late news still belongs. */
  get recent(): Outage | undefined {
    const last = this.outages.at(-1);
    return last?.endedAt && Date.now() - Date.parse(last.endedAt) >= SAME_OUTAGE_MS ? undefined : last;
  }

  get cursors(): Cursor[] {
    return [...this.outages, this.between].flatMap(({ cursors }) => cursors);
  }

  get apiServers(): ApiServers | undefined {
    const all = [...this.outages, this.between].flatMap(({ apiServers }) => apiServers ?? []);
    return all.sort((a, b) => a.changedAt - b.changedAt).at(-1);
  }

  get problems(): string[] {
    return this.#stored.unreadable.map(({ problem }) => problem);
  }

  /** Goes on with the last outage if that has only just ended, and otherwise begins one. */
  begin(lastInForceAt: number, cause: string): Outage {
    const last = this.outages.at(-1);
    const endedAt = Date.parse(last?.endedAt ?? '') || 0;
    const start = Math.max(lastInForceAt, endedAt);
    if (!last || !canResume(last, start)) return this.#add(newOutage(timeText(start), cause));
    const { count = 0, calmMs = 0 } = last.resumed ?? {};
    last.resumed = { count: count + 1, lastAt: timeText(start), calmMs: calmMs + start - endedAt };
    const findings = last.findings?.count ? last.findings : undefined;
    this.changed(Object.assign(last, { endedAt: undefined, findings, undercounted: NOT_COUNTED }));
    return last;
  }

  changed(record: Ledger): void {
    this.#unwritten.add(record);
  }

  /**
   * In the order in which they changed, so that only the last stored outage can be open, and no stored cursor is past
   * lines that are not stored. The last of them takes the look along, in case the Lease is never written.
   */
  async write(look?: LastLook): Promise<void> {
    const records = [[BETWEEN_OUTAGES, this.between] as const, ...this.#stored.outages];
    for (const record of this.#unwritten) {
      const [name] = records.find(([, each]) => each === record) ?? [];
      if (look && this.#unwritten.size === 1) record.lastLook = look;
      // It may have grown since its lines were last given their room.
      enter(record, [], []);
      if (name && this.#isWritable(name)) await writeRecord(this.#api, this.#namespace, name, record);
      this.#unwritten.delete(record);
    }
  }

  /** Call it only after `write`: it says that nothing before this time is missing from the records. */
  async markWatched(at: number, look?: LastLook): Promise<void> {
    const path = resourcePath('leases', this.#namespace);
    const lease = this.#stored.lease ?? (await this.#api.get<Raw<'leases'>>(`${path}/${WATCH_LEASE}`));
    const annotations = {
      ...lease?.metadata.annotations,
      ...(look && { [LAST_LOOK_ANNOTATION]: JSON.stringify(look) }),
    };
    const metadata = { ...lease?.metadata, name: WATCH_LEASE, annotations };
    this.#stored.lease = undefined;
    this.#stored.lease = await unlessStatus(
      this.#api.save(path, { ...lease, metadata, spec: { renewTime: microTime(at) } }),
      404,
    );
    if (this.#stored.lease) this.watchedAt = at;
  }

  /** With no free slot, the outage that is worth least makes room. */
  #add(outage: Outage): Outage {
    const { outages } = this.#stored;
    const ranked = leastWorthFirst(this.outages);
    const free = OUTAGE_SLOTS.find((name) => !outages.has(name) && this.#isWritable(name));
    const [name = free, lost] = (!free && [...outages].find(([, each]) => each === ranked[0])) || [];
    if (!name) throw new Error(this.problems.join(' '));
    const { forgotten, forgottenUntil } = forgottenBy(this.outages);
    outage.forgotten = forgotten + Number(Boolean(lost));
    if (outage.forgotten > 0) outage.forgottenUntil = [forgottenUntil, lost?.endedAt].filter(Boolean).sort().at(-1);
    outages.delete(name);
    this.#trim(ranked.filter((each) => each !== lost));
    outages.set(name, outage);
    this.changed(outage);
    return outage;
  }

  /** Cuts the lines of outages in this order, until all fit. */
  #trim(ranked: readonly Outage[]): void {
    let excess = ranked.reduce((sum, each) => sum + bytesOf(each), -HISTORY_BYTES);
    for (const outage of ranked) {
      if (excess <= 0) return;
      const before = bytesOf(outage);
      enter(outage, [], [], FEWEST_LINE_BYTES);
      excess -= before - bytesOf(outage);
      if (bytesOf(outage) !== before) this.changed(outage);
    }
  }

  #isWritable(name: string): boolean {
    return !this.#stored.unreadable.some((each) => each.name === name);
  }
}
