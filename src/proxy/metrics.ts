import { Counter, Gauge, type Registry } from 'prom-client';
import { Durations, type Tally } from '../telemetry/durations.ts';
import { type FailOpenReason, IGNORE_RULE, reasonsOf } from '../verdict/decide.ts';
import type { Rule } from '../verdict/rule.ts';

export const OUTCOMES = ['passed', 'failed_open', 'failed_closed', 'invalid'] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** The engine label of a request for an engine that is not configured. No engine can have this name. */
export const UNKNOWN_ENGINE = '(unknown)';

/** One engine's series, with their labels bound ahead of any request. */
export interface EngineMetrics {
  answered(outcome: Outcome, seconds: number): void;
  engineTook(seconds: number): void;
  failedOpen(rule: string, reason: FailOpenReason, at: Date): void;
}

export class ProxyMetrics {
  readonly #failOpens: Counter<'engine' | 'rule' | 'reason'>;
  readonly #lastFailOpen: Gauge<'engine'>;
  readonly #requestDuration: Durations;
  readonly #engineDuration: Durations;
  readonly #engines = new Map<string, EngineMetrics>();
  #unknownEngines = 0;

  constructor(registry: Registry) {
    const registers = [registry];
    const requests = new Counter({
      name: 'blackstart_requests_total',
      help: 'Requests answered, by outcome.',
      labelNames: ['engine', 'outcome'],
      registers,
      collect: () => {
        requests.reset();
        requests.inc({ engine: UNKNOWN_ENGINE, outcome: 'invalid' }, this.#unknownEngines);
        for (const { labels, count } of this.#requestDuration.tallies) requests.inc(labels, count);
      },
    });
    this.#failOpens = new Counter({
      name: 'blackstart_fail_open_total',
      help: "Requests that the proxy admitted without the engine's verdict.",
      labelNames: ['engine', 'rule', 'reason'],
      registers,
    });
    this.#lastFailOpen = new Gauge({
      name: 'blackstart_last_fail_open_timestamp_seconds',
      help: 'When this replica last failed open; 0 if it never has.',
      labelNames: ['engine'],
      registers,
    });
    this.#requestDuration = new Durations(
      registry,
      'blackstart_request_duration_seconds',
      "From a request's headers to its answer.",
    );
    this.#engineDuration = new Durations(
      registry,
      'blackstart_engine_duration_seconds',
      'The part of a passed request that was spent waiting for the engine.',
    );
  }

  unknownEngine(): void {
    this.#unknownEngines++;
  }

  /** Creates, at zero, every series that the engine and its rules can produce. Existing values are kept. */
  forEngine(engine: string, rules: readonly Rule[]): EngineMetrics {
    for (const rule of rules) {
      for (const reason of reasonsOf(rule)) this.#failOpens.inc({ engine, rule: rule.name, reason }, 0);
    }
    const metrics = this.#engines.get(engine) ?? this.#create(engine);
    this.#engines.set(engine, metrics);
    return metrics;
  }

  #create(engine: string): EngineMetrics {
    for (const reason of ['cold', 'down', 'error', 'limit'])
      this.#failOpens.inc({ engine, rule: IGNORE_RULE, reason }, 0);
    this.#lastFailOpen.set({ engine }, 0);
    const byOutcome = Object.fromEntries(
      OUTCOMES.map((outcome) => [outcome, this.#requestDuration.series({ engine, outcome })]),
    ) as Record<Outcome, Tally>;
    const waited = this.#engineDuration.series({ engine });
    return {
      answered: (outcome, seconds) => byOutcome[outcome].observe(seconds),
      engineTook: (seconds) => waited.observe(seconds),
      failedOpen: (rule, reason, at) => {
        this.#failOpens.inc({ engine, rule, reason });
        this.#lastFailOpen.set({ engine }, at.getTime() / 1000);
      },
    };
  }
}
