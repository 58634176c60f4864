import { Counter, type Registry } from 'prom-client';

export type FailOpenLabels = Record<'engine' | 'rule' | 'reason', string>;
export type FailOpenCount = FailOpenLabels & { count: number };

/** One read of /metrics. */
export interface Scrape {
  address: string;
  /** Whether it comes again at an interval, as Prometheus does and curl does not. */
  periodic: boolean;
}

interface FailOpenSeries {
  labels: FailOpenLabels;
  total: number;
  /** As much of the total as a scrape has been given. */
  scraped: number;
  /** The addresses that have been given its first zero. Absent once one of them has come back. */
  zeroSeenBy?: Set<string>;
}

/** A scraper that is this late has stopped. */
const OVERDUE_MS = 2000;
/** How long to expect a second scrape after a first. It is Prometheus's default interval. */
const UNKNOWN_INTERVAL_MS = 60_000;
const MOST_SCRAPERS = 16;

const keyOf = ({ engine, rule, reason }: FailOpenLabels): string => `${engine} ${rule} ${reason}`;

/**
 * `blackstart_fail_open_total`. Prometheus's `increase()` misses whatever a series had at its first scrape, and most of a
 * cold start is over by then. So a new series reads 0 for one round of scrapes. The counter also knows what no scrape has
 * taken yet, which another process can export if this one ends.
 */
export class FailOpenCounter {
  readonly #series = new Map<string, FailOpenSeries>();
  /** By address. */
  readonly #scrapers = new Map<string, { at: number; intervalMs?: number }>();
  #periodic = false;

  constructor(registry: Registry) {
    const counter = new Counter({
      name: 'blackstart_fail_open_total',
      help: "Webhook calls that admitted a request without the engine's verdict.",
      labelNames: ['engine', 'rule', 'reason'],
      registers: [registry],
      collect: () => {
        counter.reset();
        for (const each of this.#series.values()) counter.inc(each.labels, this.#isHeldBack(each) ? 0 : each.total);
      },
    });
  }

  get unscraped(): FailOpenCount[] {
    return [...this.#series.values()].flatMap(({ labels, total, scraped }) =>
      total > scraped ? { ...labels, count: total - scraped } : [],
    );
  }

  /** The earliest time at which the next scrape is expected. Undefined while nothing scrapes. */
  get nextScrapeAt(): number | undefined {
    const due = [...this.#scrapers.values()]
      .filter(({ at, intervalMs = UNKNOWN_INTERVAL_MS }) => Date.now() < at + intervalMs + OVERDUE_MS)
      .map(({ at, intervalMs = 0 }) => at + intervalMs);
    return due.length > 0 ? Math.min(...due) : undefined;
  }

  /** A count of 0 only makes the series. */
  add({ engine, rule, reason }: FailOpenLabels, count: number): void {
    const labels = { engine, rule, reason };
    const series = this.#series.get(keyOf(labels));
    if (series) series.total += count;
    else this.#series.set(keyOf(labels), { labels, total: count, scraped: 0, zeroSeenBy: new Set() });
  }

  remove(labels: FailOpenLabels): void {
    this.#series.delete(keyOf(labels));
  }

  /** For when another process is to export them. */
  dropUnscraped(): void {
    for (const series of this.#series.values()) series.total = series.scraped;
  }

  /** Call it just before the registry is read. */
  noteScrape({ address, periodic }: Scrape): void {
    const [at, last] = [Date.now(), this.#scrapers.get(address)];
    if (this.#scrapers.size >= MOST_SCRAPERS) this.#scrapers.clear();
    // One that returns after a night has not changed its interval.
    const intervalMs = last && Math.min(at - last.at, last.intervalMs ?? Number.POSITIVE_INFINITY);
    this.#scrapers.set(address, { at, intervalMs });
    this.#periodic = periodic;
    for (const series of this.#series.values()) {
      const { zeroSeenBy } = series;
      // By the time that one scraper is back, its twin in a pair of Prometheus servers has had the zero too.
      if (periodic && zeroSeenBy && (zeroSeenBy.has(address) || zeroSeenBy.add(address).size > MOST_SCRAPERS))
        series.zeroSeenBy = undefined;
      if (!this.#isHeldBack(series)) series.scraped = series.total;
    }
  }

  #isHeldBack({ zeroSeenBy }: FailOpenSeries): boolean {
    return this.#periodic && zeroSeenBy !== undefined;
  }
}
