import type { EngineConfig } from '../config/config.ts';
import type { Settings, TlsMaterial } from '../config/settings.ts';
import { UserError } from '../errors.ts';
import type { SourceStatus } from '../mirror/assess.ts';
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
  readonly #locators = new Map<string, { key: string; discovery?: Discovery }>();

  constructor(options: LanesOptions) {
    this.#options = options;
  }

  apply({ config, engines: materials }: Settings): void {
    const { metrics, log, discover } = this.#options;
    const clustered = config.engines.find((engine) => engine.service);
    if (clustered && !discover) {
      throw new UserError(`engine "${clustered.name}" is the first to need a cluster. Restart the proxy to add it.`);
    }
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
      this.#locate(engineConfig, materials[name] ?? {}, lane.engine);
    }
  }

  /** Records a request that names no engine. */
  misrouted(cause: string): void {
    this.#options.metrics.unknownEngine();
    this.#options.log.info({ outcome: 'invalid', engine: UNKNOWN_ENGINE, cause }, 'invalid request');
  }

  sources(): SourceStatus[] {
    return [...this.#locators.values()].flatMap(({ discovery }) => discovery?.sources() ?? []);
  }

  close(): void {
    for (const name of this.byName.keys()) this.#remove(name);
  }

  #locate(config: EngineConfig, material: TlsMaterial, engine: Engine): void {
    const key = JSON.stringify([config, material]);
    const current = this.#locators.get(config.name);
    if (current?.key === key) return;
    current?.discovery?.stop();
    if (config.url)
      engine.setTarget({ urls: [config.url], trust: { ...material, servername: config.serverName }, webhooks: [] });
    const discovery = config.url ? undefined : this.#options.discover?.(config, material, engine);
    this.#locators.set(config.name, { key, discovery });
  }

  #remove(name: string): void {
    this.#locators.get(name)?.discovery?.stop();
    this.#locators.delete(name);
    this.byName.get(name)?.engine.close();
    this.byName.get(name)?.recorder.metrics.remove();
    this.byName.delete(name);
  }
}
