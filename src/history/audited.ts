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

/** What the audit logs say was admitted unchecked, and the time that each spans. */
export async function auditedIn(
  paths: readonly string[],
  { filter, writesOf, recorded, room = MOST_LINES }: AuditOptions,
): Promise<Part & { spans: Span[] }> {
  const kept = new BoundedLines(room, fold);
  const counted = new Map<string, Counted>();
  const connections = new Set<string>();

  const isRepeat = ({ auditID, requestReceivedTimestamp }: AuditEvent): boolean => {
    // A client can choose its audit ID, but not the time.
    const id = `${requestReceivedTimestamp} ${auditID.slice(0, 64)}`;
    if (connections.delete(id)) return true;
    const [oldest = ''] = connections.add(id);
    if (connections.size > MOST_CONNECTIONS) connections.delete(oldest);
    return false;
  };
  const take = (event: AuditEvent): void => {
    const writes = writesOf(event);
    if (writes[0]?.line.operation === 'CONNECT' && isRepeat(event)) return;
    for (const write of writes) {
      const { engine, rule, reason, namespace } = write.line;
      if (write.to < filter.since || !inNamespace(filter, namespace)) continue;
      if (write.unlisted) {
        const sort = { engine, rule, reason, unlisted: write.unlisted };
        const key = tallyKey(sort);
        counted.set(key, { ...sort, count: (counted.get(key)?.count ?? 0) + 1, source: 'audit' });
      } else for (const line of recorded.replace(write)) kept.add(line);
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
