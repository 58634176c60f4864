import { keptByController, planMirrors } from '../mirror/build.ts';
import { hasFailedOver, isManaged } from '../mirror/names.ts';
import { targetOf } from '../mirror/target.ts';
import type { Context } from './context.ts';
import { stamped, writeConfiguration } from './write.ts';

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
