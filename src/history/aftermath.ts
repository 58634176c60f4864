import type { SweepRecord } from '../recovery/findings.ts';
import { type Allowance, overlaps } from '../verdict/allowance.ts';
import type { Outage } from './outage.ts';

// What an outage's record takes from other sources. Each function says whether it changed the record.

const MOST_NAMED = 50;
/** As far back from an outage as the sweep looks. */
const BLIND_SPOT_MS = 15_000;
/** The sweep and the history each see the end of an outage for themselves. */
const SAME_END_MS = 3000;

export function noteAllowances(outage: Outage, allowances: readonly Allowance[], now: number): boolean {
  const [start, end] = [Date.parse(outage.lastInForceAt), outage.endedAt ? Date.parse(outage.endedAt) : now];
  const relevant = allowances.filter((each) => overlaps(each, start, end));
  const merged = [...new Map([...outage.allowances, ...relevant].map((each) => [each.id, each])).values()];
  const before = JSON.stringify(outage.allowances);
  outage.allowances = merged
    .sort((a, b) => a.from.localeCompare(b.from) || a.id.localeCompare(b.id))
    .slice(-MOST_NAMED);
  return JSON.stringify(outage.allowances) !== before;
}

export function noteWoken({ woken }: Outage, names: readonly string[]): boolean {
  const fresh = [...new Set(names)].filter((name) => !woken.named.includes(name));
  woken.count += fresh.length;
  woken.named = [...woken.named, ...fresh].slice(0, MOST_NAMED);
  return fresh.length > 0;
}

/** Once the sweep has been through its pods. A finding stays here after its pod has gone. */
export function noteFindings(outage: Outage, sweep: SweepRecord | undefined, now: number): boolean {
  if (outage.findings || !outage.endedAt || !sweep || sweep.uncheckedSince) return false;
  const end = Date.parse(outage.endedAt);
  if (Date.parse(sweep.enforcingAt) < end - SAME_END_MS || now < end + SAME_END_MS) return false;
  const start = Date.parse(outage.lastInForceAt) - BLIND_SPOT_MS;
  const own = sweep.findings.filter(({ createdAt }) => Date.parse(createdAt) >= start && Date.parse(createdAt) <= end);
  const named = own.slice(0, MOST_NAMED).map(({ namespace, pod, verdict }) => ({ namespace, pod, verdict }));
  outage.findings = { count: own.length, named };
  return true;
}
