import { once } from 'node:events';
import { get } from 'node:http';
import { timeText } from '../durations.ts';
import { messageOf } from '../errors.ts';
import { destroyAfter } from '../heartbeat.ts';
import { type Admission, type Tally, tallyKey, totalOf } from '../history/store/admission.ts';
import { type Gap, gapSince } from '../history/store/gap.ts';
import type { SeenReplica } from '../history/store/last-look.ts';
import type { Cursor } from '../history/store/outage.ts';
import { type FailOpenPage, failOpenPageSchema } from '../history/store/page.ts';
import { adminAddressOf, isListed } from '../installation/pods.ts';
import { collectUpTo } from '../manifests/files.ts';
import type { Raw } from '../objects/schema.ts';
import { printable } from '../text.ts';

const TIMEOUT_MS = 2000;
/** Twice what a replica holds. One that is flooded faster than it can be read must not keep the others waiting. */
const MOST_PAGES = 20;
/** A page of the longest names has about 4 MB. */
const PAGE_BYTES = 8 * 2 ** 20;
/** Beyond these, only the runs that still answer keep theirs. */
const MOST_CURSORS = 20;
/** A replica that is starting or stopping is unreadable for a moment. */
const COMPLAIN_AFTER_MS = 30_000;

/** What has happened since the last collection. */
export interface Collected {
  admissions: Admission[];
  tallies: Tally[];
  gaps: Gap[];
  /** Of replicas that their Service no longer listed. */
  gapsOfUnlisted: Gap[];
  /** Set if a replica has crashed or frozen while it was listed. */
  failure?: string;
  /** What replicas that have ended had counted, and no scrape had taken. */
  unscraped: Tally[];
  /** Each engine as each replica in service sees it. */
  engines: FailOpenPage['engines'];
}

interface ReadReplica extends Partial<SeenReplica> {
  /** When it was last read, or else first seen. */
  readAt: number;
  /** When it first gave no answer after that. */
  failedAt?: number;
  error?: string;
}

async function readPage(address: string, secret: string, cursor: Cursor | undefined): Promise<FailOpenPage> {
  const query = new URLSearchParams({ secret, ...(cursor && { run: cursor.run, cursor: `${cursor.next}` }) });
  const request = get(`http://${address}/fail-opens?${query}`);
  request.on('error', () => undefined);
  destroyAfter(request, TIMEOUT_MS);
  const [response] = await once(request, 'response');
  const body = (await collectUpTo(response, PAGE_BYTES))?.toString();
  if (body === undefined) throw new Error('its answer is too long for a list of fail-opens');
  if (response.statusCode !== 200) throw new Error(`HTTP ${response.statusCode}`);
  const page = failOpenPageSchema.safeParse(JSON.parse(body));
  if (!page.success) throw new Error('its answer is no list of fail-opens');
  return page.data;
}

function noteUnread(collected: Collected, { readAt, listed }: ReadReplica, detail: string): void {
  (listed ? collected.gaps : collected.gapsOfUnlisted).push(gapSince(readAt, 'replica-unread', detail));
}

/** A scrape that was due before the replica fell silent may have taken its counts, and none may be exported twice. */
function noteEnd(collected: Collected, replica: ReadReplica, detail: string): void {
  const { unscraped = [], nextScrapeAt = Number.POSITIVE_INFINITY, failedAt, listed } = replica;
  if ((failedAt ?? Date.now()) < nextScrapeAt) collected.unscraped.push(...unscraped);
  if (listed || !failedAt) noteUnread(collected, replica, detail);
}

function added(now: readonly Tally[], before: readonly Tally[] = []): Tally[] {
  const counts = new Map(before.map((each) => [tallyKey(each), each.count]));
  return now
    .map((each) => ({ ...each, count: each.count - (counts.get(tallyKey(each)) ?? 0) }))
    .filter(({ count }) => count > 0);
}

/** Reads each proxy replica's fail-opens from its admin port, every one once. */
export class Collector {
  /** By run, the most recently read last. */
  readonly #cursors = new Map<string, Cursor>();
  /** By pod. */
  readonly #replicas = new Map<string, ReadReplica>();
  readonly #adminPort: number;

