import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Registry } from 'prom-client';
import type { Config } from '../config/config.ts';
import type { Settings } from '../config/settings.ts';
import { Connections, mostConnections } from '../connections.ts';
import { type Listener, startAdmin } from '../telemetry/admin.ts';
import type { Logger } from '../telemetry/log.ts';
import type { Door } from './caller.ts';
import { systemClock } from './clock.ts';
import { Intake } from './intake.ts';
import { type Discover, type FollowAllowances, Lanes } from './lanes.ts';
import { TlsLink } from './link.ts';
import { startListener, type TlsListener } from './listener.ts';
import { ProxyMetrics } from './metrics.ts';
import { failOpens, proxyStatus, registerStateMetrics } from './status.ts';

export interface ProxyOptions {
  log: Logger;
  registry: Registry;
  discover?: Discover;
  followAllowances?: FollowAllowances;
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
  #settings: Settings;
  #admin: Listener | undefined;
  #started = false;

  constructor(settings: Settings, options: ProxyOptions) {
    this.#settings = settings;
    this.#options = options;
    const most = mostConnections();
    const intake = new Intake(settings.config.limits, Math.floor(most * WAITING_SHARE));
    this.#door = { connections: new Connections(most), intake, draining: false };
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
    try {
      const { host, port, previousPort } = config.listen;
      for (const each of previousPort === undefined ? [port] : [port, previousPort]) {
        this.#listeners.push(await startListener({ host, port: each }, serving, this.#door, this.#lanes));
      }
      this.#admin = await startAdmin(config.admin, this.#options.registry, {
        unready: () => this.#unready(),
        status: () => proxyStatus(this.#lanes, this.#unready() === undefined, this),
        failOpens: (run, cursor) => failOpens(this.#lanes, this.#unready() === undefined, run, cursor),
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
  }

  /** Once the first checks have ended, readiness never depends on an engine again, even on one that a reload adds. */
  #unready(): string | undefined {
    if (this.#door.draining) return 'shutting down';
    const waiting = this.#started
      ? undefined
      : [...this.#lanes.byName.values()].find(({ engine }) => engine.standing.starting);
    this.#started = !waiting;
    return (
      waiting && `waiting for the first check of engine "${waiting.engine.name}": ${waiting.engine.standing.cause}`
    );
  }
}
