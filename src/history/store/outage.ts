import { z } from 'zod';
import { timeText } from '../../durations.ts';
import { allowanceSchema } from '../../verdict/allowance.ts';
import { admissionSchema, tallySchema, totalOf } from './admission.ts';

const time = z.iso.datetime();

/** A time in which more may have been admitted unchecked than the record lists. */
const gapSchema = z.object({
  /** `proxy-unreachable`, `no-controller`, `replica-unread` or `dropped`. */
  kind: z.string(),
  from: time,
  to: time,
  /** For `replica-unread`, the pod and the cause. */
  detail: z.string().optional(),
});
export type Gap = z.output<typeof gapSchema>;

/** How far one run of a proxy replica has been stored. */
const cursorSchema = z.object({ run: z.string(), next: z.number(), tallies: z.array(tallySchema), readAt: time });
export type Cursor = z.output<typeof cursorSchema>;

/** What the proxy admitted in some stretch of time. */
export const ledgerSchema = z.object({
  admissions: z.array(admissionSchema),
  tallies: z.array(tallySchema),
  gaps: z.array(gapSchema),
  /** Stored in the same write as the lines, so that a crash neither loses nor repeats any. */
  cursors: z.array(cursorSchema),
});
export type Ledger = z.output<typeof ledgerSchema>;

const namedFinding = z.object({ namespace: z.string(), pod: z.string(), verdict: z.string() });

/** A time in which policy is not known to have been in force. */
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
  cause: z.string(),
  allowances: z.array(allowanceSchema),
  /** `named` holds the first few, as `Kind namespace/name`. */
  woken: z.object({ count: z.number(), named: z.array(z.string()) }),
  /** Absent until its pods have been swept. `named` holds the first few. */
  findings: z.object({ count: z.number(), named: z.array(namedFinding) }).optional(),
  /** How many outages had been forgotten to make room when this one began. */
  forgotten: z.number(),
});
export type Outage = z.output<typeof outageSchema>;

export function gapSince(from: number, kind: string, detail?: string): Gap {
  return { kind, from: timeText(from), to: timeText(Date.now()), ...(detail && { detail }) };
}

export function emptyLedger(): Ledger {
  return { admissions: [], tallies: [], gaps: [], cursors: [] };
}

export function newOutage(lastInForceAt: string, cause: string, forgotten = 0): Outage {
  return { lastInForceAt, cause, forgotten, allowances: [], woken: { count: 0, named: [] }, ...emptyLedger() };
}

/** The fail-opens that should have a line, and have none for want of room. */
export function droppedFrom({ tallies, admissions }: Pick<Ledger, 'tallies' | 'admissions'>): number {
  return Math.max(totalOf(tallies.filter(({ unlisted }) => !unlisted)) - totalOf(admissions), 0);
}

export function describeGap({ kind, from, to, detail }: Gap): string {
  const when = `From ${from} to ${to}`;
  if (kind === 'proxy-unreachable') return `${when} the proxy was out of reach, and the API server admitted alone.`;
  if (kind === 'no-controller')
    return `${when} no controller was watching. The API server may have admitted alone, and a replica that ended meanwhile left only its log.`;
  if (kind === 'replica-unread') return `${when} a replica's fail-opens could not be collected: ${detail}.`;
  return `${when} there were more fail-opens than a record holds. The proxy's log has them all.`;
}

/** An outage's fail-opens under one rule. */
export interface RuleCount {
  rule: string;
  count: number;
  /** How many of them are heartbeats and dry runs. */
  unlisted: number;
}

/** An outage without its lines, as `blackstart history` and the metrics give it. */
export interface Figures extends Omit<Outage, 'admissions' | 'tallies' | 'cursors' | 'forgotten'> {
  /** So far, if it has not ended. */
  unenforcedSeconds: number;
  /** The largest first. */
  byRule: RuleCount[];
  /** Fail-opens whose lines had no room. */
  dropped: number;
}

export function figuresOf(outage: Outage, now: number): Figures {
  const { admissions: _lines, tallies, cursors: _cursors, forgotten: _forgotten, ...rest } = outage;
  const byRule = new Map<string, RuleCount>();
  for (const { rule, count, unlisted } of tallies) {
    const sum = byRule.get(rule) ?? { rule, count: 0, unlisted: 0 };
    byRule.set(rule, { rule, count: sum.count + count, unlisted: sum.unlisted + (unlisted ? count : 0) });
  }
  const end = outage.endedAt ? Date.parse(outage.endedAt) : now;
  return {
    ...rest,
    unenforcedSeconds: Math.round((end - Date.parse(outage.lastInForceAt)) / 1000),
    byRule: [...byRule.values()].sort((a, b) => b.count - a.count),
    dropped: droppedFrom(outage),
  };
}
