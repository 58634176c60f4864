import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import { type FailOpenReason, IGNORE_RULE, reasonsOf } from '../rules/decide.ts';
import type { Rule } from '../rules/rule.ts';

export const OUTCOMES = ['passed', 'failed_open', 'failed_closed', 'invalid'] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** The engine label of a request for an engine that is not configured. No engine can have this name. */
export const UNKNOWN_ENGINE = '(unknown)';

const BUCKETS = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];

/** One engine's series, with their labels bound ahead of any request. */
export interface EngineMetrics {
  answered(outcome: Outcome, seconds: number): void;
  engineTook(seconds: number): void;
  failedOpen(rule: string, reason: FailOpenReason, at: Date): void;
}

export class ProxyMetrics {
  readonly #requests: Counter<'engine' | 'outcome'>;
  readonly #failOpens: Counter<'engine' | 'rule' | 'reason'>;
  readonly #lastFailOpen: Gauge<'engine'>;
  readonly #requestDuration: Histogram<'engine' | 'outcome'>;
  readonly #engineDuration: Histogram<'engine'>;
  readonly #known = new Set<string>();

  constructor(registry: Registry) {
    const registers = [registry];
    this.#requests = new Counter({
      name: 'blackstart_requests_total',
      help: 'Requests answered, by outcome.',
      labelNames: ['engine', 'outcome'],
      registers,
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
    this.#requestDuration = new Histogram({
      name: 'blackstart_request_duration_seconds',
      help: "From a request's headers to its answer.",
      labelNames: ['engine', 'outcome'],
      buckets: BUCKETS,
      registers,
    });
    this.#engineDuration = new Histogram({
      name: 'blackstart_engine_duration_seconds',
      help: 'The part of a passed request that was spent waiting for the engine.',
      labelNames: ['engine'],
      buckets: BUCKETS,
      registers,
    });
    this.#requests.inc({ engine: UNKNOWN_ENGINE, outcome: 'invalid' }, 0);
  }

  unknownEngine(): void {
    this.#requests.inc({ engine: UNKNOWN_ENGINE, outcome: 'invalid' });
  }

  /** Creates, at zero, every series that the engine and its rules can produce. Existing values are kept. */
  forEngine(engine: string, rules: readonly Rule[]): EngineMetrics {
    if (!this.#known.has(engine)) this.#create(engine);
    for (const rule of rules) {
      for (const reason of reasonsOf(rule)) this.#failOpens.inc({ engine, rule: rule.name, reason }, 0);
    }
    const byOutcome = new Map(OUTCOMES.map((outcome) => [outcome, { engine, outcome }]));
    const byEngine = { engine };
    return {
      answered: (outcome, seconds) => {
        const labels = byOutcome.get(outcome) as { engine: string; outcome: Outcome };
        this.#requests.inc(labels);
        this.#requestDuration.observe(labels, seconds);
      },
      engineTook: (seconds) => this.#engineDuration.observe(byEngine, seconds),
      failedOpen: (rule, reason, at) => {
        this.#failOpens.inc({ engine, rule, reason });
        this.#lastFailOpen.set(byEngine, at.getTime() / 1000);
      },
    };
  }

  #create(engine: string): void {
    this.#known.add(engine);
    for (const outcome of OUTCOMES) {
      this.#requests.inc({ engine, outcome }, 0);
      this.#requestDuration.zero({ engine, outcome });
    }
    for (const reason of ['cold', 'down', 'error', 'limit'])
      this.#failOpens.inc({ engine, rule: IGNORE_RULE, reason }, 0);
    this.#engineDuration.zero({ engine });
    this.#lastFailOpen.set({ engine }, 0);
  }
}
