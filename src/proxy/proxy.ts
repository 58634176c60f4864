import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Registry } from 'prom-client';
import type { Config } from '../config/config.ts';
import type { Settings } from '../config/settings.ts';
import { Connections, mostConnections } from '../connections.ts';
import { type Listener, startAdmin } from '../telemetry/admin.ts';
import type { Logger } from '../telemetry/log.ts';
import { Callers } from '../verdict/callers.ts';
import { PathKeys } from '../wire/secret.ts';
import type { Door } from './caller.ts';
import { systemClock } from './clock.ts';
import { Intake } from './intake.ts';
import { type Discover, type FollowAllowances, Lanes } from './lanes.ts';
import { TlsLink } from './link.ts';
import { startListener, type TlsListener } from './listener.ts';
import { ProxyMetrics } from './metrics.ts';
import type { Registrations } from './registrations.ts';
import { failOpens, proxyStatus, registerStateMetrics } from './status.ts';

export interface ProxyOptions {
  log: Logger;
  registry: Registry;
  discover?: Discover;
  followAllowances?: FollowAllowances;
  /** Absent with no cluster, and then every caller is served. */
  followRegistrations?(callers: Callers): Registrations;
  startupHoldMs?: number;
}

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
  readonly #lanes: Lanes;
  readonly #door: Door;
  readonly #listeners: TlsListener[] = [];
  #registrations: Registrations | undefined;
  #settings: Settings;
  #admin: Listener | undefined;
  #started = false;

  constructor(settings: Settings, options: ProxyOptions) {
    this.#settings = settings;
    this.#options = options;
    const most = mostConnections();
    const intake = new Intake(settings.config.limits, Math.floor(most * WAITING_SHARE));
    const callers = new Callers(new PathKeys(settings.serving.key as string));
    this.#door = { connections: new Connections(most), intake, callers, draining: false };
    this.#lanes = new Lanes({
      ...options,
      metrics: new ProxyMetrics(options.registry),
      proxyNamespace: settings.config.namespace,
      clock: systemClock,
      openLink: (url, trust, events) => new TlsLink(url, trust, events),
    });
    registerStateMetrics(options.registry, this.#lanes, intake, () => this.#settings.serving);
  }

  async start(): Promise<{ port: number; adminPort: number }> {
    const { config, serving } = this.#settings;
    this.#lanes.apply(this.#settings);
    this.#registrations = this.#options.followRegistrations?.(this.#door.callers);
    try {
      const { host, port, previousPort } = config.listen;
      for (const each of previousPort === undefined ? [port] : [port, previousPort]) {
        const address = { host, port: each };
        this.#listeners.push(await startListener(address, serving, this.#door, this.#lanes, this.#registrations));
      }
      this.#admin = await startAdmin(config.admin, this.#options.registry, {
        unready: () => this.#unready(),
        status: (secret) => proxyStatus(this.#lanes, this.#unready() === undefined, this, this.#showsNamesFor(secret)),
        failOpens: (secret, run, cursor) =>
          this.#showsNamesFor(secret) ? failOpens(this.#lanes, this.#unready() === undefined, run, cursor) : undefined,
        keyId: () => this.#door.callers.ownKeys.id,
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
  reload(next: Settings): void {
    this.#unready();
    this.#lanes.apply(next);
    const fixed = FIXED_AT_START.filter((key) => !isDeepStrictEqual(next.config[key], this.#settings.config[key]));
    if (fixed.length > 0) this.#options.log.warn({ keys: fixed }, 'these keys take effect at the next restart');
    for (const listener of this.#listeners) listener.useTls(next.serving);
    this.#door.callers.ownKeys = new PathKeys(next.serving.key as string);
    this.#door.intake.limits = next.config.limits;
    this.#settings = next;
    this.reloadError = undefined;
  }

  /** Fails readiness and tells clients to close, waits for the Service to drop this replica, then drains. */
  async stop(): Promise<void> {
    this.#door.draining = true;
    this.#options.log.info('shutting down');
    await sleep(this.#settings.config.shutdownDelay);
    await this.#close();
  }

  async #close(): Promise<void> {
    for (const listener of this.#listeners) listener.stopAccepting();
    await this.#door.connections.drain();
    await Promise.all(this.#listeners.map((listener) => listener.close()));
    await this.#admin?.close();
    this.#lanes.close();
    this.#registrations?.stop();
  }

  #showsNamesFor(secret: string | undefined): boolean {
    return !this.#registrations || this.#door.callers.mayReadNames(secret, performance.now());
  }

  /** Once the first checks have ended, readiness never depends on an engine again, even on one that a reload adds. */
  #unready(): string | undefined {
    if (this.#door.draining) return 'shutting down';
    const cause = this.#started ? undefined : this.#awaited();
    this.#started = cause === undefined;
    return cause;
  }

  #awaited(): string | undefined {
    const starting = [...this.#lanes.byName.values()].find(({ engine }) => engine.standing.starting)?.engine;
    if (starting) return `waiting for the first check of engine "${starting.name}": ${starting.standing.cause}`;
    return this.#registrations?.reading ? 'reading the webhook configurations' : undefined;
  }
}
