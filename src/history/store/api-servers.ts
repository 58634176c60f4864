import { createHash } from 'node:crypto';
import * as z from 'zod';
import type { ApiServerReading } from '../../kube/api-servers.ts';

/** How far the API servers' own counts of fail-opens have been stored. Times are in milliseconds. */
export const apiServersSchema = z.object({
  /** When this was last changed. Several records can hold one, and the newest applies. */
  changedAt: z.number(),
  /** A server that started after this time and is not listed has not been counted yet. */
  since: z.number(),
  /** Counts from before this time may be lost. */
  wholeSince: z.number(),
  /** The least recently read first. `counts` is by a digest of the webhook's name. */
  servers: z.array(z.object({ startedAt: z.number(), counts: z.record(z.string(), z.number()) })),
});
export type ApiServers = z.output<typeof apiServersSchema>;

/** One try at reading every API server. */
export interface CountingRound extends Pick<ApiServers, 'wholeSince'> {
  startedAt: number;
  /** Why it may have missed some. */
  problem?: string;
}

/** With these, the counts take under a quarter of a record. */
const MOST_SERVERS = 8;
export const MOST_WEBHOOKS = 2000;

const digestOf = (name: string): string => createHash('sha256').update(name).digest('base64url').slice(0, 7);

/** Whatever is read first is not counted, since nobody knows when it was admitted. */
export function noApiServers(now: number): ApiServers {
  return { changedAt: now, since: now, wholeSince: now, servers: [] };
}

/** Takes in a reading, and returns by how much each webhook's count has risen. In doubt it returns less. */
export function advance(state: ApiServers, { startedAt, counts }: ApiServerReading, now: number): Map<string, number> {
  const known = state.servers.find((each) => each.startedAt === startedAt);
  const server = known ?? { startedAt, counts: {} };
  const risen = new Map<string, number>();
  for (const [name, count] of counts) {
    const digest = digestOf(name);
    const before = server.counts[digest] ?? 0;
    // Two servers that started in one second look like one, whose count is then the higher of theirs.
    if (count <= before) continue;
    risen.set(name, count - before);
    server.counts[digest] = count;
  }
  const isNew = startedAt >= state.since;
  // A new server may have replaced one that took its last counts along.
  if (!known) state.wholeSince = Math.max(state.wholeSince, isNew ? startedAt : now);
  if (!known || risen.size > 0) state.changedAt = now;
  state.servers = [...state.servers.filter((each) => each !== known), server];
  const forgotten = state.servers.length > MOST_SERVERS && state.servers.shift();
  if (forgotten) state.since = Math.max(state.since, forgotten.startedAt + 1);
  return known || isNew ? risen : new Map();
}
