import * as z from 'zod';
import { admissionSchema, tallySchema } from './admission.ts';

/** What a replica's /fail-opens gives: all that its reader has not seen yet, or the first part of that. */
export const failOpenPageSchema = z.object({
  /** Differs for each start of the proxy. A cursor means nothing in another run. */
  run: z.string().max(64),
  startedAt: z.iso.datetime(),
  admissions: z.array(admissionSchema),
  /** How many lines between the cursor and `next` had to make room. */
  dropped: z.number(),
  next: z.number(),
  more: z.boolean(),
  /** Since the start of the run. */
  tallies: z.array(tallySchema),
  /** What no scrape of the replica's metrics has taken yet, and when the next is expected if anything scrapes it. */
  unscraped: z.array(tallySchema).default([]),
  nextScrapeAt: z.number().optional(),
  ready: z.boolean(),
  engines: z.array(z.object({ name: z.string(), state: z.string(), since: z.iso.datetime() })),
});
export type FailOpenPage = z.output<typeof failOpenPageSchema>;
