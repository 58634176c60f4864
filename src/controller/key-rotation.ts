import { keysIn } from '../mirror/target.ts';
import type { PathKey } from '../wire/secret.ts';
import type { Context } from './context.ts';
import type { Prover } from './prover.ts';

/** A path can also leak in a failed call that no test saw. */
const LIFETIME_MS = 3_600_000;

/**
 * Chooses the key that signs the entries' paths. A failed call under `Fail` shows the path to the writer, so the key is
 * replaced whenever a failover begins or ends, and in each term, since the last one may have ended in an outage.
 */
export class KeyRotation {
  readonly #context: Context;
  readonly #prover: Prover;
  #chosen: { serial: number; at: number; occasion: string } | undefined;

  constructor(context: Context, prover: Prover) {
    this.#context = context;
    this.#prover = prover;
  }

  /** A new `occasion` gives a new key. Undefined while some replica would refuse every secret. */
  keyFor(occasion: string): PathKey | undefined {
    const { view, replicas } = this.#context;
    const { pathKeys } = view;
    const [inUse] = keysIn(view.configurations);
    const keyIds = [...replicas.keyIds, ...this.#prover.keyIds];
    if (keyIds.includes(undefined)) return undefined;
    if (!pathKeys) return inUse;
    // On an Ignore entry a refused path is an admission, so a new TLS key must reach every replica first.
    const allHeard = replicas.allAnswer || view.pairs.every(({ mirror }) => !mirror);
    const accepted = keyIds.length > 0 && allHeard && keyIds.every((id) => id === pathKeys.id);
    if (!accepted && !(inUse && pathKeys.includes(inUse))) return inUse;
    return pathKeys.at(this.#serialFor(`${pathKeys.id} ${occasion}`, inUse));
  }

  #serialFor(occasion: string, inUse: PathKey | undefined): number {
    const now = Date.now();
    if (this.#chosen?.occasion !== occasion || now - this.#chosen.at > LIFETIME_MS) {
      const serial = Math.max(now, (inUse?.serial ?? 0) + 1, (this.#chosen?.serial ?? 0) + 1);
      this.#chosen = { serial, at: now, occasion };
    }
    return this.#chosen.serial;
  }
}
