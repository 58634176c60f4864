import { timeText } from '../durations.ts';
import { isOfOutage, totalOf } from '../history/store/admission.ts';
import { type Gap, gapSince, skipsWebhooks } from '../history/store/gap.ts';
import type { LastLook } from '../history/store/last-look.ts';
import { enter, noteGap, noteIgnoring, noteUndercount } from '../history/store/ledger.ts';
import type { Ledger, Outage } from '../history/store/outage.ts';
import { gapsIn, LONGEST_SILENCE_MS, NO_CONTROLLER } from '../history/store/store.ts';
import { HistoryWriter } from '../history/store/writer.ts';
import type { Webhook } from '../objects/webhooks.ts';
import { isDirect, sourceIgnores, webhookNameIn } from '../plan/names.ts';
import { adminSecret } from '../plan/target.ts';
import { present, printable } from '../text.ts';
import { noteAftermath } from './aftermath.ts';
import type { ApiServerCounts, Counts } from './api-server-counts.ts';
import { type Collected, Collector } from './collector.ts';
import type { TermContext } from './enforcement.ts';
import { MirrorGaps } from './mirror-gaps.ts';
import { OutageSteps } from './outage-steps.ts';

/** Each test of the proxy's reach ends the rest, so this is only for when it has none to show. */
const CALM_MS = 10_000;
const OUTAGE_POLL_MS = 1000;
/** A record is written whole, so a long outage must not rewrite it at every poll. */
const WRITE_GAP_MS = 4000;
/** The API server's count can show a lost proxy before a test does, so it waits for a test that begins this much later. */
const TEST_LAG_MS = 2000;

const startOf = (gaps: readonly Gap[]): number => Math.min(...gaps.map(({ from }) => Date.parse(from)));

/** The first sign of an outage, and when policy was last in force before it. */
interface Sign {
  cause: string;
  from: number;
}

function signIn([cause]: string[], watchedAt: number, gaps: Gap[], { admissions }: Collected): Sign | undefined {
  // A replica that could not be read may have failed open before the last look.
  const earliest = admissions.filter(isOfOutage).reduce((least, { at }) => Math.min(least, Date.parse(at)), watchedAt);
  return cause ? { cause, from: Math.min(earliest, startOf(gaps.filter(skipsWebhooks))) } : undefined;
}

/** The proxy was out of reach between two tests. Just after an outage, such counts are of calls that hung in it. */
function signInCounts({ tallies, gaps }: Counts, { recent }: HistoryWriter): Sign | undefined {
  const count = totalOf(tallies.filter(({ reason }) => reason === 'proxy-unreachable'));
  const cause = `${count} of the API server's calls to the proxy failed open, though every test passed`;
  return count > 0 && !recent ? { cause, from: startOf(gaps) } : undefined;
}

function gapsOfReplicas(
  { gaps, gapsOfUnlisted }: Collected,
  outage: Outage | undefined,
  silent: boolean,
  watchedAt: number,
): Gap[] {
  // That gap stands for all that became of them meanwhile.
  if (silent) return [gapSince(watchedAt, 'no-controller'), ...gaps.filter(({ kind }) => kind === 'dropped')];
  // One that is taken out of service outside an outage, as in every upgrade, has nothing to leave behind.
  return outage ? [...gaps, ...gapsOfUnlisted] : gaps;
}

/** Keeps one record for each time in which policy is not known to have been in force, and the fail-opens in them. */
export class HistoryRecorder {
  readonly #context: TermContext;
  readonly #counts: ApiServerCounts;
  readonly #recount: () => void;
  readonly #mirrorGaps: MirrorGaps;
  readonly #steps: OutageSteps;
  readonly #isEnforcing: () => Promise<boolean>;
  #collector: Collector | undefined;
  /** The tester's count at the last look. */
  #setbacks = 0;
  #lookedAt = 0;
  #writtenAt = 0;
  #versions = '';

  constructor(context: TermContext, counts: ApiServerCounts, recount: () => void) {
    this.#context = context;
    this.#counts = counts;
    this.#recount = recount;
    this.#mirrorGaps = new MirrorGaps(context);
    this.#steps = new OutageSteps(context);
    this.#isEnforcing = context.enforcement.wait();
  }

