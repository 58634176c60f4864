import * as z from 'zod';
import { orNothing } from '../../errors.ts';
import type { Raw } from '../../objects/schema.ts';
import { tallySchema } from './admission.ts';

export const LAST_LOOK_ANNOTATION = 'blackstart.io/last-look';

const seenReplicaSchema = z.object({
  pod: z.string(),
  run: z.string(),
  /** Whether its Service listed it as ready. */
  listed: z.boolean(),
  unscraped: z.array(tallySchema),
  nextScrapeAt: z.number().optional(),
});
export type SeenReplica = z.output<typeof seenReplicaSchema>;

/** What the leader saw at its last look, so that the next one can tell what happened in between. */
export const lastLookSchema = z.object({
  /** The Lease and several records can hold one, and the newest applies. */
  at: z.number(),
  /** A version of each source. */
  sources: z.record(z.string(), z.string()),
  replicas: z.array(seenReplicaSchema),
  /** When each API server was last read, by the time of its start. */
  countedAt: z.record(z.string(), z.number()),
  /** Why the API servers' counts are a lower bound now, if they are. */
  uncounted: z.string().optional(),
  /** What the controller has counted, and no scrape has taken. */
  unscraped: z.array(tallySchema),
});
export type LastLook = z.output<typeof lastLookSchema>;

export function lastLookIn(lease: Raw<'leases'> | undefined): LastLook | undefined {
  return lastLookSchema.safeParse(
    orNothing(() => JSON.parse(lease?.metadata.annotations?.[LAST_LOOK_ANNOTATION] ?? '')),
  ).data;
}
