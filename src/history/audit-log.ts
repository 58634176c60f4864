import { UserError } from '../errors.ts';
import { isRecord } from '../wire/json.ts';
import { type AuditEvent, auditEventSchema, FAIL_OPEN_MARK } from './audit-event.ts';
import { type Span, timeText } from './line.ts';
import { LONGEST_LINE, logLines, logName } from './log-lines.ts';

const STAGE_TIME = /"stageTimestamp":\s*"([^"]{1,40})"/g;
const TOO_LONG = `longer than ${LONGEST_LINE / 2 ** 20} MiB`;

/** A line holds an event, or a batch as the webhook backend sends it. */
function parseEvents(text: string): AuditEvent[] {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return [];
  }
  const items = isRecord(value) && value.kind === 'EventList' ? value.items : value;
  return [items].flat().flatMap((item) => auditEventSchema.safeParse(item).data ?? []);
}

/** The times of a line that looks whole, at a fraction of the cost of parsing it. */
function skim(text: string): number[] {
  if (!text.startsWith('{') || !text.endsWith('}')) return [];
  return [...text.matchAll(STAGE_TIME)].map(([, time = '']) => Date.parse(time)).filter(Number.isFinite);
}

/** Hands on each event that may tell of a fail-open, and returns the time that the log spans. */
export async function readAuditLog(
  path: string,
  take: (event: AuditEvent) => void,
): Promise<{ span: Span; notes: string[] }> {
  const span = { from: Number.POSITIVE_INFINITY, to: Number.NEGATIVE_INFINITY };
  let [tooLong, foreign, cutOff] = [0, 0, false];
  for await (const { text, ended } of logLines(path)) {
    if (text === undefined) {
      tooLong++;
      continue;
    }
    // Skimming would also take events that a log shipper has wrapped, so it waits until one has been read in full.
    let times = Number.isFinite(span.from) && ended && !text.includes(FAIL_OPEN_MARK) ? skim(text) : [];
    if (times.length === 0) {
      const events = parseEvents(text);
      for (const event of events) take(event);
      times = events.map(({ stageTimestamp }) => stageTimestamp);
    }
    for (const time of times) [span.from, span.to] = [Math.min(span.from, time), Math.max(span.to, time)];
    if (times.length > 0) continue;
    if (!ended && text.startsWith('{')) cutOff = true;
    else foreign++;
  }

  const log = `audit log ${logName(path)}`;
  if (!Number.isFinite(span.from)) {
    const empty = foreign === 0 && !cutOff;
    const why = tooLong > 0 ? `it has a line ${TOO_LONG}` : empty ? 'it is empty' : 'no line is one';
    throw new UserError(
      `found no audit event in the ${log}: ${why}. It must have one JSON event on each line, as the API server writes them.`,
    );
  }
  const notes = [`The ${log} spans ${timeText(span.from)} to ${timeText(span.to)}. Nothing is inferred for that time.`];
  if (foreign > 0) notes.push(`The ${log} has lines that are no audit event: ${foreign} skipped.`);
  if (tooLong > 0) notes.push(`The ${log} has lines ${TOO_LONG}: ${tooLong} skipped.`);
  if (cutOff) notes.push(`The last line of the ${log} is cut off, and was skipped.`);
  return { span, notes };
}
