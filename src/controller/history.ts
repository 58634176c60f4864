import { timeText } from '../durations.ts';
import { enter, noteAllowances, noteFindings, noteGap, noteWoken } from '../history/store/ledger.ts';
import { type Gap, gapSince, type Outage } from '../history/store/outage.ts';
import { firstBack, firstNodeBack, readySince } from '../history/store/steps.ts';
import { HistoryWriter, LONGEST_SILENCE_MS, NO_CONTROLLER } from '../history/store/store.ts';
import { adminSecret } from '../plan/target.ts';
import { present, printable } from '../text.ts';
import { type Collected, Collector } from './collector.ts';
import type { TermContext } from './enforcement.ts';
import type { View } from './view.ts';

/** Each test of the proxy's reach ends the rest, so this is only for when it has none to show. */
const CALM_MS = 10_000;
const OUTAGE_POLL_MS = 1000;
/** A record is written whole, so a long outage must not rewrite it at every poll. */
const WRITE_GAP_MS = 4000;
/** What is woken this long after `wake.maxWait` has passed is no longer an outage's doing. */
const WAKE_MS = 10 * 60_000;

const inOutage = ({ reason }: { reason: string }): boolean => reason === 'cold' || reason === 'down';

function store(history: HistoryWriter, { admissions, tallies, gaps }: Collected, { cursors }: Collector): void {
  // A replica that ends outside an outage, as in every upgrade, has nothing to leave behind.
  const relevant = history.current ? gaps : gaps.filter(({ kind }) => kind === 'dropped');
  if (tallies.length + admissions.length + relevant.length === 0) return;
  const ledger = Object.assign(history.current ?? history.between, { cursors });
  for (const gap of relevant) noteGap(ledger, gap);
  if (tallies.length + admissions.length > 0) enter(ledger, admissions, tallies);
  history.changed(ledger);
}

/** Whether the last leader left an outage open, or a source has changed since with no controller to follow it. */
function wasLeftBehind({ current, watchedAt }: HistoryWriter, { foundBehindAt }: View): boolean {
  return current !== undefined || (watchedAt > 0 && foundBehindAt > watchedAt);
}

/** Keeps one record for each time in which policy is not known to have been in force, and the fail-opens in them. */
export class HistoryRecorder {
  readonly #context: TermContext;
  readonly #isEnforcing: () => Promise<boolean>;
  #collector: Collector | undefined;
  /** The tester's counts at the last look. */
  #seen = { setbacks: 0, misses: 0 };
  #lookedAt = 0;
  #reachedAt = 0;
  #proxyAway = false;
  #engineWasAway = false;
  #writtenAt = 0;

  constructor(context: TermContext) {
    this.#context = context;
    this.#isEnforcing = context.enforcement.wait();
  }

