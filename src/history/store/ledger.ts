import { unique } from '../../collections.ts';
import { BLIND_SPOT_MS, type SweepRecord } from '../../recovery/findings.ts';
import { compareText } from '../../text.ts';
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
import type { CountingRound } from './api-servers.ts';
import type { Gap } from './gap.ts';
import type { Ledger, Outage } from './outage.ts';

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

function widen(gap: Gap, other: Gap): void {
  const times = [gap.from, gap.to, other.from, other.to].sort();
  Object.assign(gap, { from: times[0], to: times[3] });
}

/** A gap only ever grows: past the limit, the oldest two of one kind become one. Returns from when on this one is news. */
export function noteGap({ gaps }: Ledger, gap: Gap): number {
  const known = gaps.findLast(({ kind, detail }) => kind === gap.kind && detail === gap.detail);
  const joins = known && Date.parse(gap.from) - Date.parse(known.to) <= JOIN_MS;
  const newsFrom = Date.parse(joins && known.from <= gap.from ? known.to : gap.from);
  if (joins) widen(known, gap);
  else if (gaps.push({ ...gap }) > MOST_GAPS) joinOldest(gaps);
  return newsFrom;
}

function joinOldest(gaps: Gap[]): void {
  const firstLike = ({ kind }: Gap): Gap => gaps.find((each) => each.kind === kind) as Gap;
  const [second] = gaps.splice(
    gaps.findIndex((each) => firstLike(each) !== each),
    1,
  ) as [Gap];
  widen(firstLike(second), second);
}

/** Adds fail-opens, and brings the record within its bounds. It notes the time of any lines that have to make room. */
export function enter(
  ledger: Ledger,
  admissions: readonly Admission[],
  tallies: readonly Tally[],
  lineBytes = LINE_BYTES,
): void {
  const sums = sumTallies([...ledger.tallies, ...tallies]);
  ledger.tallies = sumTallies(
    sums.map((each, index) => (index < MOST_TALLIES ? each : { ...each, rule: OTHER_RULES })),
  );
  // The first is the one that was read longest ago.
  while (ledger.cursors.length > 1 && bytesOf(ledger.cursors) > CURSOR_BYTES) ledger.cursors = ledger.cursors.slice(1);
  const lines = fold([...ledger.admissions, ...admissions]);
  const room = Math.min(lineBytes, RECORD_BYTES - bytesOf({ ...ledger, admissions: [] }));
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
  outage.allowances = merged.sort((a, b) => compareText(a.from, b.from) || compareText(a.id, b.id)).slice(-MOST_NAMED);
  return JSON.stringify(outage.allowances) !== before;
}

export function noteIgnoring(outage: Outage, webhooks: readonly string[]): boolean {
  const before = outage.ignoring;
  outage.ignoring = unique([...(before ?? []), ...webhooks]).slice(0, MOST_NAMED);
  return outage.ignoring.length !== before?.length;
}

/** By a round that began after the outage had ended. A later one that fails takes nothing from one that was whole. */
export function noteUndercount(outage: Outage, round: CountingRound | undefined): boolean {
  const { lastInForceAt, endedAt, undercounted: before } = outage;
  if (!round || !endedAt || round.startedAt < Date.parse(endedAt) || before === null) return false;
  const restarted = round.wholeSince > Date.parse(lastInForceAt);
  outage.undercounted =
    round.problem ?? (restarted ? 'an API server started meanwhile, or had not been read before' : null);
  return outage.undercounted !== before;
}

export function noteWoken({ woken }: Outage, names: readonly string[]): boolean {
  const fresh = unique(names).filter((name) => !woken.named.includes(name));
  woken.count += fresh.length;
  woken.named = [...woken.named, ...fresh].slice(0, MOST_NAMED);
  return fresh.length > 0;
}

/** Once the sweep has been through its pods, and again if it finds more. A finding stays here after its pod has gone. */
export function noteFindings(outage: Outage, sweep: SweepRecord | undefined, now: number): boolean {
  const { findings: known, lastInForceAt, endedAt, gaps } = outage;
  if (!endedAt || !sweep || sweep.uncheckedSince) return false;
  const end = Math.max(Date.parse(endedAt), ...gaps.map(({ to }) => Date.parse(to)));
  if (Date.parse(sweep.enforcingAt) < end - SAME_END_MS || now < end + SAME_END_MS) return false;
  const start = Math.min(Date.parse(lastInForceAt), ...gaps.map(({ from }) => Date.parse(from))) - BLIND_SPOT_MS;
  const own = sweep.findings.filter(({ createdAt }) => Date.parse(createdAt) >= start && Date.parse(createdAt) <= end);
  const all = [...(known?.named ?? []), ...own].map(({ namespace, pod, verdict }) => ({ namespace, pod, verdict }));
  const distinct = [...new Map(all.map((each) => [`${each.namespace}/${each.pod}`, each])).values()];
  const count = Math.max(distinct.length, known?.count ?? 0);
  if (count === known?.count) return false;
  outage.findings = { count, named: distinct.slice(0, MOST_NAMED) };
  return true;
}
