import { noteAllowances, noteFindings, noteWoken } from '../history/aftermath.ts';
import { Books } from '../history/books.ts';
import { enter, noteGap } from '../history/ledger.ts';
import type { Gap, Outage } from '../history/outage.ts';
import { firstBack, firstNodeBack, readySince } from '../history/steps.ts';
import { LONGEST_SILENCE_MS, NO_CONTROLLER } from '../history/store.ts';
import { adminSecret } from '../mirror/target.ts';
import type { SweepRecord } from '../recovery/findings.ts';
import { printable } from '../text.ts';
import { Collector, type Harvest } from './collector.ts';
import type { Context } from './context.ts';
import { type Enforcement, Gate } from './enforcement.ts';
import type { Prover } from './prover.ts';

/** Each of the prover's tests ends the rest, so this is only for when it has none to show. */
const CALM_MS = 10_000;
const OUTAGE_POLL_MS = 1000;
/** A record is written whole, so a long outage must not rewrite it at every poll. */
const WRITE_GAP_MS = 4000;
/** What is woken this long after `wake.maxWait` has passed is no longer an outage's doing. */
const WAKE_MS = 10 * 60_000;

const iso = (ms: number): string => new Date(ms).toISOString();
const inOutage = ({ reason }: { reason: string }): boolean => reason === 'cold' || reason === 'down';

/** Keeps one record for each time in which it cannot vouch that policy was in force, and the fail-opens in them. */
export class Historian {
  books: Books | undefined;
  /** The time of the newest listed fail-open that it has collected, in milliseconds; 0 if there is none. */
  lastAdmittedAt = 0;
  readonly #context: Context;
  readonly #enforcement: Enforcement;
  readonly #prover: Prover;
  readonly #gate: Gate;
  readonly #sweep: () => SweepRecord | undefined;
  #collector: Collector | undefined;
  /** The prover's counts at the last look. */
  #seen = { setbacks: 0, misses: 0 };
  #lookedAt = 0;
  #reachedAt = 0;
  #proxyAway = false;
  #engineWasAway = false;
  #writtenAt = 0;
  #woken: string[] = [];

  constructor(context: Context, enforcement: Enforcement, prover: Prover, sweep: () => SweepRecord | undefined) {
    this.#context = context;
    this.#enforcement = enforcement;
    this.#prover = prover;
    this.#sweep = sweep;
    this.#gate = new Gate(context, enforcement);
  }

