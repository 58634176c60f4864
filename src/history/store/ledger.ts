import { unique } from '../../collections.ts';
import { BLIND_SPOT_MS, type SweepRecord } from '../../recovery/findings.ts';
import { type Allowance, overlaps } from '../../verdict/allowance.ts';
import {
  type Admission,
  fairShare,
  fold,
  lastTimeOf,
  OTHER_RULES,
  sumTallies,
  type Tally,
  totalOf,
} from './admission.ts';
import type { Gap, Ledger, Outage } from './outage.ts';

/** About 3,000 lines. With the rest of a record that stays below a ConfigMap's 1 MiB. */
export const LINE_BYTES = 640 * 1024;
const RECORD_BYTES = 960 * 1024;
const CURSOR_BYTES = 256 * 1024;
const MOST_TALLIES = 400;
const MOST_GAPS = 50;
/** Gaps of one sort that are closer than this are one. */
const JOIN_MS = 10_000;

export function bytesOf(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value));
}

/** A gap only ever grows: past the limit, the last one of its kind takes in the new one. */
export function noteGap({ gaps }: Ledger, gap: Gap): void {
  const full = gaps.length >= MOST_GAPS;
  const known = gaps.findLast(({ kind, detail }) => kind === gap.kind && (full || detail === gap.detail));
  if (known && (full || Date.parse(gap.from) - Date.parse(known.to) <= JOIN_MS)) {
    const times = [known.from, known.to, gap.from, gap.to].sort();
    Object.assign(known, { from: times[0], to: times[3] });
  } else {
    gaps.push({ ...gap });
  }
}

/** Adds fail-opens, and brings the record within its bounds. It notes the time of any lines that have to make room. */
export function enter(ledger: Ledger, admissions: readonly Admission[], tallies: readonly Tally[]): void {
  const sums = sumTallies([...ledger.tallies, ...tallies]);
  ledger.tallies = sumTallies(
    sums.map((each, index) => (index < MOST_TALLIES ? each : { ...each, rule: OTHER_RULES })),
  );
  // The first is the one that was read longest ago.
  while (ledger.cursors.length > 1 && bytesOf(ledger.cursors) > CURSOR_BYTES) ledger.cursors = ledger.cursors.slice(1);
  const lines = fold([...ledger.admissions, ...admissions]);
  const room = Math.min(LINE_BYTES, RECORD_BYTES - bytesOf({ ...ledger, admissions: [] }));
  ledger.admissions = fairShare(lines, room, (line) => bytesOf(line) + 1);
  if (totalOf(ledger.admissions) === totalOf(lines)) return;
  const kept = new Set(ledger.admissions);
  const lost = lines.filter((line) => !kept.has(line));
  const to = lost.map(lastTimeOf).sort().at(-1) as string;
  noteGap(ledger, { kind: 'dropped', from: (lost[0] as Admission).at, to });
}

// What an outage's record takes from other sources. Each function says whether it changed the record.

const MOST_NAMED = 50;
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
  const fresh = unique(names).filter((name) => !woken.named.includes(name));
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
