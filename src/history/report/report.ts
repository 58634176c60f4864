import type { Config } from '../../config/config.ts';
import type { KubeApi } from '../../kube/api.ts';
import type { Configurations } from '../../objects/webhooks.ts';
import { allPairs, mirrorsIn, skipsPolicy } from '../../plan/source.ts';
import { present, printable } from '../../text.ts';
import { lastTimeOf, sumTallies } from '../store/admission.ts';
import { describeTenants } from '../store/figures.ts';
import { skipsWebhooks } from '../store/gap.ts';
import { droppedFrom, type Ledger } from '../store/outage.ts';
import type { History } from '../store/store.ts';
import {
  type Completeness,
  completeness,
  gapsSince,
  isLogged,
  LONGEST_NOTE,
  outagesSince,
  unknownIn,
} from '../store/unknown.ts';
import { asWrites } from '../store/writes.ts';
import { auditReader } from './audit-event.ts';
import { auditedIn } from './audit-log.ts';
import { inferredIn, windowsOf } from './inferred.ts';
import { type Counted, type Filter, inNamespace, type Line, lineOf, oldestFirst, type Part } from './line.ts';
import { explainedBy, RecordedLines } from './overlap.ts';

/** What the controller stored. */
function recordedIn(ledgers: readonly Ledger[], filter: Filter): Part {
  const lines = ledgers
    .flatMap(({ admissions }) => asWrites(admissions))
    .filter((each) => Date.parse(lastTimeOf(each)) >= filter.since && inNamespace(filter, each.namespace))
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
  const isNarrowed = filter.since > 0 || filter.namespace !== undefined;
  const notes = present(
    dropped > 0 &&
      `The records had no room for ${dropped} of the proxy's fail-opens. Its log and an audit log have them.`,
    isNarrowed &&
      (counted.length > 0 || dropped > 0) &&
      'Recorded counts are those of whole records: they cannot be divided by time or namespace.',
  );
  return { lines, counted, dropped, notes };
}

export interface FullReport extends Completeness {
  /** Oldest first. */
  admissions: Line[];
  counted: Counted[];
  dropped: number;
  /** All that is unknown, and then what else is worth knowing. */
  notes: string[];
}

export interface ReportOptions {
  config: Config;
  configurations: Configurations;
  history: History;
  filter: Filter;
  auditLogs: readonly string[];
  /** What the caller could not read. */
  unknown?: readonly string[];
  /** The most lines to keep of the audit logs, and of inference. */
  room?: number;
}

const INFERENCE_NOTE =
  'For the gaps in the records, lines are inferred from the objects that exist now. That misses what was deleted or overwritten since, and may list writes that were checked. --audit-log lists the calls that failed open.';

/** Everything that was admitted unchecked, each write from the source that knows most about it. */
export async function fullReport(api: KubeApi, options: ReportOptions): Promise<FullReport> {
  const { config, configurations, history, filter, room } = options;
  const outages = outagesSince(history, filter.since);
  const recorded = recordedIn(history.between ? [...outages, history.between] : outages, filter);
  const unreplaced = new RecordedLines(recorded.lines);
  const writesOf = auditReader(config, configurations);
  const audited = await auditedIn(options.auditLogs, { filter, writesOf, recorded: unreplaced, room });
  const windows = windowsOf(gapsSince(history, filter.since), filter.since).filter(
    (window) => skipsWebhooks(window) || !isLogged(audited.spans, window),
  );
  const inferred = await inferredIn(api, {
    ...options,
    mirrors: mirrorsIn(configurations),
    behind: allPairs(config, configurations.find).some(skipsPolicy),
    allowances: outages.flatMap(({ allowances }) => allowances),
    windows,
    isExplained: explainedBy([...recorded.lines, ...audited.lines], audited.spans),
  });
  const known = completeness(
    present(options.unknown, audited.unknown, inferred.notes, unknownIn(history, filter.since, audited.spans)),
  );
  const notes = present(
    outages.length > 0 && describeTenants(outages),
    recorded.notes,
    audited.notes,
    windows.length > 0 && INFERENCE_NOTE,
  );
  return {
    ...known,
    admissions: oldestFirst([...unreplaced.remaining(), ...audited.lines, ...inferred.lines]),
    counted: [...recorded.counted, ...audited.counted],
    dropped: recorded.dropped + audited.dropped + inferred.dropped,
    notes: [...known.unknown, ...notes.map((note) => printable(note, LONGEST_NOTE))],
  };
}
