import { once } from 'node:events';
import { get } from 'node:http';
import { timeText } from '../durations.ts';
import { messageOf } from '../errors.ts';
import { type Admission, type Tally, tallyKey, totalOf } from '../history/store/admission.ts';
import { type Cursor, type Gap, gapSince } from '../history/store/outage.ts';
import { type FailOpenPage, failOpenPageSchema } from '../history/store/page.ts';
import { readySince } from '../history/store/steps.ts';
import { adminAddressOf } from '../installation/pods.ts';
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
  /** Each engine as each replica in service sees it. */
  engines: FailOpenPage['engines'];
}

interface ReadReplica {
  run?: string;
  /** When it was last read, or else first seen. */
  readAt: number;
  error?: string;
}

async function readPage(address: string, secret: string, cursor: Cursor | undefined): Promise<FailOpenPage> {
  const query = new URLSearchParams({ secret, ...(cursor && { run: cursor.run, cursor: `${cursor.next}` }) });
  const request = get(`http://${address}/fail-opens?${query}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  request.on('error', () => undefined);
  const [response] = await once(request, 'response');
  const body = (await collectUpTo(response, PAGE_BYTES))?.toString();
  if (body === undefined) throw new Error('its answer is too long for a list of fail-opens');
  if (response.statusCode !== 200) throw new Error(`HTTP ${response.statusCode}`);
  const page = failOpenPageSchema.safeParse(JSON.parse(body));
  if (!page.success) throw new Error('its answer is no list of fail-opens');
  return page.data;
}

const unread = ({ readAt }: ReadReplica, detail: string): Gap => gapSince(readAt, 'replica-unread', detail);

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

  constructor(stored: readonly Cursor[], adminPort: number) {
    this.#adminPort = adminPort;
    for (const cursor of stored.toSorted((a, b) => Date.parse(a.readAt) - Date.parse(b.readAt))) {
      if (totalOf(cursor.tallies) >= totalOf(this.#cursors.get(cursor.run)?.tallies ?? [])) this.#keep(cursor);
    }
  }

  get cursors(): Cursor[] {
    return [...this.#cursors.values()];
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
    const collected: Collected = { admissions: [], tallies: [], gaps: [], engines: [] };
    for (const [name, replica] of this.#replicas) {
      if (pods.some(({ metadata }) => metadata.name === name)) continue;
      if (replica.run) collected.gaps.push(unread(replica, `${name} has gone`));
      this.#replicas.delete(name);
    }
    await Promise.all(pods.map((pod) => this.#visit(pod, secret, collected)));
    this.#forgetOldRuns();
    return collected;
  }

  async #visit(pod: Raw<'pods'>, secret: string, collected: Collected): Promise<void> {
    const { name } = pod.metadata;
    const address = adminAddressOf(pod, this.#adminPort) as string;
    const now = Date.now();
    const known = this.#replicas.get(name) ?? { readAt: now };
    try {
      const page = await this.#drain(address, secret, known, collected);
      if (known.run && known.run !== page.run) collected.gaps.push(unread(known, `${name} has restarted`));
      if (page.ready) collected.engines.push(...page.engines);
      this.#replicas.set(name, { run: page.run, readAt: now });
    } catch (error) {
      const inService = readySince(pod) !== undefined;
      if (known.run || inService) collected.gaps.push(unread(known, `${name} does not answer on its admin port`));
      if (inService) this.#replicas.set(name, { ...known, error: printable(messageOf(error)) });
      else this.#replicas.delete(name);
    }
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
