import { keysIn } from '../plan/target.ts';
import type { PathKey } from '../wire/secret.ts';
import type { TermContext } from './enforcement.ts';

/** A path can also leak in a failed call that no test saw. */
const LIFETIME_MS = 3_600_000;

/**
 * Chooses the key that signs the entries' paths. A failed call under `Fail` shows the path to the writer, so the key is
 * replaced whenever a failover begins or ends, and in each term, since the last one may have ended in an outage.
 * A new `occasion` gives a new key. There is none while some replica would refuse every secret.
 */
export function keyRotation({ view, replicas, tester }: TermContext): (occasion: string) => PathKey | undefined {
  let chosen = { serial: 0, at: 0, occasion: '' };
  return (event) => {
    const { pathKeys } = view;
    const [inUse] = keysIn(view.configurations);
    const keyIds = [...replicas.keyIds, ...tester.keyIds];
    if (keyIds.includes(undefined)) return undefined;
    if (!pathKeys) return inUse;
    // On an Ignore entry a refused path is an admission, so a new TLS key must reach every replica first.
    const allHeard = replicas.allAnswer || view.pairs.every(({ mirror }) => !mirror);
    const accepted = keyIds.length > 0 && allHeard && keyIds.every((id) => id === pathKeys.id);
    if (!accepted && !(inUse && pathKeys.includes(inUse))) return inUse;
    const [at, occasion] = [Date.now(), `${pathKeys.id} ${event}`];
    if (chosen.occasion !== occasion || at - chosen.at > LIFETIME_MS)
      chosen = { serial: Math.max(at, (inUse?.serial ?? 0) + 1, chosen.serial + 1), at, occasion };
    return pathKeys.at(chosen.serial);
  };
}