  get problems(): string[] {
    return [...this.#context.view.unread, ...(this.books?.problems ?? []), ...(this.#collector?.problems ?? [])];
  }

  woke(workload: string): void {
    this.#woken.push(workload);
  }

  async run(): Promise<number> {
    const { api, config } = this.#context;
    const books = this.books ?? (await Books.open(api, config.namespace));
    this.books = books;
    this.#collector ??= new Collector(books.cursors, config.admin.port);
    const { testedAt } = this.#prover;
    const mirrored = this.#enforcement.engines.length > 0;
    if (this.#context.view.reading) return OUTAGE_POLL_MS;
    if (!testedAt || !(mirrored || books.watchedAt)) return CALM_MS;

    const before = books.current;
    if (mirrored) await this.#look(books, this.#collector, testedAt);
    else if (before) this.#end(books, Object.assign(before, { released: true }));
    this.#noteAftermath(books);
    const { current } = books;
    if (current !== before || Date.now() - this.#writtenAt >= WRITE_GAP_MS) {
      await books.write();
      const endedAt = Date.parse(books.outages.at(-1)?.endedAt ?? '') || 0;
      await books.vouch(current || !mirrored ? Date.now() : Math.max(testedAt, endedAt));
      this.#writtenAt = Date.now();
    }
    return current ? OUTAGE_POLL_MS : CALM_MS;
  }

  async #look(books: Books, collector: Collector, testedAt: number): Promise<void> {
    const first = this.#lookedAt === 0;
    const watchedAt = Math.max(this.#lookedAt, books.watchedAt) || testedAt;
    this.#reachedAt ||= watchedAt;
    // Read before the replicas are, so that an outage ends only once all that it admitted has been collected.
    const { answering, setbacks } = this.#enforcement;
    const troubled = !answering || setbacks !== this.#seen.setbacks;
    this.#seen.setbacks = setbacks;
    const silent = Date.now() - watchedAt > LONGEST_SILENCE_MS || (first && books.current !== undefined);
    const gaps = [
      ...(silent ? [{ kind: 'no-controller', from: iso(watchedAt), to: iso(Date.now()) }] : []),
      ...this.#proxyGap(books, testedAt),
    ];
    const { view } = this.#context;
    const harvest = await collector.collect(
      view.proxyPods,
      adminSecret(view.configurations, view.pathKeys?.at(Date.now())),
    );
    for (const { at } of harvest.admissions) this.lastAdmittedAt = Math.max(this.lastAdmittedAt, Date.parse(at));
    const names = this.#enforcement.engines.map(({ name }) => name);
    const away = harvest.engines.find(({ name, state }) => state !== 'healthy' && names.includes(name))?.name;
    const unavailable = away ?? harvest.tallies.find(inOutage)?.engine;

    const cause = this.#causeOf(silent, troubled, unavailable);
    const outage = books.current ?? (cause === undefined ? undefined : this.#begin(books, watchedAt, cause, harvest));
    this.#engineWasAway ||=
      Boolean(unavailable) || [...this.#prover.latest.values()].some((each) => each.reached && !each.healthy);
    this.#enter(books, outage, { ...harvest, gaps: [...gaps, ...harvest.gaps] }, collector);
    this.#lookedAt = outage ? Date.now() : testedAt;
    if (!outage) return;

    const over = (await this.#gate.isOpen()) && answering && !away;
    await this.#noteSteps(outage, harvest, first || over);
    if (over) this.#end(books, outage);
  }

  #causeOf(silent: boolean, troubled: boolean, unavailable: string | undefined): string | undefined {
    if (silent) return NO_CONTROLLER;
    if (troubled) return this.#prover.lastSetback;
    return unavailable && `the proxy found engine "${unavailable}" unavailable`;
  }

  /** From the last test that reached the proxy to the next that does. */
  #proxyGap(books: Books, testedAt: number): Gap[] {
    const { misses, latest } = this.#prover;
    const reached = this.#enforcement.engines.every(({ name }) => latest.get(name)?.reached);
    const missed = !reached || this.#proxyAway || misses !== this.#seen.misses;
    const gaps = missed ? [{ kind: 'proxy-unreachable', from: iso(this.#reachedAt), to: iso(Date.now()) }] : [];
    const { current } = books;
    if (missed && current) current.proxyBackAt = reached ? iso(Date.now()) : undefined;
    this.#seen.misses = misses;
    this.#proxyAway = !reached;
    if (reached) this.#reachedAt = testedAt;
    return gaps;
  }

  #begin(books: Books, watchedAt: number, cause: string, { admissions }: Harvest): Outage {
    // A replica that could not be read may have failed open before the last look.
    const earliest = admissions.filter(inOutage).reduce((least, { at }) => Math.min(least, Date.parse(at)), watchedAt);
    const lastInForceAt = iso(Math.max(earliest, Date.parse(books.outages.at(-1)?.endedAt ?? '') || 0));
    this.#engineWasAway = false;
    this.#context.log.info({ lastInForceAt, cause }, 'an outage has begun');
    return books.begin(lastInForceAt, printable(cause, 500));
  }

  #enter(books: Books, outage: Outage | undefined, { admissions, tallies, gaps }: Harvest, collector: Collector): void {
    // A replica that ends outside an outage, as in every upgrade, has nothing to leave behind.
    const relevant = outage ? gaps : gaps.filter(({ kind }) => kind === 'dropped');
    if (tallies.length + admissions.length + relevant.length === 0) return;
    const ledger = outage ?? books.between;
    ledger.cursors = collector.cursors;
    for (const gap of relevant) noteGap(ledger, gap);
    if (tallies.length + admissions.length > 0) enter(ledger, admissions, tallies);
    books.changed(ledger);
  }

  /** The controller is often the last to come back, so the times are taken from those who were there. */
  async #noteSteps(outage: Outage, { engines }: Harvest, withNodes: boolean): Promise<void> {
    const { api, view } = this.#context;
    const start = Date.parse(outage.lastInForceAt);
    const before = [outage.firstNodeAt, outage.proxyBackAt, outage.engineBackAt].join();
    if (withNodes) outage.firstNodeAt ??= await firstNodeBack(api, start);
    if (!this.#proxyAway)
      outage.proxyBackAt =
        firstBack(
          view.proxyPods.flatMap((pod) => readySince(pod) ?? []),
          start,
        ) ?? outage.proxyBackAt;
    const backAt = this.#enforcement.engines.map(({ name }) => {
      const healthy = engines.filter((each) => each.name === name && each.state === 'healthy');
      return (
        firstBack(
          healthy.map(({ since }) => Date.parse(since)),
          start,
        ) ?? ''
      );
    });
    const wasAway = this.#engineWasAway || outage.firstNodeAt !== undefined || outage.tallies.some(inOutage);
    const seenAt = backAt.sort().at(-1) || outage.engineBackAt || iso(Date.now());
    outage.engineBackAt = wasAway && this.#enforcement.answering ? seenAt : undefined;
    if ([outage.firstNodeAt, outage.proxyBackAt, outage.engineBackAt].join() !== before) this.books?.changed(outage);
  }

  #end(books: Books, outage: Outage): void {
    this.#lookedAt = Date.now();
    outage.endedAt = iso(this.#lookedAt);
    books.changed(outage);
    this.#context.log.info({ lastInForceAt: outage.lastInForceAt }, 'the outage has ended');
  }

  #noteAftermath(books: Books): void {
    const { config, view } = this.#context;
    const now = Date.now();
    const last = books.outages.at(-1);
    const woken = this.#woken.splice(0);
    if (!last) return;
    const recent = !last.endedAt || now - Date.parse(last.endedAt) < config.wake.maxWait + WAKE_MS;
    if (recent && noteWoken(last, woken)) books.changed(last);
    if (noteAllowances(last, view.allowances ?? [], now)) books.changed(last);
    for (const outage of books.outages) if (noteFindings(outage, this.#sweep(), now)) books.changed(outage);
  }
}
