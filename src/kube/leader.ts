import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { messageOf } from '../errors.ts';
import { hasStatus, type KubeApi } from './api.ts';
import { apiPath, type KubeObject } from './objects.ts';

interface Lease extends KubeObject {
  spec?: { holderIdentity?: string; leaseDurationSeconds?: number; renewTime?: string };
}

const LEASE_MS = 15_000;
/** A leader that cannot renew stands down well before anyone else may take over. */
const STAND_DOWN_MS = 10_000;
const RETRY_MS = 2000;
/** After a night at zero nodes there is no need to watch a Lease expire. This is far more than any sane clock skew. */
const ABANDONED_MS = 60_000;

export interface Candidate {
  namespace: string;
  name: string;
  identity: string;
  log: Logger;
  changed(leading: boolean): void;
}

/** Leader election over a Lease. Expiry is judged by how long this process has seen the Lease unchanged. */
export class Election {
  leading = false;
  readonly #api: KubeApi;
  readonly #candidate: Candidate;
  readonly #leases: string;
  readonly #stopped = new AbortController();
  readonly #running: Promise<void>;
  #seen = { version: '', at: 0 };
  #standDown: NodeJS.Timeout | undefined;

  constructor(api: KubeApi, candidate: Candidate) {
    this.#api = api;
    this.#candidate = candidate;
    this.#leases = apiPath('coordination.k8s.io/v1', 'leases', candidate.namespace);
    this.#running = this.#run();
  }

  /** Gives the Lease up, so that the next leader need not wait for it to expire. */
  async stop(): Promise<void> {
    this.#stopped.abort();
    await this.#running;
    const wasLeading = this.leading;
    this.#become(false);
    if (wasLeading) await this.#claim('').catch(() => undefined);
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopped;
    while (!signal.aborted) {
      try {
        this.#become(await this.#claim(this.#candidate.identity));
      } catch (error) {
        if (!hasStatus(error, 409))
          this.#candidate.log.warn({ cause: messageOf(error) }, 'cannot take part in leader election');
      }
      await sleep(this.leading ? RETRY_MS : RETRY_MS / 4, undefined, { signal }).catch(() => undefined);
    }
  }

  async #claim(holderIdentity: string): Promise<boolean> {
    const { name, identity } = this.#candidate;
    const lease = await this.#api.get<Lease>(`${this.#leases}/${name}`, { timeoutMs: RETRY_MS });
    const version = lease?.metadata.resourceVersion ?? '';
    if (version !== this.#seen.version) this.#seen = { version, at: performance.now() };
    const holder = lease?.spec?.holderIdentity;
    const expired =
      performance.now() - this.#seen.at > LEASE_MS ||
      Date.now() - Date.parse(lease?.spec?.renewTime ?? '') > ABANDONED_MS;
    if (holder && holder !== identity && !expired) return false;
    // The API server wants microseconds.
    const renewTime = new Date().toISOString().replace('Z', '000Z');
    const spec = { holderIdentity, leaseDurationSeconds: LEASE_MS / 1000, renewTime };
    await this.#api.save<Lease>(this.#leases, { metadata: lease?.metadata ?? { name }, spec });
    return true;
  }

  #become(leading: boolean): void {
    clearTimeout(this.#standDown);
    if (leading) this.#standDown = setTimeout(() => this.#become(false), STAND_DOWN_MS);
    if (leading === this.leading) return;
    this.leading = leading;
    this.#candidate.log.info(leading ? 'leading' : 'no longer leading');
    this.#candidate.changed(leading);
  }
}
