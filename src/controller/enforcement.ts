import type { EngineConfig } from '../config/config.ts';
import { resourcePath } from '../kube/kinds.ts';
import type { KubeObject } from '../kube/objects.ts';
import { assess } from '../mirror/assess.ts';
import { EMPTIED_ANNOTATION } from '../mirror/names.ts';
import { versionOf } from '../recovery/kyverno-version.ts';
import type { Context } from './context.ts';
import type { Prover } from './prover.ts';

/** Kyverno stamps this Lease every 10 s, and up to 1.18.2 empties its webhooks while the stamp is over 100 s old. */
const KYVERNO_HEALTH = { lease: 'kyverno-health', annotation: 'kyverno.io/last-request-time', freshMs: 60_000 };
const EMPTIES_ITS_WEBHOOKS = /^(0|1\.(\d|1[0-8]))\./;

/** A way to the engines, as it was last seen. */
export interface Answering {
  readonly answering: boolean;
  /** Grows whenever it is seen not to answer. */
  readonly setbacks: number;
}

/** Tells whether policy is in force, for the tasks that must wait until it is. Only mirrored engines count. */
export class Enforcement implements Answering {
  readonly #context: Context;
  readonly #prover: Prover;

  constructor(context: Context, prover: Prover) {
    this.#context = context;
    this.#prover = prover;
  }

  get engines(): EngineConfig[] {
    return [...new Set(this.#context.view.pairs.filter(({ mirror }) => mirror).map(({ engine }) => engine))];
  }

  get answering(): boolean {
    const { engines } = this;
    return engines.length > 0 && engines.every(({ name }) => this.#prover.latest.get(name)?.healthy);
  }

  get setbacks(): number {
    return this.#prover.setbacks;
  }

  /** When a replica that the tests met last admitted a write unchecked, in milliseconds; 0 if none has. */
  get lastAdmittedAt(): number {
    return Math.max(
      0,
      ...[...this.#prover.latest.values()].map(({ lastAdmittedAt }) => Date.parse(lastAdmittedAt ?? '') || 0),
    );
  }

  /** Tests again now, and says what is wrong unless the engines have answered every test since `setbacks` was read. */
  async outageSince(setbacks: number): Promise<string | undefined> {
    await this.#prover.run();
    return this.answering && this.setbacks === setbacks ? undefined : 'an engine has been out of reach';
  }

  /** Why an engine that answers may still not be enforcing. Each reason can also be permanent, so waits are bounded. */
  async doubt(): Promise<string | undefined> {
    const { api, view, config } = this.#context;
    for (const pair of view.pairs.filter(({ mirror }) => mirror)) {
      const emptiedAt = Date.parse(pair.mirror?.metadata.annotations?.[EMPTIED_ANNOTATION] ?? '');
      if (Date.now() - emptiedAt < config.wake.maxWait) return `${pair.name} has just lost all its webhooks`;
    }
    const behind = assess(view.pairs, config).find((each) => each.mirrored && (!each.exists || each.problems.stale));
    if (behind) return `the mirror of ${behind.name} is not current`;
    for (const engine of this.engines.filter(({ type }) => type === 'kyverno')) {
      const found = await versionOf(api, engine);
      if ('version' in found && !EMPTIES_ITS_WEBHOOKS.test(found.version)) continue;
      const lease = await api.get<KubeObject>(resourcePath('leases', engine.namespace, KYVERNO_HEALTH.lease));
      const fresh =
        Date.now() - Date.parse(lease?.metadata.annotations?.[KYVERNO_HEALTH.annotation] ?? '') <
        KYVERNO_HEALTH.freshMs;
      if (!fresh) return 'Kyverno has not renewed its health Lease, and may yet empty its webhooks';
    }
    return undefined;
  }
}

/** One task's wait for policy to be in force. */
export class Gate {
  readonly #context: Context;
  readonly #enforcement: Enforcement;
  readonly #way: Answering;
  #answeringSince: number | undefined;
  #setbacks = 0;
  #lastDoubt: string | undefined;

  constructor(context: Context, enforcement: Enforcement, way: Answering = enforcement) {
    this.#context = context;
    this.#enforcement = enforcement;
    this.#way = way;
  }

  async isOpen(): Promise<boolean> {
    const { answering, setbacks } = this.#way;
    if (!answering || setbacks !== this.#setbacks) this.#answeringSince = undefined;
    this.#setbacks = setbacks;
    if (!answering) return false;
    this.#answeringSince ??= performance.now();
    if (performance.now() - this.#answeringSince >= this.#context.config.wake.maxWait) return true;
    const doubt = await this.#enforcement.doubt();
    if (doubt && doubt !== this.#lastDoubt)
      this.#context.log.info({ cause: doubt }, 'waiting for the engine to enforce');
    this.#lastDoubt = doubt;
    return doubt === undefined;
  }
}
