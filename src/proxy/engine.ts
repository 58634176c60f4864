import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { EngineConfig } from '../config/config.ts';
import { type KnownWebhook, Prober } from '../engines/prober.ts';
import type { Transport, TransportEvents, Trust } from '../engines/transport.ts';
import type { Thresholds } from '../verdict/health.ts';
import { type EngineView, firstStanding, STARTUP_HOLD_MS, type Standing, standing } from '../verdict/standing.ts';
import { DEFAULT_TIMEOUT_MS } from '../wire/route.ts';
import type { Clock } from './clock.ts';
import { Endpoint, type Owner } from './endpoint.ts';

/** Where an engine can be reached. */
export interface Target {
  urls: readonly string[];
  trust: Trust;
  webhooks: readonly KnownWebhook[];
}

export interface EngineOptions {
  log: Logger;
  proxyNamespace: string;
  clock: Clock;
  openTransport(url: string, trust: Trust, events: TransportEvents): Transport;
  startupHoldMs?: number;
}

function thresholdsOf({ downAfter, canary }: EngineConfig, webhooks: readonly KnownWebhook[]): Thresholds {
  const longestTimeout = Math.max(0, ...webhooks.map(({ timeoutMs }) => timeoutMs));
  return { downAfterMs: downAfter ?? (longestTimeout || DEFAULT_TIMEOUT_MS), canaryWaitMs: canary?.maxWait };
}

/** Keeps an engine's endpoints, and the standing that they add up to. */
export class Engine implements EngineView<Endpoint>, Owner {
  readonly name: string;
  readonly clock: Clock;
  readonly prober: Prober;
  standing: Standing;
  /** `standing.since` by the wall clock. */
  since = new Date();
  endpoints: Endpoint[] = [];
  thresholds: Thresholds;
  trust: Trust = {};
  removed = false;
  /** Called at each change, for requests that have nowhere to go. */
  readonly waiting = new Set<() => void>();
  readonly #options: EngineOptions;
  readonly #holdUntil: number;
  readonly #stopTicking: () => void;
  #config: EngineConfig;
  #unlisted: string | undefined = 'its endpoints have not been listed yet';
  #rejectedPath: string | undefined;

  constructor(config: EngineConfig, options: EngineOptions) {
    this.name = config.name;
    this.clock = options.clock;
    this.#config = config;
    this.#options = options;
    this.prober = new Prober(config, options.proxyNamespace, (path, cause) => this.#warnOfPath(path, cause));
    this.thresholds = thresholdsOf(config, []);
    this.standing = firstStanding(this.clock.now());
    this.#holdUntil = this.clock.now() + (options.startupHoldMs ?? STARTUP_HOLD_MS);
    this.#stopTicking = this.clock.onTick(() => this.#tick());
  }

  get hasCanary(): boolean {
    return this.#config.canary !== undefined;
  }

  get canaryMissed(): boolean {
    return this.endpoints.some((endpoint) => endpoint.health.canaryMissed);
  }

  /** Whether this replica gets no connection to the engine at all, which may be the fault of its own network. */
  get cutOff(): boolean {
    const unopened = ({ health }: Endpoint): boolean =>
      health.state === 'failed' && (health.fault?.kind === 'absent' || health.fault?.kind === 'unopened');
    return this.endpoints.every(unopened);
  }

  reconfigure(config: EngineConfig): void {
    this.#config = config;
    this.prober.reconfigure(config);
    this.thresholds = thresholdsOf(config, this.prober.webhooks);
  }

  /** Endpoints that stay keep their connections and their health. */
  setTarget({ urls, trust, webhooks }: Target): void {
    const before = this.endpoints;
    const kept = new Map(isDeepStrictEqual(trust, this.trust) ? before.map((each) => [each.url, each]) : []);
    this.trust = trust;
    this.#unlisted = undefined;
    this.prober.webhooks = webhooks;
    this.thresholds = thresholdsOf(this.#config, webhooks);
    this.endpoints = urls.map(
      (url) => kept.get(url) ?? new Endpoint(url, this, (events) => this.#options.openTransport(url, trust, events)),
    );
    for (const endpoint of this.endpoints) if (!before.includes(endpoint)) endpoint.tick();
    this.assess();
    for (const endpoint of before) if (!this.endpoints.includes(endpoint)) endpoint.close();
  }

  /** The last known target outlives this. */
  cannotList(cause: string): void {
    if (this.#unlisted === undefined) return;
    this.#unlisted = cause;
    this.assess();
  }

  close(): void {
    this.removed = true;
    this.#stopTicking();
    for (const endpoint of this.endpoints.splice(0)) endpoint.close();
    for (const wake of this.waiting) wake();
  }

  assess(): void {
    if (this.removed) return;
    const was = this.standing;
    const seen = {
      endpoints: this.endpoints.map(({ health }) => health),
      unlisted: this.#unlisted,
      clustered: this.#config.service !== undefined,
      holdUntil: this.#holdUntil,
    };
    this.standing = standing(was, seen, this.clock.now());
    const { state, cause, starting } = this.standing;
    const { log } = this.#options;
    if (state !== was.state) this.since = new Date();
    if (state !== was.state || starting !== was.starting)
      log[state === 'healthy' ? 'info' : 'warn']({ engine: this.name, state, cause }, `engine is ${state}`);
    else if (starting && cause !== was.cause)
      log.info({ engine: this.name, cause }, 'waiting for the first check of the engine');
    for (const wake of this.waiting) wake();
  }

  #tick(): void {
    for (const endpoint of this.endpoints) endpoint.tick();
    if (this.standing.starting) this.assess();
  }

  #warnOfPath(probePath: string, cause: string): void {
    if (probePath === this.#rejectedPath) return;
    this.#rejectedPath = probePath;
    this.#options.log.warn(
      { engine: this.name, probePath, cause },
      'the engine does not serve its probePath. Correct it.',
    );
  }
}
