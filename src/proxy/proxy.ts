import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { Registry } from 'prom-client';
import type { Config } from '../config/config.ts';
import type { Settings } from '../config/settings.ts';
import { Connections, mostConnections } from '../connections.ts';
import { TlsTransport } from '../engines/transport.ts';
import { type Listener, startAdmin } from '../telemetry/admin.ts';
import { Callers } from '../verdict/callers.ts';
import { PathKeys } from '../wire/secret.ts';
import { systemClock } from './clock.ts';
import type { ClusterSources } from './cluster.ts';
import type { ListenerState } from './exchange.ts';
import { startListener, type TlsListener } from './listener.ts';
import { MemoryBudget } from './memory.ts';
import { type ProxyMetrics, proxyMetrics } from './metrics.ts';
import type { Registrations } from './registrations.ts';
import { failOpens, proxyStatus, registerStateMetrics } from './status.ts';
import { Upstreams } from './upstreams.ts';

export type ProxyOptions = ClusterSources & { log: Logger; registry: Registry; startupHoldMs?: number };

/** The share of connections that may wait for a verdict, so that some can always make way for a new one. */
const WAITING_SHARE = 3 / 4;
const FIXED_AT_START = ['listen', 'admin', 'kubernetes'] as const satisfies (keyof Config)[];

/** A running proxy: its listeners, its engines, and its life from start to drain. */
export class AdmissionProxy {
  /** Why the files on disk are not the ones in force. */
  reloadError: string | undefined;
  /** Of the text of the config that is in force. */
  configDigest: string | undefined;
  readonly #options: ProxyOptions;
  readonly #upstreams: Upstreams;
  readonly #metrics: ProxyMetrics;
  readonly #shared: ListenerState;
  readonly #listeners: TlsListener[] = [];
  #registrations: Registrations | undefined;
  #settings: Settings;
  #admin: Listener | undefined;
  #started = false;

  constructor(settings: Settings, options: ProxyOptions) {
    this.#settings = settings;
    this.#options = options;
    const most = mostConnections();
    const budget = new MemoryBudget(settings.config.limits, Math.floor(most * WAITING_SHARE));
    const callers = new Callers(new PathKeys(settings.serving.key as string));
    this.#shared = { connections: new Connections(most), budget, callers, draining: false };
    this.#metrics = proxyMetrics(options.registry);
    this.#upstreams = new Upstreams({
      ...options,
      metrics: this.#metrics,
      proxyNamespace: settings.config.namespace,
      clock: systemClock,
      openTransport: (url, trust, events) => new TlsTransport(url, trust, events),
    });
    registerStateMetrics(options.registry, this.#upstreams, budget, () => this.#settings.serving);
  }

  async start(): Promise<{ port: number; adminPort: number }> {
    const { config, serving } = this.#settings;
    this.#upstreams.apply(this.#settings);
    this.#registrations = this.#options.followRegistrations?.(this.#shared.callers);
    try {
      const { host, port, previousPort } = config.listen;
      for (const each of previousPort === undefined ? [port] : [port, previousPort]) {
        const address = { host, port: each };
        this.#listeners.push(await startListener(address, serving, this.#shared, this.#upstreams, this.#registrations));
      }
      const ready = (): boolean => this.#unready() === undefined;
      const counter = this.#metrics.failOpens;
      this.#admin = await startAdmin(config.admin, this.#options.registry, {
        unready: () => this.#unready(),
        status: (secret) => proxyStatus(this.#upstreams, ready(), this, this.#showsNamesFor(secret)),
        scraped: (scrape) => counter.noteScrape(scrape),
        failOpens: (secret, run, cursor) =>
          this.#showsNamesFor(secret) ? failOpens(this.#upstreams, counter, ready(), run, cursor) : undefined,
        keyId: () => this.#shared.callers.ownKeys.id,
      });
    } catch (error) {
      await this.#close();
      throw error;
    }
    const ports = { port: (this.#listeners[0] as Listener).port, adminPort: this.#admin.port };
    this.#options.log.info(ports, 'listening');
    return ports;
  }

  /** Throws, and changes nothing, if the settings cannot be applied to a running proxy. */
  reload(next: Settings, digest?: string): void {
    this.#unready();
    this.#upstreams.apply(next);
    const fixed = FIXED_AT_START.filter((key) => !isDeepStrictEqual(next.config[key], this.#settings.config[key]));
    if (fixed.length > 0) this.#options.log.warn({ keys: fixed }, 'these keys take effect at the next restart');
    for (const listener of this.#listeners) listener.useTls(next.serving);
    this.#shared.callers.ownKeys = new PathKeys(next.serving.key as string);
    this.#shared.budget.limits = next.config.limits;
    this.#settings = next;
    this.configDigest = digest;
    this.reloadError = undefined;
  }

  /** Fails readiness and tells clients to close, waits for the Service to drop this replica, then drains. */
  async stop(): Promise<void> {
    this.#shared.draining = true;
    this.#options.log.info('shutting down');
    await sleep(this.#settings.config.shutdownDelay);
    await this.#close();
  }

  async #close(): Promise<void> {
    for (const listener of this.#listeners) listener.stopAccepting();
    await this.#shared.connections.drain();
    await Promise.all(this.#listeners.map((listener) => listener.close()));
    await this.#admin?.close();
    this.#upstreams.close();
    this.#registrations?.stop();
  }

  #showsNamesFor(secret: string | undefined): boolean {
    return !this.#registrations || this.#shared.callers.mayReadNames(secret, performance.now());
  }

  /** Once the first checks have ended, readiness never depends on an engine again, even on one that a reload adds. */
  #unready(): string | undefined {
    if (this.#shared.draining) return 'shutting down';
    const cause = this.#started ? undefined : this.#awaited();
    this.#started = cause === undefined;
    return cause;
  }

  #awaited(): string | undefined {
    const starting = [...this.#upstreams.byName.values()].find(({ engine }) => engine.standing.starting)?.engine;
    if (starting) return `waiting for the first check of engine "${starting.name}": ${starting.standing.cause}`;
    return this.#registrations?.reading ? 'reading the webhook configurations' : undefined;
  }
}
