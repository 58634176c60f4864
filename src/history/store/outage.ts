import * as z from 'zod';
import { allowanceSchema } from '../../verdict/allowance.ts';
import { admissionSchema, tallySchema, totalOf } from './admission.ts';
import { apiServersSchema } from './api-servers.ts';
import { gapSchema } from './gap.ts';
import { lastLookSchema } from './last-look.ts';

const time = z.iso.datetime();

/** How far one run of a proxy replica has been stored. */
const cursorSchema = z.object({ run: z.string(), next: z.number(), tallies: z.array(tallySchema), readAt: time });
export type Cursor = z.output<typeof cursorSchema>;

/** What was admitted unchecked in some stretch of time. */
export const ledgerSchema = z.object({
  admissions: z.array(admissionSchema),
  tallies: z.array(tallySchema),
  gaps: z.array(gapSchema),
  /** These three are stored in the same write as the lines and tallies, so that a crash neither loses nor repeats any. */
  cursors: z.array(cursorSchema),
  apiServers: apiServersSchema.optional(),
  lastLook: lastLookSchema.optional(),
});
export type Ledger = z.output<typeof ledgerSchema>;

const namedFinding = z.object({ namespace: z.string(), pod: z.string(), verdict: z.string() });

export const NOT_COUNTED = "the API servers' counts were not read after its end";

/** A time in which policy is not known to have been in force, or several that came close together. */
export const outageSchema = ledgerSchema.extend({
  lastInForceAt: time,
  /** Each is absent if that part never went away, or is not back. */
  firstNodeAt: time.optional(),
  proxyBackAt: time.optional(),
  engineBackAt: time.optional(),
  /** Absent while it lasts. */
  endedAt: time.optional(),
  /** It ended because no engine was mirrored any more. */
  released: z.boolean().optional(),
  /** How often it began again soon after an end, when it last did, and for how long policy was in force in between. */
  resumed: z.object({ count: z.number(), lastAt: time, calmMs: z.number() }).optional(),
  cause: z.string(),
  allowances: z.array(allowanceSchema),
  /** The first few of the engines' webhooks that had `failurePolicy: Ignore`. Absent if that is not known. */
  ignoring: z.array(z.string()).optional(),
  /** Why its count of what the API servers admitted alone is a lower bound. Null if that is exact. */
  undercounted: z.string().nullable().default(NOT_COUNTED),
  /** `named` holds the first few, as `Kind namespace/name`. */
  woken: z.object({ count: z.number(), named: z.array(z.string()) }),
  /** Absent until its pods have been swept. `named` holds the first few. */
  findings: z.object({ count: z.number(), named: z.array(namedFinding) }).optional(),
  /** How many outages had been forgotten to make room when this one began, and the latest end among them. */
  forgotten: z.number(),
  forgottenUntil: time.optional(),
  /** Whether it has had its line in the log. */
  logged: z.boolean().optional(),
});
export type Outage = z.output<typeof outageSchema>;

export function emptyLedger(): Ledger {
  return { admissions: [], tallies: [], gaps: [], cursors: [] };
}

export function newOutage(lastInForceAt: string, cause: string): Outage {
  const woken = { count: 0, named: [] };
  return { lastInForceAt, cause, forgotten: 0, allowances: [], woken, undercounted: NOT_COUNTED, ...emptyLedger() };
}

/** The fail-opens that should have a line, and have none for want of room. */
export function droppedFrom({ tallies, admissions }: Pick<Ledger, 'tallies' | 'admissions'>): number {
  return Math.max(totalOf(tallies.filter(({ unlisted }) => !unlisted)) - totalOf(admissions), 0);
}
