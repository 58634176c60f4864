import { hasFailedOver } from '../plan/names.ts';
import type { Pair } from '../plan/source.ts';
import type { TermContext } from './enforcement.ts';

/** For this long every test must pass before entries call the proxy again. */
export const CALM_MS = 5000;

/** Decides whether an engine's entries call the proxy, or the engine itself. */
export function failoverOf({ config, replicas, tester }: TermContext) {
  /** By engine. Absent while something is wrong, and before the first test. */
  const calmSince = new Map<string, number>();

  /** Why an engine's entries cannot rely on the proxy now. */
  function causeFor(engine: string): string | undefined {
    const reach = tester.latest.get(engine);
    if (reach && !reach.reached && !reach.inconclusive) return reach.cause;
    if (tester.cutOff(engine)) return `the proxy cannot reach engine "${engine}", though the API server can`;
    // Where the API server cannot call the engine, a proxy that may work is the better choice.
    return tester.directFailures.has(engine) ? undefined : replicas.silence?.cause;
  }

  /** Call it after each test, so that no failure goes unseen. */
  function update(): void {
    for (const { name } of config.engines) {
      if (!tester.latest.get(name)?.reached || causeFor(name)) calmSince.delete(name);
      else if (!calmSince.has(name)) calmSince.set(name, performance.now());
    }
  }

  function appliesTo({ engine: { name }, mirror }: Pair): boolean {
    const now = performance.now();
    return Boolean(causeFor(name)) || (hasFailedOver(mirror) && now - (calmSince.get(name) ?? now) < CALM_MS);
  }
  return { causeFor, update, appliesTo };
}
