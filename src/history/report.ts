import type { Config } from '../config/config.ts';
import type { KubeApi } from '../kube/api.ts';
import type { FoundMirror } from '../mirror/source.ts';
import { printable } from '../text.ts';
import { auditReader } from './audit-event.ts';
import { auditedIn } from './audited.ts';
import { windowsOf } from './footprints.ts';
import { inferredIn } from './inferred.ts';
import { type Counted, type Filter, type Line, oldestFirst } from './line.ts';
import { explainedBy, RecordedLines } from './overlap.ts';
import { recordedIn } from './recorded.ts';
import type { History } from './store.ts';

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
