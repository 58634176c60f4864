import { isDeepStrictEqual } from 'node:util';
import type { TlsMaterial } from '../certificates/read.ts';
import { type Config, type EngineConfig, withAllowances } from '../config/config.ts';
import type { Settings } from '../config/settings.ts';
import { UserError } from '../errors.ts';
import { rememberingAssess, type SourceStatus } from '../plan/assess.ts';
import type { Allowance } from '../verdict/allowance.ts';
import { RuleSet } from '../verdict/match.ts';
import type { ClusterSources } from './cluster.ts';
import type { Discovery } from './discovery.ts';
import { Engine, type EngineOptions } from './engine.ts';
import { EngineMetrics, type ProxyMetrics, UNKNOWN_ENGINE } from './metrics.ts';
import { Journal, Recorder } from './recorder.ts';

/** An engine with its rules and its records. */
export interface Upstream {
  readonly engine: Engine;
  readonly recorder: Recorder;
  /** Replaced by a reload, also for the requests that are waiting. */
  rules: RuleSet;
  /** Absent for an engine at a fixed URL. */
  discovery?: Discovery;
  /** What it was last located from. */
  located?: string;
}

type UpstreamsOptions = EngineOptions & ClusterSources & { metrics: ProxyMetrics };

/** The engines being served. One that keeps its name across a reload keeps its state, its connections and its records. */
export class Upstreams {
  readonly byName = new Map<string, Upstream>();
  readonly journal = new Journal();
  /** With those that have ended, so that a refusal can name them. */
  allowances: Allowance[] = [];
  readonly #options: UpstreamsOptions;
  readonly #allowanceSource;
  #config: Config | undefined;
  readonly #assess = rememberingAssess();

  constructor(options: UpstreamsOptions) {
    this.#options = options;
    this.#allowanceSource = options.followAllowances?.(() => {
      if (this.#config && !isDeepStrictEqual(this.#allowancesUnder(this.#config), this.allowances))
        this.#useRules(this.#config);
    });
  }

  apply({ config, engines: materials }: Settings): void {
    const { metrics, log, discover } = this.#options;
    const clustered = config.engines.find((engine) => engine.service);
    if (clustered && !discover)
      throw new UserError(`engine "${clustered.name}" is the first to need a cluster. Restart the proxy to add it.`);
    this.#config = config;
    for (const name of this.byName.keys()) if (!Object.hasOwn(materials, name)) this.#remove(name);
    for (const engineConfig of config.engines) {
      const { name } = engineConfig;
      const upstream = this.byName.get(name) ?? {
        engine: new Engine(engineConfig, this.#options),
        recorder: new Recorder(name, new EngineMetrics(metrics, name), log, this.journal),
        rules: new RuleSet([], name),
      };
      upstream.engine.reconfigure(engineConfig);
      this.byName.set(name, upstream);
      this.#locate(engineConfig, materials[name] ?? {}, upstream);
    }
    this.#useRules(config);
  }

  /** Records a request that names no engine. */
  misrouted(cause: string): void {
    this.#options.metrics.requests.inc({ engine: UNKNOWN_ENGINE, outcome: 'invalid' });
    this.#options.log.info({ outcome: 'invalid', engine: UNKNOWN_ENGINE, cause }, 'invalid request');
  }

  sources(): SourceStatus[] {
    const pairs = [...this.byName.values()].flatMap(({ discovery }) => discovery?.pairs ?? []);
    return this.#config ? this.#assess(pairs, this.#config) : [];
  }

  close(): void {
    this.#allowanceSource?.stop();
    for (const name of this.byName.keys()) this.#remove(name);
  }

  #allowancesUnder(config: Config): Allowance[] {
    return (config.allow.enabled && this.#allowanceSource?.under(config)) || [];
  }

  #useRules(config: Config): void {
    this.allowances = this.#allowancesUnder(config);
    const { rules } = withAllowances(config, this.allowances, Date.now());
    for (const [name, upstream] of this.byName) {
      upstream.rules = new RuleSet(rules, name);
      upstream.recorder.metrics.useRules(upstream.rules.rules);
    }
  }

  #locate(config: EngineConfig, material: TlsMaterial, upstream: Upstream): void {
    const { engine } = upstream;
    const key = JSON.stringify([config, material]);
    if (upstream.located === key) return;
    upstream.discovery?.stop();
    if (config.url)
      engine.setTarget({ urls: [config.url], trust: { ...material, servername: config.serverName }, webhooks: [] });
    upstream.discovery = config.url ? undefined : this.#options.discover?.(config, material, engine);
    upstream.located = key;
  }

  #remove(name: string): void {
    this.byName.get(name)?.discovery?.stop();
    this.byName.get(name)?.engine.close();
    this.byName.get(name)?.recorder.metrics.remove();
    this.byName.delete(name);
  }
}
