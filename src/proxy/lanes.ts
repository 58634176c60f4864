import type { Config, EngineConfig } from '../config/config.ts';
import type { Settings, TlsMaterial } from '../config/settings.ts';
import { UserError } from '../errors.ts';
import { rememberingAssess, type SourceStatus } from '../mirror/assess.ts';
import { RuleSet } from '../verdict/match.ts';
import type { Discovery } from './discovery.ts';
import { Engine, type EngineOptions } from './engine.ts';
import { EngineMetrics, type ProxyMetrics, UNKNOWN_ENGINE } from './metrics.ts';
import { Recorder } from './recorder.ts';

/** An engine with its rules and its records. */
export interface Lane {
  readonly engine: Engine;
  readonly recorder: Recorder;
  /** Replaced by a reload, also for the requests that are waiting. */
  rules: RuleSet;
  /** Absent for an engine at a fixed URL. */
  discovery?: Discovery;
}

export type Discover = (config: EngineConfig, material: TlsMaterial, engine: Engine) => Discovery;

export interface LanesOptions extends EngineOptions {
  metrics: ProxyMetrics;
  /** Absent when the process started with no cluster to read. */
  discover?: Discover;
}

/** The engines being served. One that keeps its name across a reload keeps its state, its connections and its records. */
export class Lanes {
  readonly byName = new Map<string, Lane>();
  readonly #options: LanesOptions;
  /** What each engine was last located from. */
  readonly #located = new Map<string, string>();
  #config: Config | undefined;
  readonly #assess = rememberingAssess();

  constructor(options: LanesOptions) {
    this.#options = options;
  }

  apply({ config, engines: materials }: Settings): void {
    const { metrics, log, discover } = this.#options;
    const clustered = config.engines.find((engine) => engine.service);
    if (clustered && !discover) {
      throw new UserError(`engine "${clustered.name}" is the first to need a cluster. Restart the proxy to add it.`);
    }
    this.#config = config;
    for (const name of this.byName.keys()) if (!Object.hasOwn(materials, name)) this.#remove(name);
    for (const engineConfig of config.engines) {
      const { name } = engineConfig;
      const rules = new RuleSet(config.rules, name);
      const lane = this.byName.get(name) ?? {
        engine: new Engine(engineConfig, this.#options),
        recorder: new Recorder(name, new EngineMetrics(metrics, name), log),
        rules,
      };
      lane.rules = rules;
      lane.recorder.metrics.useRules(rules.rules);
      lane.engine.reconfigure(engineConfig);
      this.byName.set(name, lane);
      this.#locate(engineConfig, materials[name] ?? {}, lane);
    }
  }

  /** Records a request that names no engine. */
  misrouted(cause: string): void {
    this.#options.metrics.unknownEngine();
    this.#options.log.info({ outcome: 'invalid', engine: UNKNOWN_ENGINE, cause }, 'invalid request');
  }

  sources(): SourceStatus[] {
    const pairs = [...this.byName.values()].flatMap(({ discovery }) => discovery?.pairs ?? []);
    return this.#config ? this.#assess(pairs, this.#config) : [];
  }

  close(): void {
    for (const name of this.byName.keys()) this.#remove(name);
  }

  #locate(config: EngineConfig, material: TlsMaterial, lane: Lane): void {
    const { engine } = lane;
    const key = JSON.stringify([config, material]);
    if (this.#located.get(config.name) === key) return;
    lane.discovery?.stop();
    if (config.url)
      engine.setTarget({ urls: [config.url], trust: { ...material, servername: config.serverName }, webhooks: [] });
    lane.discovery = config.url ? undefined : this.#options.discover?.(config, material, engine);
    this.#located.set(config.name, key);
  }

  #remove(name: string): void {
    this.#located.delete(name);
    this.byName.get(name)?.discovery?.stop();
    this.byName.get(name)?.engine.close();
    this.byName.get(name)?.recorder.metrics.remove();
    this.byName.delete(name);
  }
}
