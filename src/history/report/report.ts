import type { Config } from '../../config/config.ts';
import type { KubeApi } from '../../kube/api.ts';
import type { FoundMirror } from '../../plan/source.ts';
import { printable } from '../../text.ts';
import { lastTimeOf, sumTallies } from '../store/admission.ts';
import { describeGap, droppedFrom, type Gap, type Outage } from '../store/outage.ts';
import type { History } from '../store/store.ts';
import { auditReader } from './audit-event.ts';
import { auditedIn } from './audit-log.ts';
import { inferredIn, windowsOf } from './inferred.ts';
import { type Counted, type Filter, inNamespace, type Line, lineOf, oldestFirst, type Part } from './line.ts';
import { explainedBy, RecordedLines } from './overlap.ts';

export interface Recorded extends Part {
  /** Those that reach into the time that was asked for. */
  gaps: Gap[];
  allowances: Outage['allowances'];
}

/** What the controller stored, and all that it knows to be missing from that. */
export function recordedIn(history: History, filter: Filter): Recorded {
  const inRange = (time: string | undefined): boolean => time === undefined || Date.parse(time) >= filter.since;
  const outages = history.outages.filter(
    ({ endedAt, admissions, gaps }) =>
      inRange(endedAt) || admissions.map(lastTimeOf).some(inRange) || gaps.some(({ to }) => inRange(to)),
  );
  const ledgers = history.between ? [...outages, history.between] : outages;
  const lines = ledgers
    .flatMap(({ admissions }) => admissions)
    .filter((each) => inRange(lastTimeOf(each)) && inNamespace(filter, each.namespace))
    .map((each) => lineOf(each, 'recorded'));
  const counted = sumTallies(ledgers.flatMap(({ tallies }) => tallies.filter(({ unlisted }) => unlisted))).map(
    ({ engine, rule, reason, unlisted = '', count }) => ({
      engine: printable(engine),
      rule: printable(rule),
      reason: printable(reason),
      unlisted: printable(unlisted),
      count,
      source: 'recorded' as const,
    }),
  );
  const dropped = ledgers.reduce((sum, ledger) => sum + droppedFrom(ledger), 0);
  const gaps = ledgers
    .flatMap((ledger) => ledger.gaps)
    .filter(({ to }) => inRange(to))
    .sort((a, b) => Date.parse(a.from) - Date.parse(b.from));

  const notes = [...gaps.map(describeGap), ...history.unreadable.map((why) => `A record is left out: ${why}`)];
  if (dropped > 0)
    notes.push(`The records had no room for ${dropped} of the proxy's fail-opens. Its log and an audit log have them.`);
  // It is not always the oldest outage that makes room.
  const newest = history.outages.at(-1)?.lastInForceAt;
  if (history.forgotten > 0 && inRange(newest))
    notes.push(`To make room, the history has forgotten ${history.forgotten} of its outages before ${newest}.`);
  if ((filter.since > 0 || filter.namespace !== undefined) && (counted.length > 0 || dropped > 0))
    notes.push('Recorded counts are those of whole records: they cannot be divided by time or namespace.');
  return { lines, counted, dropped, notes, gaps, allowances: outages.flatMap(({ allowances }) => allowances) };
}

export interface FullReport {
  /** Oldest first. */
  admissions: Line[];
  counted: Counted[];
  dropped: number;
  notes: string[];
}

export interface ReportOptions {
  config: Config;
  mirrors: readonly FoundMirror[];
  history: History;
  filter: Filter;
  auditLogs: readonly string[];
  /** The most lines to keep of the audit logs, and of inference. */
  room?: number;
}

/** Room for the name of every kind in a cluster. */
const LONGEST_NOTE = 20_000;
const INFERENCE_NOTE =
  'For the gaps in the records, lines are inferred from the objects that exist now. That misses what was deleted or overwritten since, and may list writes that were checked. --audit-log tells exactly.';

/** Everything that was admitted unchecked, each write from the source that knows most about it. */
export async function fullReport(api: KubeApi, options: ReportOptions): Promise<FullReport> {
  const { config, mirrors, filter, room } = options;
  const recorded = recordedIn(options.history, filter);
  const unreplaced = new RecordedLines(recorded.lines);
  const writesOf = auditReader(config, mirrors);
  const audited = await auditedIn(options.auditLogs, { filter, writesOf, recorded: unreplaced, room });
  const windows = windowsOf(recorded.gaps, filter.since).filter(
    // A write in the window's first or last second must be in the log too.
    (window) => !audited.spans.some(({ from, to }) => from <= window.from - 1000 && window.to + 1000 <= to),
  );
  const isExplained = explainedBy([...recorded.lines, ...audited.lines], audited.spans);
  const inferred = await inferredIn(api, { ...options, allowances: recorded.allowances, windows, isExplained });
  const caveat = windows.length > 0 ? [INFERENCE_NOTE] : [];
  const notes = [...recorded.notes, ...audited.notes, ...caveat, ...inferred.notes];
  return {
    admissions: oldestFirst([...unreplaced.remaining(), ...audited.lines, ...inferred.lines]),
    counted: [...recorded.counted, ...audited.counted],
    dropped: recorded.dropped + audited.dropped + inferred.dropped,
    notes: notes.map((note) => printable(note, LONGEST_NOTE)),
  };
}
