import { UserError } from '../errors.ts';
import { isRecord } from '../wire/json.ts';
import { type AuditEvent, auditEventSchema } from './audit-event.ts';
import { type Span, timeText } from './line.ts';
import { LONGEST_LINE, logLines, logName } from './log-lines.ts';

const TOO_LONG = `longer than ${LONGEST_LINE / 2 ** 20} MiB`;
const NOT_JSON = 'cut off or not JSON';
const NO_EVENT = 'JSON, but no audit event';

/** A line holds an event, or a batch as the webhook backend sends it. A string says why something is skipped. */
function eventsIn(line: string): (AuditEvent | string)[] {
  if (line.length > LONGEST_LINE) return [TOO_LONG];
  // This also takes off the byte order mark of a file that was appended to another.
  const text = line.trim();
  if (text === '') return [];
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return [NOT_JSON];
  }
  const items = isRecord(value) && value.kind === 'EventList' ? (value.items ?? []) : value;
  return [items].flat().map((item) => auditEventSchema.safeParse(item).data ?? NO_EVENT);
}

/** Hands on each event, and returns the time that the log spans. */
export async function readAuditLog(
  path: string,
  take: (event: AuditEvent) => void,
): Promise<{ span: Span; notes: string[] }> {
  const span = { from: Number.POSITIVE_INFINITY, to: Number.NEGATIVE_INFINITY };
  const skipped = new Map<string, number>();
  for await (const line of logLines(path)) {
    for (const event of eventsIn(line)) {
      if (typeof event === 'string') {
        skipped.set(event, (skipped.get(event) ?? 0) + 1);
        continue;
      }
      span.from = Math.min(span.from, event.stageTimestamp);
      span.to = Math.max(span.to, event.stageTimestamp);
      take(event);
    }
  }

  const log = logName(path);
  if (span.from > span.to) {
    const why = skipped.size > 0 ? `its lines are ${[...skipped.keys()].join(', or ')}` : 'it is empty';
    throw new UserError(
      `found no audit event in the ${log}: ${why}. It must have one JSON event on each line, as the API server writes them. \`jq -c '.. | select(.auditID?)'\` makes that of JSON that is indented or wraps the events.`,
    );
  }
  const notes = [
    `The ${log} spans ${timeText(span.from)} to ${timeText(span.to)}. Nothing is inferred for that time, so pass the log of every API server.`,
    ...[...skipped].map(([why, count]) => `Skipped ${count} of the entries in the ${log}: ${why}.`),
  ];
  return { span, notes };
}
