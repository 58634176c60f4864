import { fold, tallyKey } from './admission.ts';
import type { AuditEvent, AuditedWrite } from './audit-event.ts';
import { readAuditLog } from './audit-log.ts';
import {
  BoundedLines,
  type Counted,
  describeCut,
  type Filter,
  inNamespace,
  MOST_LINES,
  type Part,
  type Span,
} from './line.ts';
import type { RecordedLines } from './overlap.ts';

/** A connection is logged when it opens and when it closes. This many are remembered in between. */
const MOST_CONNECTIONS = 10_000;

export interface AuditOptions {
  filter: Filter;
  writesOf(event: AuditEvent): AuditedWrite[];
  /** Loses the lines that the logs replace. */
  recorded: RecordedLines;
  room?: number;
}

/** Tells whether an event is the second of its connection. */
function repeats(): (event: AuditEvent) => boolean {
  const open = new Set<string>();
  return ({ auditID, requestReceivedTimestamp }) => {
    // A client can choose its audit ID, but not the time.
    const id = `${requestReceivedTimestamp} ${auditID.slice(0, 64)}`;
    if (open.delete(id)) return true;
    const [oldest = ''] = open.add(id);
    if (open.size > MOST_CONNECTIONS) open.delete(oldest);
    return false;
  };
}

/** What the audit logs say was admitted unchecked, and the time that each spans. */
export async function auditedIn(
  paths: readonly string[],
  { filter, writesOf, recorded, room = MOST_LINES }: AuditOptions,
): Promise<Part & { spans: Span[] }> {
  const kept = new BoundedLines(room, fold);
  const counted = new Map<string, Counted>();
  const isRepeat = repeats();

  const tally = ({ line: { engine, rule, reason }, unlisted }: AuditedWrite): void => {
    const sort = { engine, rule, reason, unlisted };
    const key = tallyKey(sort);
    counted.set(key, { ...sort, count: (counted.get(key)?.count ?? 0) + 1, source: 'audit' });
  };
  const take = (event: AuditEvent): void => {
    const writes = writesOf(event).filter(({ to, line }) => to >= filter.since && inNamespace(filter, line.namespace));
    if (writes[0]?.line.operation === 'CONNECT' && isRepeat(event)) return;
    for (const write of writes) {
      if (write.unlisted) tally(write);
      else for (const line of recorded.replace(write)) kept.add(line);
    }
  };

  const logs = [];
  for (const path of new Set(paths)) logs.push(await readAuditLog(path, take));
  const { lines, dropped } = kept.finish();
  return {
    lines,
    dropped,
    counted: [...counted.values()],
    notes: [...logs.flatMap(({ notes }) => notes), ...describeCut('audit', dropped, room)],
    spans: logs.map(({ span }) => span),
  };
}
