import { keptByController, type MirrorPlan, planMirrors } from '../plan/mirrors.ts';
import { hasFailedOver, isManaged, skipsProxy } from '../plan/names.ts';
import { isBehind, type Pair } from '../plan/source.ts';
import { targetOf } from '../plan/target.ts';
import { writeEntries } from './in-place.ts';
import type { Context } from './view.ts';
import { stamped, writeConfiguration } from './write.ts';

/** A leader renews its Lease every 2 s. */
const LEADER_OVERDUE_MS = 3000;

/** Only a leader tests whether the API server can call the engine, so a mirror keeps the route that it has. */
function onItsRoute(pair: Pair): Pair {
  const { engine, mirror } = pair;
  return !mirror?.webhooks?.length || skipsProxy(mirror) ? pair : { ...pair, engine: { ...engine, route: 'all' } };
}

type Follower = Omit<Context, 'signal'>;

async function write(context: Follower, pair: Pair, plan: MirrorPlan, cause: string | undefined): Promise<void> {
  const { api, log } = context;
  const { kind, name, mirror, inPlace } = pair;
  const target = targetOf(mirror);
  if (!mirror || !target || !isManaged(mirror) || plan.oversized.includes(pair)) return;
  const wanted = stamped(pair, plan.mirrorOf(pair, target), target);
  const beginsFailover = hasFailedOver(wanted) && !hasFailedOver(mirror);
  if (!beginsFailover && !isBehind(pair)) return;
  await (inPlace ? writeEntries(api, pair, inPlace, wanted) : writeConfiguration(api, kind, wanted, mirror));
  if (!beginsFailover)
    return log.info({ source: name }, 'brought a mirror up to date, though this replica does not lead');
  log.warn({ mirror: inPlace ? name : mirror.metadata.name, cause }, 'failed over, though this replica does not lead');
  context.events.announce(pair, 'FailedOver', cause);
}

/**
 * The writes of a replica that does not lead, since the next leader comes 15 s after one that dies. A mirror that is behind
 * its source skips policies meanwhile, and a node can take a proxy and the leader together. Both writes are safe at any
 * time: each is refused if the object has changed since it was read, and only a leader undoes a failover.
 */
export async function actWithoutLeader(context: Follower, leaderSilentMs: number): Promise<void> {
  const { config, view, replicas } = context;
  if (view.blind || view.reading) return;
  const trouble = replicas.noneListed ? 'no replica of the proxy is ready' : replicas.silence?.cause;
  const cause = leaderSilentMs >= LEADER_OVERDUE_MS ? trouble : undefined;
  const pairs = view.pairs.map(onItsRoute);
  const due = pairs.filter((pair) => isBehind(pair) || (cause && pair.mirror && !hasFailedOver(pair.mirror)));
  if (due.length === 0) return;
  const failsOver = ({ mirror }: Pair): boolean => Boolean(cause) || hasFailedOver(mirror);
  const plan = planMirrors(pairs, config, keptByController, { failsOver });
  for (const pair of due) await write(context, pair, plan, cause);
}
