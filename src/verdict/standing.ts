import type { EngineStateName } from '../wire/reply.ts';
import type { Situation } from './decide.ts';
import type { Health } from './health.ts';

/** How long a replica that cannot tell whether the engine is there stays unready. */
export const STARTUP_HOLD_MS = 30_000;

/** The state that an engine's endpoints add up to. */
export interface Standing {
  state: EngineStateName;
  since: number;
  cause: string | undefined;
  /** Until the first check ends, the replica is unready and requests wait. */
  starting: boolean;
}

export interface EndpointView {
  readonly health: Health;
  /** The requests that it has now. */
  readonly load: number;
}

/** What is known of an engine at one moment. */
export interface EngineView<Endpoint extends EndpointView = EndpointView> {
  readonly standing: Standing;
  readonly endpoints: readonly Endpoint[];
  readonly hasCanary: boolean;
  /** A reload has taken it out of the config. */
  readonly removed: boolean;
}

export interface Sighting {
  endpoints: readonly Health[];
  /** Why the endpoints have never been listed. */
  unlisted: string | undefined;
  /** Its endpoints are those that the cluster calls ready. */
  clustered: boolean;
  holdUntil: number;
}

export function firstStanding(now: number): Standing {
  return { state: 'cold', since: now, cause: 'it has not been checked yet', starting: true };
}

function causeOf({ endpoints, unlisted }: Sighting): string {
  if (endpoints.some(({ state }) => state === 'warming')) return 'it does not deny the canary yet';
  return unlisted ?? endpoints[0]?.fault?.cause ?? 'its Service has no ready endpoints';
}

/** In a cluster, ready endpoints that cannot be reached say more about this node than about the engine. */
function isCutOff({ endpoints, clustered }: Sighting): boolean {
  const unreached = ({ state, fault }: Health): boolean =>
    state === 'failed' && fault?.kind !== 'reply' && fault?.kind !== 'reset';
  return clustered && endpoints.length > 0 && endpoints.every(unreached);
}

export function standing(was: Standing, seen: Sighting, now: number): Standing {
  const settled = (state: EngineStateName, cause?: string): Standing => ({
    state,
    since: state === was.state ? was.since : now,
    cause,
    starting: false,
  });
  if (seen.endpoints.some(({ state }) => state === 'healthy')) return settled('healthy');
  if (seen.endpoints.some(({ state }) => state === 'unchecked')) return was;
  const holding = was.starting && now < seen.holdUntil && (seen.unlisted !== undefined || isCutOff(seen));
  return holding ? { ...was, cause: causeOf(seen) } : settled(was.state === 'cold' ? 'cold' : 'down', causeOf(seen));
}

export type OutageSituation = Extract<Situation, { kind: 'cold' | 'down' }>;

/** Defined only while every endpoint is known to be of no use. One that has yet to be checked may be working. */
export function outageOf(engine: EngineView, now: number): OutageSituation | undefined {
  const { state, since, starting } = engine.standing;
  if (state === 'healthy' || starting || engine.removed) return undefined;
  const known = engine.endpoints.every(({ health }) => health.state === 'failed' || health.state === 'warming');
  return known ? { kind: state, forMs: now - since } : undefined;
}
