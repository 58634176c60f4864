import { keptByController, planMirrors } from '../plan/mirrors.ts';
import { hasFailedOver, isManaged } from '../plan/names.ts';
import type { Pair } from '../plan/source.ts';
import { targetOf } from '../plan/target.ts';
import type { TermContext } from './enforcement.ts';
import type { Context } from './view.ts';
import { stamped, writeConfiguration } from './write.ts';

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

/** A leader renews its Lease every 2 s. */
const LEADER_OVERDUE_MS = 3000;

/**
 * The one write of a replica that does not lead. A node that dies can take a proxy and the leader together, and the next
 * leader comes 15 s later. Failing over is safe at any time, and only a leader undoes it.
 */
export async function failOverWithoutLeader(
  { api, config, view, replicas, log }: Omit<Context, 'signal'>,
  leaderSilentMs: number,
): Promise<void> {
  const cause = replicas.noneListed ? 'no replica of the proxy is ready' : replicas.silence?.cause;
  if (!cause || leaderSilentMs < LEADER_OVERDUE_MS || view.blind || view.reading) return;
  const { pairs } = view;
  if (pairs.every(({ mirror }) => !mirror || hasFailedOver(mirror))) return;
  const plan = planMirrors(pairs, config, keptByController, { failsOver: () => true });
  for (const pair of pairs) {
    const { kind, mirror } = pair;
    const target = targetOf(mirror);
    if (!mirror || !target || !isManaged(mirror) || hasFailedOver(mirror)) continue;
    const wanted = plan.mirrorOf(pair, target);
    if (!hasFailedOver(wanted)) continue;
    await writeConfiguration(api, kind, stamped(wanted, mirror, target), mirror);
    log.warn({ mirror: mirror.metadata.name, cause }, 'failed over, though this replica does not lead');
  }
}