  /** `seen` holds the replicas as the last leader saw them at `seenAt`. */
  constructor(stored: readonly Cursor[], adminPort: number, seen: readonly SeenReplica[] = [], seenAt = 0) {
    this.#adminPort = adminPort;
    for (const replica of seen) this.#replicas.set(replica.pod, { ...replica, readAt: seenAt });
    for (const cursor of stored.toSorted((a, b) => Date.parse(a.readAt) - Date.parse(b.readAt))) {
      if (totalOf(cursor.tallies) >= totalOf(this.#cursors.get(cursor.run)?.tallies ?? [])) this.#keep(cursor);
    }
  }

  get cursors(): Cursor[] {
    return [...this.#cursors.values()];
  }

  get replicas(): SeenReplica[] {
    return [...this.#replicas].flatMap(([pod, { run, listed = false, unscraped = [], nextScrapeAt }]) =>
      run ? { pod, run, listed, unscraped, nextScrapeAt } : [],
    );
  }

  get problems(): string[] {
    return [...this.#replicas]
      .filter(([, { error, readAt }]) => error && Date.now() - readAt > COMPLAIN_AFTER_MS)
      .map(
        ([pod, { error }]) =>
          `the history lacks the fail-opens of ${pod}: ${error}. Let the controller's pods reach its admin port.`,
      );
  }

  async collect(all: readonly Raw<'pods'>[], secret = ''): Promise<Collected> {
    const pods = all.filter((pod) => adminAddressOf(pod, this.#adminPort));
    const collected: Collected = {
      admissions: [],
      tallies: [],
      gaps: [],
      gapsOfUnlisted: [],
      unscraped: [],
      engines: [],
    };
    for (const [name, replica] of this.#replicas) {
      if (pods.some(({ metadata }) => metadata.name === name)) continue;
      if (replica.run) noteEnd(collected, replica, `${name} has gone`);
      this.#replicas.delete(name);
    }
    await Promise.all(pods.map((pod) => this.#visit(pod, secret, collected)));
    this.#forgetOldRuns();
    return collected;
  }

  async #visit(pod: Raw<'pods'>, secret: string, collected: Collected): Promise<void> {
    const { name } = pod.metadata;
    const address = adminAddressOf(pod, this.#adminPort) as string;
    const [now, listed] = [Date.now(), isListed(pod)];
    const known = this.#replicas.get(name) ?? { readAt: now };
    try {
      const page = await this.#drain(address, secret, known, collected);
      const { run, ready, engines, unscraped, nextScrapeAt } = page;
      if (known.run && known.run !== run) {
        noteEnd(collected, known, `${name} has restarted`);
        if (known.listed) collected.failure = `${name} has restarted`;
      }
      if (ready) collected.engines.push(...engines);
      this.#replicas.set(name, { run, readAt: now, listed, unscraped, nextScrapeAt });
    } catch (error) {
      this.#noteSilence(pod, known, collected, printable(messageOf(error)));
    }
  }

  #noteSilence(pod: Raw<'pods'>, known: ReadReplica, collected: Collected, error: string): void {
    const { name, deletionTimestamp } = pod.metadata;
    const [listed, detail] = [isListed(pod), `${name} does not answer on its admin port`];
    const isSudden = known.run && !known.failedAt;
    // A pod that is being deleted closes the port in good order.
    const wasListed = listed || (known.listed && !deletionTimestamp);
    if (wasListed || isSudden) noteUnread(collected, { ...known, listed: wasListed }, detail);
    if (wasListed && isSudden) collected.failure = detail;
    const silent = { ...known, listed, failedAt: known.failedAt ?? Date.now(), error: listed ? error : undefined };
    if (listed || known.run) this.#replicas.set(name, silent);
    else this.#replicas.delete(name);
  }

  /** Resolves with the last page. */
  async #drain(address: string, secret: string, known: ReadReplica, collected: Collected): Promise<FailOpenPage> {
    let { run } = known;
    let from = known.run && timeText(known.readAt);
    for (let pages = 1; ; pages++) {
      const asked = this.#cursors.get(run ?? '');
      const page = await readPage(address, secret, asked);
      const cursor = this.#cursors.get(page.run);
      run = page.run;
      // Only a first page says which run this is, and so which cursor applies.
      const applies = !cursor || cursor === asked;
      if (applies) {
        this.#take(page, cursor, collected, from);
        from = page.admissions.at(-1)?.at ?? from;
      }
      if ((applies && !page.more) || pages >= MOST_PAGES) return page;
    }
  }

  #take(page: FailOpenPage, cursor: Cursor | undefined, collected: Collected, from = page.startedAt): void {
    const { run, next, admissions, tallies } = page;
    const readAt = new Date().toISOString();
    if (page.dropped > 0) collected.gaps.push({ kind: 'dropped', from, to: readAt });
    collected.admissions.push(...admissions);
    collected.tallies.push(...added(tallies, cursor?.tallies));
    if (tallies.length > 0) this.#keep({ run, next, tallies, readAt });
  }

  #keep(cursor: Cursor): void {
    this.#cursors.delete(cursor.run);
    this.#cursors.set(cursor.run, cursor);
  }

  #forgetOldRuns(): void {
    const live = new Set([...this.#replicas.values()].map(({ run }) => run));
    for (const run of this.#cursors.keys())
      if (this.#cursors.size > MOST_CURSORS && !live.has(run)) this.#cursors.delete(run);
  }
}