  get problems(): string[] {
    const { view, records } = this.#context;
    const uncounted = this.#counts.round?.problem;
    const lowerBound = uncounted && `what the API servers admit alone is counted as a lower bound: ${uncounted}`;
    return present(view.unread, records.history?.problems, this.#collector?.problems, lowerBound);
  }

  /** Call it whenever a webhook configuration has changed. Tells whether the next leader must learn of that at once. */
  observe(): boolean {
    this.#mirrorGaps.observe();
    const before = this.#versions;
    this.#versions = JSON.stringify(this.#mirrorGaps.versions);
    return this.#versions !== before;
  }

  /** Makes the next run store all that it knows. */
  hurry(): void {
    this.#writtenAt = 0;
  }

  async run(): Promise<number> {
    const { api, config, view, tester, enforcement, records } = this.#context;
    records.history ??= await HistoryWriter.open(api, config.namespace);
    const { history } = records;
    const { testedAt } = tester;
    this.#collector ??= this.#takeOver(history);
    this.#mirrorGaps.observe();
    const guarded = enforcement.engines.length > 0 || this.#mirrorGaps.behind;
    if (view.reading) return OUTAGE_POLL_MS;
    if (!testedAt || !(guarded || history.watchedAt)) return CALM_MS;

    const before = history.current;
    if (guarded) await this.#look(history, this.#collector, testedAt);
    else {
      this.#storeCounts(history, this.#counts.take(), this.#mirrorGaps.take());
      if (before) this.#end(history, Object.assign(before, { released: true }));
    }
    noteAftermath(this.#context, history);
    const { current } = history;
    if (current !== before || Date.now() - this.#writtenAt >= WRITE_GAP_MS)
      await this.#write(history, this.#collector, current || !guarded ? undefined : testedAt);
    return current ? OUTAGE_POLL_MS : CALM_MS;
  }

  /** `testedAt` is given if that test found policy in force. */
  async #write(history: HistoryWriter, collector: Collector, testedAt: number | undefined): Promise<void> {
    this.#writtenAt = Date.now();
    await history.write(this.#lastLook(history, collector));
    const endedAt = Date.parse(history.outages.at(-1)?.endedAt ?? '') || 0;
    await history.markWatched(Math.max(testedAt ?? Date.now(), endedAt), this.#lastLook(history, collector));
  }

  #takeOver(history: HistoryWriter): Collector {
    const { config, metrics } = this.#context;
    const { lastLook, watchedAt, cursors } = history;
    for (const tally of lastLook?.unscraped ?? []) metrics.failOpens.add(tally, tally.count);
    // The last leader may have stored these, and ended before its sweep had heard of them.
    this.#sweepFrom(startOf(gapsIn(history).filter(({ to }) => Date.parse(to) > watchedAt - 2 * WRITE_GAP_MS)));
    this.#mirrorGaps.resume(watchedAt, lastLook?.sources);
    this.#recount();
    return new Collector(cursors, config.admin.port, lastLook?.replicas, watchedAt);
  }

  #lastLook({ lastLook }: HistoryWriter, { replicas }: Collector): LastLook {
    const { round, countedAt = lastLook?.countedAt ?? {} } = this.#counts;
    const uncounted = round ? round.problem : lastLook?.uncounted;
    const { unscraped } = this.#context.metrics.failOpens;
    return { at: Date.now(), sources: this.#mirrorGaps.versions, replicas, countedAt, uncounted, unscraped };
  }

  async #look(history: HistoryWriter, collector: Collector, testedAt: number): Promise<void> {
    const { tester, enforcement } = this.#context;
    const first = this.#lookedAt === 0;
    const watchedAt = Math.max(this.#lookedAt, history.watchedAt) || testedAt;
    // Read before the replicas are, so that an outage ends only once all that it admitted has been collected.
    const { answering, setbacks } = enforcement;
    const troubled = !answering || setbacks !== this.#setbacks;
    this.#setbacks = setbacks;
    const silent = Date.now() - watchedAt > LONGEST_SILENCE_MS || (first && history.current !== undefined);
    const gaps = this.#steps.proxyGap(history.current, watchedAt, testedAt);
    const collected = await this.#collect(collector);
    const names = enforcement.engines.map(({ name }) => name);
    const away = collected.engines.find(({ name, state }) => state !== 'healthy' && names.includes(name))?.name;
    const unavailable = away ?? collected.tallies.find(isOfOutage)?.engine;
    const counts = this.#takeCounts(history, testedAt);
    gaps.push(...this.#mirrorGaps.take());

    const causes = present(
      silent && NO_CONTROLLER,
      gaps.find(skipsWebhooks)?.detail,
      troubled && (tester.lastSetback || 'no engine has entries'),
      unavailable && `the proxy found engine "${unavailable}" unavailable`,
      collected.failure,
    );
    const sign = signIn(causes, watchedAt, gaps, collected) ?? signInCounts(counts, history);
    const outage = history.current ?? (sign && this.#begin(history, sign, watchedAt));
    gaps.push(...this.#engineGap(watchedAt, unavailable));
    this.#storeCounts(history, counts, [...gapsOfReplicas(collected, outage, silent, watchedAt), ...gaps]);
    this.#storeCollected(history, collected, collector);
    this.#lookedAt = outage ? Date.now() : testedAt;
    if (outage) await this.#follow(history, outage, collected, { first, answering: answering && !away });
  }

  #takeCounts({ recent }: HistoryWriter, testedAt: number): Counts {
    return this.#counts.take(recent ? undefined : testedAt - TEST_LAG_MS);
  }

  async #follow(
    history: HistoryWriter,
    outage: Outage,
    collected: Collected,
    look: { first: boolean; answering: boolean },
  ): Promise<void> {
    const ignoring = this.#ignoring.map(({ name }) => webhookNameIn(name));
    if (noteIgnoring(outage, ignoring)) history.changed(outage);
    const over = (await this.#isEnforcing()) && look.answering && !this.#mirrorGaps.behind;
    await this.#steps.note(outage, collected, look.first || over);
    if (over) this.#end(history, outage);
  }

  /** The entries of webhooks that have `failurePolicy: Ignore`. */
  get #ignoring(): Webhook[] {
    return this.#context.view.pairs.flatMap(({ mirror }) => mirror?.webhooks?.filter(sourceIgnores) ?? []);
  }

  /** While an engine is away, the API server admits alone wherever it calls that itself under `Ignore`. */
  #engineGap(watchedAt: number, unavailable: string | undefined): Gap[] {
    if (!unavailable && ![...this.#context.tester.latest.values()].some((each) => each.reached && !each.healthy))
      return [];
    this.#steps.engineWasAway = true;
    return this.#ignoring.some(isDirect) ? [gapSince(watchedAt, 'engine-unreachable')] : [];
  }

  async #collect(collector: Collector): Promise<Collected> {
    const { view, records, metrics, signal } = this.#context;
    const secret = adminSecret(view.configurations, view.pathKeys?.at(Date.now()));
    const collected = await collector.collect(view.proxyPods, secret);
    // The counter outlasts the term.
    signal.throwIfAborted();
    for (const tally of collected.unscraped) metrics.failOpens.add(tally, tally.count);
    for (const { at } of collected.admissions) records.admittedAt = Math.max(records.admittedAt, Date.parse(at));
    return collected;
  }

  #storeCollected(history: HistoryWriter, { admissions, tallies }: Collected, { cursors }: Collector): void {
    if (tallies.length + admissions.length === 0) return;
    const ledger = Object.assign(history.current ?? history.between, { cursors });
    enter(ledger, admissions, tallies);
    history.changed(ledger);
  }

  #storeCounts(history: HistoryWriter, { tallies, gaps, apiServers }: Counts, otherGaps: Gap[]): void {
    const { recent } = history;
    const ledger: Ledger = recent ?? history.between;
    for (const gap of [...otherGaps, ...gaps]) this.#sweepFrom(noteGap(ledger, gap));
    for (const tally of tallies) this.#context.metrics.failOpens.add(tally, tally.count);
    if (apiServers) enter(Object.assign(ledger, { apiServers }), [], tallies);
    if (apiServers || otherGaps.length > 0) history.changed(ledger);

    if (recent && noteUndercount(recent, this.#counts.round)) history.changed(recent);
  }

  #sweepFrom(time: number): void {
    const { records } = this.#context;
    records.gapsFrom = Math.min(records.gapsFrom, time);
  }

  #begin(history: HistoryWriter, { cause, from }: Sign, watchedAt: number): Outage {
    this.#steps.begin(watchedAt);
    this.#context.log.info({ lastInForceAt: timeText(from), cause }, 'an outage has begun');
    return history.begin(from, printable(cause, 500));
  }

  #end(history: HistoryWriter, outage: Outage): void {
    this.#lookedAt = Date.now();
    outage.endedAt = timeText(this.#lookedAt);
    history.changed(outage);
    this.hurry();
    this.#recount();
    this.#context.log.info({ lastInForceAt: outage.lastInForceAt }, 'the outage has ended');
  }
}
