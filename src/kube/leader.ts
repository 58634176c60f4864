import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { messageOf } from '../errors.ts';
import { microTime, resourcePath } from '../objects/kinds.ts';
import type { Raw } from '../objects/schema.ts';
import type { KubeApi } from './api.ts';
import { hasStatus } from './errors.ts';

type Lease = Raw<'leases'>;

export interface Timing {
  /** How long another candidate must see the Lease unchanged before it takes over. */
  leaseMs: number;
  /** How long a renewal entitles its sender to lead. The rest of `leaseMs` lets writes that are on their way end. */
  standDownMs: number;
  retryMs: number;
}

/** Those of Kubernetes' own controllers. */
const TIMING: Timing = { leaseMs: 15_000, standDownMs: 10_000, retryMs: 2000 };
/** After a night at zero nodes there is no need to watch a Lease expire. This is far more than any sane clock skew. */
const ABANDONED_MS = 60_000;

export interface Candidate {
  namespace: string;
  name: string;
  identity: string;
  log: Logger;
  changed(leading: boolean): void;
}

/**
 * Leader election over a Lease. A leader counts its time from before it sent a renewal, and the others count theirs from
 * after they read it. So however late an answer comes, the leader's time ends first.
 */
export class Election {
  readonly #api: KubeApi;
  readonly #candidate: Candidate;
  readonly #timing: Timing;
  readonly #leases: string;
  readonly #stopped = new AbortController();
  readonly #running: Promise<void>;
  /** As the last renewal left it. */
  #held: Lease | undefined;
  #seen: { version: string; at: number; holder?: string } = { version: '', at: 0 };
  #leadsUntil = 0;
  #announced = false;
  #standDown: NodeJS.Timeout | undefined;

  constructor(api: KubeApi, candidate: Candidate, timing = TIMING) {
    this.#api = api;
    this.#candidate = candidate;
    this.#timing = timing;
    this.#leases = resourcePath('leases', candidate.namespace);
    this.#running = this.#run();
  }

  /** Read from the clock, because a process that was frozen may run other code before its overdue timers. */
  get leading(): boolean {
    return performance.now() < this.#leadsUntil;
  }

  /** For how long a candidate that does not lead has seen no change of the Lease. */
  get leaderSilentMs(): number {
    return this.#seen.at === 0 ? 0 : performance.now() - this.#seen.at;
  }

  /** Whether it has found out who leads. */
  get decided(): boolean {
    return this.leading || this.#seen.holder !== undefined;
  }

  /** Gives the Lease up, so that the next leader need not wait for it to expire. */
  async stop(): Promise<void> {
    this.#stopped.abort();
    await this.#running;
    const { leading } = this;
    this.#leadUntil(0);
    if (leading) await this.#release().catch(() => undefined);
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopped;
    const { retryMs } = this.#timing;
    while (!signal.aborted) {
      const startedAt = performance.now();
      try {
        this.#leadUntil(await this.#claim());
      } catch (error) {
        if (!hasStatus(error, 409))
          this.#candidate.log.warn({ cause: messageOf(error) }, 'cannot take part in leader election');
      }
      // A slow renewal has already used up some of the time that it bought.
      const restMs = this.leading ? Math.max(startedAt + retryMs - performance.now(), 0) : retryMs / 4;
      await sleep(restMs, undefined, { signal }).catch(() => undefined);
    }
  }

  /** Resolves with the time until which this candidate may lead, which is 0 if another holds the Lease. */
  async #claim(): Promise<number> {
    const { identity } = this.#candidate;
    const renewedUntil = await this.#renew();
    if (renewedUntil) return renewedUntil;
    const lease = await this.#read();
    const version = lease?.metadata.resourceVersion ?? '';
    const holder = lease?.spec?.holderIdentity || undefined;
    if (version !== this.#seen.version) this.#seen = { version, at: performance.now(), holder };
    const expired =
      performance.now() - this.#seen.at > this.#timing.leaseMs ||
      Date.now() - Date.parse(lease?.spec?.renewTime ?? '') > ABANDONED_MS;
    if (holder && holder !== identity && !expired) return 0;
    if (this.#stopped.signal.aborted) return this.#leadsUntil;
    return this.#take(lease);
  }

  /** A leader writes on its own last version without reading first. If that is out of date, the write is refused. */
  async #renew(): Promise<number | undefined> {
    const held = this.leading && this.#held;
    this.#held = undefined;
    try {
      return held ? await this.#take(held) : undefined;
    } catch (error) {
      if (hasStatus(error, 404, 409)) return undefined;
      throw error;
    }
  }

  async #take(lease: Lease | undefined): Promise<number> {
    const sentAt = performance.now();
    this.#held = await this.#write(lease, this.#candidate.identity);
    return sentAt + this.#timing.standDownMs;
  }

  async #release(): Promise<void> {
    const lease = await this.#read();
    if (lease?.spec?.holderIdentity === this.#candidate.identity) await this.#write(lease, '');
  }

  #read(): Promise<Lease | undefined> {
    return this.#api.get<Lease>(`${this.#leases}/${this.#candidate.name}`, { timeoutMs: this.#timing.retryMs });
  }

  #write(lease: Lease | undefined, holderIdentity: string): Promise<Lease> {
    const { leaseMs, standDownMs } = this.#timing;
    const renewTime = microTime(Date.now());
    const spec = { ...lease?.spec, holderIdentity, leaseDurationSeconds: leaseMs / 1000, renewTime };
    const next = { metadata: { name: this.#candidate.name }, ...lease, spec };
    // Half of the time, so that one lost renewal leaves room for another.
    return this.#api.save<Lease>(this.#leases, next, { timeoutMs: standDownMs / 2 });
  }

  #leadUntil(time: number): void {
    clearTimeout(this.#standDown);
    this.#leadsUntil = time;
    const { leading } = this;
    if (leading) this.#standDown = setTimeout(() => this.#leadUntil(0), time - performance.now());
    if (leading === this.#announced) return;
    this.#announced = leading;
    this.#candidate.log.info(leading ? 'leading' : 'no longer leading');
    this.#candidate.changed(leading);
  }
}
