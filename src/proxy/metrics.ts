import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import { FailOpenCounter, type FailOpenLabels } from '../telemetry/fail-open-counter.ts';
import { type FailOpenReason, IGNORE_RULE, reasonsOf } from '../verdict/decide.ts';
import type { Rule } from '../verdict/rule.ts';

export const OUTCOMES = ['passed', 'failed_open', 'failed_closed', 'invalid', 'standby'] as const;
export type RequestOutcome = (typeof OUTCOMES)[number];

/** The engine label of a request for an engine that is not configured. No engine can have this name. */
export const UNKNOWN_ENGINE = '(unknown)';

const BUCKETS = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];
const IGNORE_REASONS = ['cold', 'down', 'error', 'limit'] as const;
/**
 * Passed requests are counted this many at a time, and before each scrape. One at a time, prom-client's code has left
 * the processor's cache by the next request, and takes 3% of its CPU.
 */
const BATCH = 64;

/** The proxy's counters and histograms, for all engines. */
export function proxyMetrics(registry: Registry) {
  const engines = new Set<EngineMetrics>();
  const collect = (): void => {
    for (const engine of engines) engine.countPassed();
  };
  const of = (name: string, help: string, ...labels: string[]) => {
    return { name, help, labelNames: ['engine', ...labels], registers: [registry] };
  };
  const histogram = (...args: Parameters<typeof of>) => new Histogram({ ...of(...args), buckets: BUCKETS, collect });
  const requests = new Counter({
    ...of('blackstart_requests_total', 'Requests answered, by outcome.', 'outcome'),
    collect,
  });
  requests.inc({ engine: UNKNOWN_ENGINE, outcome: 'invalid' }, 0);
  const last = 'When this replica last failed open; 0 if it never has.';
  const waited = 'The part of a passed request that was spent waiting for the engine.';
  return {
    engines,
    requests,
    failOpens: new FailOpenCounter(registry),
    lastFailOpen: new Gauge(of('blackstart_last_fail_open_timestamp_seconds', last)),
    requestDuration: histogram(
      'blackstart_request_duration_seconds',
      "From a request's headers to its answer.",
      'outcome',
    ),
    engineDuration: histogram('blackstart_engine_duration_seconds', waited),
  };
}
export type ProxyMetrics = ReturnType<typeof proxyMetrics>;

/** One engine's series. They exist, at zero, for as long as the engine and its rules are in the config. */
export class EngineMetrics {
  readonly #engine: string;
  /** Undefined once the engine is removed, so that a request which ends later cannot bring its series back. */
  #all: ProxyMetrics | undefined;
  #failOpenSeries = new Map<string, FailOpenLabels>();
  readonly #uncounted: { seconds: number; engineSeconds: number }[] = [];

  constructor(all: ProxyMetrics, engine: string) {
    this.#all = all;
    this.#engine = engine;
    all.engines.add(this);
    for (const outcome of OUTCOMES) {
      all.requests.inc({ engine, outcome }, 0);
      all.requestDuration.zero({ engine, outcome });
    }
    all.engineDuration.zero({ engine });
    all.lastFailOpen.set({ engine }, 0);
  }

  /** The counts of rules that stay are kept. */
  useRules(rules: readonly Rule[]): void {
    const engine = this.#engine;
    this.#keepFailOpenSeries([
      ...rules.flatMap((rule) => reasonsOf(rule).map((reason) => ({ engine, rule: rule.name, reason }))),
      ...IGNORE_REASONS.map((reason) => ({ engine, rule: IGNORE_RULE, reason })),
    ]);
  }

  answered(outcome: RequestOutcome, seconds: number): void {
    const labels = { engine: this.#engine, outcome };
    this.#all?.requests.inc(labels);
    this.#all?.requestDuration.observe(labels, seconds);
  }

  passed(seconds: number, engineSeconds: number): void {
    if (this.#uncounted.push({ seconds, engineSeconds }) === BATCH) this.countPassed();
  }

  countPassed(): void {
    for (const { seconds, engineSeconds } of this.#uncounted.splice(0)) {
      this.answered('passed', seconds);
      this.#all?.engineDuration.observe({ engine: this.#engine }, engineSeconds);
    }
  }

  failedOpen(rule: string, reason: FailOpenReason, at: Date): void {
    this.#all?.failOpens.add({ engine: this.#engine, rule, reason }, 1);
    this.#all?.lastFailOpen.set({ engine: this.#engine }, at.getTime() / 1000);
  }

  remove(): void {
    const engine = this.#engine;
    this.#keepFailOpenSeries([]);
    for (const outcome of OUTCOMES) {
      this.#all?.requests.remove({ engine, outcome });
      this.#all?.requestDuration.remove({ engine, outcome });
    }
    this.#all?.engineDuration.remove({ engine });
    this.#all?.lastFailOpen.remove({ engine });
    this.#all?.engines.delete(this);
    this.#all = undefined;
  }

  #keepFailOpenSeries(wanted: FailOpenLabels[]): void {
    const series = new Map(wanted.map((labels) => [`${labels.rule} ${labels.reason}`, labels]));
    for (const [key, labels] of this.#failOpenSeries) if (!series.has(key)) this.#all?.failOpens.remove(labels);
    for (const [key, labels] of series) if (!this.#failOpenSeries.has(key)) this.#all?.failOpens.add(labels, 0);
    this.#failOpenSeries = series;
  }
}
