import { hasFailedOver } from '../mirror/names.ts';
import type { Pair } from '../mirror/source.ts';
import type { Context } from './context.ts';
import type { Prover } from './prover.ts';

/** For this long every test must pass before entries call the proxy again. */
export const CALM_MS = 5000;

/** Decides whether an engine's entries call the proxy, or the engine itself. */
export class Failover {
  readonly #context: Context;
  readonly #prover: Prover;
  /** By engine. Absent while something is wrong, and before the first test. */
  readonly #calmSince = new Map<string, number>();

  constructor(context: Context, prover: Prover) {
    this.#context = context;
    this.#prover = prover;
  }

  /** Why an engine's entries cannot rely on the proxy now. */
  causeFor(engine: string): string | undefined {
    const { latest, directFailures, cutOff } = this.#prover;
    const reach = latest.get(engine);
    if (reach && !reach.reached && !reach.inconclusive) return reach.cause;
    if (cutOff(engine)) return `the proxy cannot reach engine "${engine}", though the API server can`;
    // Where the API server cannot call the engine, a proxy that may work is the better choice.
    return directFailures.has(engine) ? undefined : this.#context.replicas.silence?.cause;
  }

  /** Call it after each test, so that no failure goes unseen. */
  update(): void {
    for (const { name } of this.#context.config.engines) {
      const calm = this.#prover.latest.get(name)?.reached && !this.causeFor(name);
      if (!calm) this.#calmSince.delete(name);
      else if (!this.#calmSince.has(name)) this.#calmSince.set(name, performance.now());
    }
  }

  readonly appliesTo = ({ engine: { name }, mirror }: Pair): boolean => {
    if (this.causeFor(name)) return true;
    const now = performance.now();
    return hasFailedOver(mirror) && now - (this.#calmSince.get(name) ?? now) < CALM_MS;
  };
}