  get problems(): string[] {
    const { view, records } = this.#context;
    return present(view.unread, records.history?.problems, this.#collector?.problems);
  }

  async run(): Promise<number> {
    const { api, config, view, tester, enforcement, records } = this.#context;
    records.history ??= await HistoryWriter.open(api, config.namespace);
    const { history } = records;
    const { testedAt } = tester;
    this.#collector ??= new Collector(history.cursors, config.admin.port);
    const mirrored = enforcement.engines.length > 0;
    if (view.reading) return OUTAGE_POLL_MS;
    if (!testedAt || !(mirrored || history.watchedAt)) return CALM_MS;

    const before = history.current;
    if (mirrored) await this.#look(history, this.#collector, testedAt);
    else if (before) this.#end(history, Object.assign(before, { released: true }));
    this.#noteAftermath(history);
    const { current } = history;
    if (current !== before || Date.now() - this.#writtenAt >= WRITE_GAP_MS) {
      await history.write();
      const endedAt = Date.parse(history.outages.at(-1)?.endedAt ?? '') || 0;
      await history.markWatched(current || !mirrored ? Date.now() : Math.max(testedAt, endedAt));
      this.#writtenAt = Date.now();
    }
    return current ? OUTAGE_POLL_MS : CALM_MS;
  }

  async #look(history: HistoryWriter, collector: Collector, testedAt: number): Promise<void> {
    const { view, tester, enforcement, records } = this.#context;
    const first = this.#lookedAt === 0;
    const watchedAt = Math.max(this.#lookedAt, history.watchedAt) || testedAt;
    this.#reachedAt ||= watchedAt;
    // Read before the replicas are, so that an outage ends only once all that it admitted has been collected.
    const { answering, setbacks } = enforcement;
    const troubled = !answering || setbacks !== this.#seen.setbacks;
    this.#seen.setbacks = setbacks;
    const silent = Date.now() - watchedAt > LONGEST_SILENCE_MS || (first && wasLeftBehind(history, view));
    const gaps = [...(silent ? [gapSince(watchedAt, 'no-controller')] : []), ...this.#proxyGap(history, testedAt)];
    const secret = adminSecret(view.configurations, view.pathKeys?.at(Date.now()));
    const collected = await collector.collect(view.proxyPods, secret);
    for (const { at } of collected.admissions) records.admittedAt = Math.max(records.admittedAt, Date.parse(at));
    const names = enforcement.engines.map(({ name }) => name);
    const away = collected.engines.find(({ name, state }) => state !== 'healthy' && names.includes(name))?.name;
    const unavailable = away ?? collected.tallies.find(inOutage)?.engine;

    const cause = this.#causeOf(silent, troubled, unavailable);
    const outage =
      history.current ?? (cause === undefined ? undefined : this.#begin(history, watchedAt, cause, collected));
    this.#engineWasAway ||=
      Boolean(unavailable) || [...tester.latest.values()].some((each) => each.reached && !each.healthy);
    store(history, { ...collected, gaps: [...gaps, ...collected.gaps] }, collector);
    this.#lookedAt = outage ? Date.now() : testedAt;
    if (!outage) return;

    const over = (await this.#isEnforcing()) && answering && !away;
    await this.#noteSteps(outage, collected, first || over);
    if (over) this.#end(history, outage);
  }

  #causeOf(silent: boolean, troubled: boolean, unavailable: string | undefined): string | undefined {
    if (silent) return NO_CONTROLLER;
    if (troubled) return this.#context.tester.lastSetback;
    return unavailable && `the proxy found engine "${unavailable}" unavailable`;
  }

  /** From the last test that reached the proxy to the next that does. */
  #proxyGap(history: HistoryWriter, testedAt: number): Gap[] {
    const { misses, latest } = this.#context.tester;
    const reached = this.#context.enforcement.engines.every(({ name }) => latest.get(name)?.reached);
    const missed = !reached || this.#proxyAway || misses !== this.#seen.misses;
    const gaps = missed ? [gapSince(this.#reachedAt, 'proxy-unreachable')] : [];
    const { current } = history;
    if (missed && current) current.proxyBackAt = reached ? timeText(Date.now()) : undefined;
    this.#seen.misses = misses;
    this.#proxyAway = !reached;
    if (reached) this.#reachedAt = testedAt;
    return gaps;
  }

  #begin(history: HistoryWriter, watchedAt: number, cause: string, { admissions }: Collected): Outage {
    // A replica that could not be read may have failed open before the last look.
    const earliest = admissions.filter(inOutage).reduce((least, { at }) => Math.min(least, Date.parse(at)), watchedAt);
    const lastInForceAt = timeText(Math.max(earliest, Date.parse(history.outages.at(-1)?.endedAt ?? '') || 0));
    this.#engineWasAway = false;
    this.#context.log.info({ lastInForceAt, cause }, 'an outage has begun');
    return history.begin(lastInForceAt, printable(cause, 500));
  }

  /** The controller is often the last to come back, so the times are taken from those who were there. */
  async #noteSteps(outage: Outage, { engines }: Collected, withNodes: boolean): Promise<void> {
    const { api, view, enforcement, records } = this.#context;
    const start = Date.parse(outage.lastInForceAt);
    const before = [outage.firstNodeAt, outage.proxyBackAt, outage.engineBackAt].join();
    if (withNodes) outage.firstNodeAt ??= await firstNodeBack(api, start);
    const proxies = view.proxyPods.flatMap((pod) => readySince(pod) ?? []);
    if (!this.#proxyAway) outage.proxyBackAt = firstBack(proxies, start) ?? outage.proxyBackAt;
    const healthySince = (name: string): number[] =>
      engines.filter((each) => each.name === name && each.state === 'healthy').map(({ since }) => Date.parse(since));
    const backAt = enforcement.engines.map(({ name }) => firstBack(healthySince(name), start) ?? '');
    const wasAway = this.#engineWasAway || outage.firstNodeAt !== undefined || outage.tallies.some(inOutage);
    const seenAt = backAt.sort().at(-1) || outage.engineBackAt || timeText(Date.now());
    outage.engineBackAt = wasAway && enforcement.answering ? seenAt : undefined;
    if ([outage.firstNodeAt, outage.proxyBackAt, outage.engineBackAt].join() !== before)
      records.history?.changed(outage);
  }

  #end(history: HistoryWriter, outage: Outage): void {
    this.#lookedAt = Date.now();
    outage.endedAt = timeText(this.#lookedAt);
    history.changed(outage);
    this.#context.log.info({ lastInForceAt: outage.lastInForceAt }, 'the outage has ended');
  }

  #noteAftermath(history: HistoryWriter): void {
    const { config, view, records } = this.#context;
    const now = Date.now();
    const last = history.outages.at(-1);
    const woken = records.woken.splice(0);
    if (!last) return;
    const recent = !last.endedAt || now - Date.parse(last.endedAt) < config.wake.maxWait + WAKE_MS;
    if (recent && noteWoken(last, woken)) history.changed(last);
    if (noteAllowances(last, view.allowances ?? [], now)) history.changed(last);
    for (const outage of history.outages) if (noteFindings(outage, records.sweep, now)) history.changed(outage);
  }
}
