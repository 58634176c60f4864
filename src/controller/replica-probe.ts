import { Agent, get } from 'node:http';
import { messageOf } from '../errors.ts';
import { beatAfter, destroyAfter } from '../heartbeat.ts';
import { adminAddressOf, isListed } from '../installation/pods.ts';
import type { Raw } from '../objects/schema.ts';
import { KEY_ID_HEADER } from '../telemetry/admin.ts';
import { printable } from '../text.ts';

/** Together they leave over a second of the five in which a failover is promised. */
const PERIOD_MS = 1000;
const TIMEOUT_MS = 2500;

interface ProbedReplica {
  asking: boolean;
  everAnswered: boolean;
  /** Why the last probe failed, if it did. */
  error?: string;
  keyId?: string;
}

export interface Silence {
  cause: string;
  /** False if it has never answered, as behind a firewall. It may then serve the API server all the same. */
  sudden: boolean;
}

/**
 * Asks each of the proxy's pods whether it is alive. A test through the API server cannot do that, since the API server
 * keeps using the connections that it has, and they may all lead to one replica.
 */
export class ReplicaProbe {
  readonly #agent = new Agent({ keepAlive: true });
  readonly #pods: () => { pods: Raw<'pods'>[]; adminPort: number };
  readonly #changed: () => void;
  /** By the pod's uid. */
  readonly #replicas = new Map<string | undefined, ProbedReplica>();
  #announced = '';
  #stopped = false;

  constructor(pods: () => { pods: Raw<'pods'>[]; adminPort: number }, changed: () => void) {
    this.#pods = pods;
    this.#changed = changed;
    void this.#run();
  }

  /** Of a replica that the Service lists as ready, and that does not answer. */
  get silence(): Silence | undefined {
    const silent = this.#listed().filter(({ error }) => error);
    const { name, error, everAnswered = false } = silent.find((each) => each.everAnswered) ?? silent[0] ?? {};
    const cause = `${name} is listed as ready, but does not answer the controller on its admin port: ${error}`;
    return error ? { cause, sudden: everAnswered } : undefined;
  }

  get noneListed(): boolean {
    return this.#listed().length === 0;
  }

  /** What each replica that answers, ready or not, says of its keys. One that says nothing accepts no secret. */
  get keyIds(): (string | undefined)[] {
    return [...this.#replicas.values()].filter((each) => each.everAnswered && !each.error).map(({ keyId }) => keyId);
  }

  /** Whether `keyIds` covers every replica that is listed as ready. */
  get allAnswer(): boolean {
    return this.#listed().every(({ everAnswered, error }) => everAnswered && !error);
  }

  stop(): void {
    this.#stopped = true;
    this.#agent.destroy();
  }

  #listed(): ({ name: string } & Partial<ProbedReplica>)[] {
    const listed = this.#pods().pods.filter(isListed);
    return listed.map(({ metadata }) => ({ name: metadata.name, ...this.#replicas.get(metadata.uid) }));
  }

  /** Each replica is asked in its own time, so one that hangs delays no other's probe. */
  async #run(): Promise<void> {
    for (await beatAfter(PERIOD_MS); !this.#stopped; await beatAfter(PERIOD_MS)) {
      const { pods, adminPort } = this.#pods();
      for (const uid of this.#replicas.keys())
        if (!pods.some(({ metadata }) => metadata.uid === uid)) this.#replicas.delete(uid);
      for (const pod of pods) {
        const address = adminAddressOf(pod, adminPort);
        const replica = this.#replicas.get(pod.metadata.uid) ?? { asking: false, everAnswered: false };
        this.#replicas.set(pod.metadata.uid, replica);
        if (address && !replica.asking) void this.#ask(address, replica, isListed(pod));
      }
      this.#announce();
    }
  }

  async #ask(address: string, replica: ProbedReplica, listed: boolean): Promise<void> {
    replica.asking = true;
    try {
      Object.assign(replica, { keyId: await this.#keyIdAt(address), everAnswered: true, error: undefined });
    } catch (error) {
      // One that is not listed may be starting, and must not be found silent when it turns ready.
      replica.error = listed ? printable(messageOf(error)) : undefined;
      replica.everAnswered &&= listed;
    }
    replica.asking = false;
    this.#announce();
  }

  #keyIdAt(address: string): Promise<string | undefined> {
    return new Promise((resolve, reject) => {
      const request = get(`http://${address}/livez`, { agent: this.#agent }, (response) =>
        resolve(response.resume().headers[KEY_ID_HEADER]?.toString()),
      ).on('error', reject);
      destroyAfter(request, TIMEOUT_MS);
    });
  }

  #announce(): void {
    const findings = JSON.stringify([this.silence, this.keyIds, this.allAnswer, this.noneListed]);
    if (findings === this.#announced || this.#stopped) return;
    this.#announced = findings;
    this.#changed();
  }
}
