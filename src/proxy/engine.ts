import { isDeepStrictEqual } from 'node:util';
import type { EngineConfig } from '../config/config.ts';
import type { Logger } from '../telemetry/log.ts';
import type { EngineStateName } from '../wire/reach.ts';
import { Endpoint, type Trust } from './endpoint.ts';
import { TICK_MS } from './health.ts';
import { Prober } from './probe.ts';

/** Where an engine can be reached. */
export interface Target {
  urls: readonly string[];
  trust: Trust;
  /** The paths of its validating webhooks, where they are known. */
  paths: readonly string[];
}

export interface EngineOptions {
  log: Logger;
  proxyNamespace: string;
  /** How long a replica that cannot tell whether the engine is there stays unready. */
  startupHoldMs?: number;
}

const STARTUP_HOLD_MS = 30_000;

/** An engine's endpoints, and the state that they add up to. */
export class Engine {
  readonly name: string;
  state: EngineStateName = 'cold';
  since = new Date();
  cause: string | undefined = 'it has not been checked yet';
  /** Until the first check ends, the replica is unready and requests wait. */
  starting = true;
  endpoints: Endpoint[] = [];
  trust: Trust = {};
  readonly #log: Logger;
  readonly #prober: Prober;
  readonly #ticker: NodeJS.Timeout;
  readonly #holdUntil: number;
  readonly #waiting = new Set<() => void>();
  #sinceMonotonic = performance.now();
  #closed = false;
  /** Why the endpoints have never been listed. */
  #unlisted: string | undefined = 'its endpoints have not been listed yet';

  constructor(config: EngineConfig, options: EngineOptions) {
    this.name = config.name;
    this.#log = options.log;
    this.#prober = new Prober(config, options.proxyNamespace);
    this.#holdUntil = performance.now() + (options.startupHoldMs ?? STARTUP_HOLD_MS);
    this.#ticker = setInterval(() => {
      for (const endpoint of this.endpoints) endpoint.health.tick();
      if (this.starting) this.#assess();
    }, TICK_MS).unref();
  }

  get inStateForMs(): number {
    return performance.now() - this.#sinceMonotonic;
  }

  get canaryMissed(): boolean {
    return this.endpoints.some((endpoint) => endpoint.health.canaryMissed);
  }

  reconfigure(config: EngineConfig): void {
    this.#prober.engine = config;
  }

  /** Endpoints that stay keep their connections and their health. */
  setTarget({ urls, trust, paths }: Target): void {
    const before = this.endpoints;
    const kept = new Map(
      isDeepStrictEqual(trust, this.trust) ? before.map((endpoint) => [endpoint.url, endpoint]) : [],
    );
    this.trust = trust;
    this.#unlisted = undefined;
    this.#prober.paths = paths;
    this.endpoints = urls.map((url) => kept.get(url) ?? new Endpoint(url, trust, this.#prober, () => this.#assess()));
    for (const endpoint of this.endpoints) if (!before.includes(endpoint)) void endpoint.health.probe();
    this.#assess();
    for (const endpoint of before) if (!this.endpoints.includes(endpoint)) endpoint.close();
  }

  /** The last known target outlives this. */
  cannotList(cause: string): void {
    if (this.#unlisted === undefined) return;
    this.#unlisted = cause;
    this.#assess();
  }

  /** The healthy endpoint with the shortest expected wait. */
  pick(except?: readonly Endpoint[]): Endpoint | undefined {
    let best: Endpoint | undefined;
    for (const endpoint of this.endpoints) {
      if (endpoint.health.state !== 'healthy' || except?.includes(endpoint)) continue;
      if (!best || endpoint.cost < best.cost) best = endpoint;
    }
    return best;
  }

  /** Whether a probe is out whose result a request with nowhere to go should wait for. */
  get checking(): boolean {
    return this.starting || this.endpoints.some(({ health }) => health.suspect || health.state === 'unchecked');
  }

  /** Calls back once, at the next result of any check. Returns a function that cancels this. */
  afterCheck(callback: () => void): () => void {
    this.#waiting.add(callback);
    return () => this.#waiting.delete(callback);
  }

  close(): void {
    clearInterval(this.#ticker);
    const { endpoints } = this;
    this.endpoints = [];
    // Requests that still wait on this engine must not take its removal for an outage.
    this.starting = true;
    this.#closed = true;
    for (const endpoint of endpoints) endpoint.close();
  }

  #assess(): void {
    if (this.#closed) return;
    const states = this.endpoints.map(({ health }) => health.state);
    if (states.includes('healthy')) this.#settle('healthy', undefined);
    else if (!states.includes('unchecked')) this.#noneHealthy();
    const waiting = [...this.#waiting];
    this.#waiting.clear();
    for (const callback of waiting) callback();
  }

  #noneHealthy(): void {
    const cause = this.#unlisted ?? this.#endpointCause();
    // In a cluster, ready endpoints that cannot be reached say more about this node than about the engine.
    const cutOff =
      this.#prober.engine.service !== undefined &&
      this.endpoints.length > 0 &&
      this.endpoints.every(({ health }) => health.fault?.kind === 'connect' || health.fault?.kind === 'timeout');
    if (this.starting && (this.#unlisted !== undefined || cutOff) && performance.now() < this.#holdUntil) {
      if (cause !== this.cause)
        this.#log.info({ engine: this.name, cause }, 'waiting for the first check of the engine');
      this.cause = cause;
    } else {
      this.#settle(this.state === 'cold' ? 'cold' : 'down', cause);
    }
  }

  #endpointCause(): string {
    if (this.endpoints.some(({ health }) => health.state === 'warming')) return 'it does not deny the canary yet';
    return this.endpoints[0]?.health.fault?.cause ?? 'its Service has no ready endpoints';
  }

  #settle(state: EngineStateName, cause: string | undefined): void {
    if (state !== this.state || this.starting) {
      this.#log[state === 'healthy' ? 'info' : 'warn']({ engine: this.name, state, cause }, `engine is ${state}`);
    }
    if (state !== this.state) {
      this.since = new Date();
      this.#sinceMonotonic = performance.now();
    }
    this.state = state;
    this.cause = cause;
    this.starting = false;
  }
}
