import { createReadStream } from 'node:fs';
import { pipeline, type Readable } from 'node:stream';
import { constants, createGunzip } from 'node:zlib';
import { partitioned } from '../../collections.ts';
import { type Period, timeText } from '../../durations.ts';
import { codeOf, messageOf, UserError } from '../../errors.ts';
import { present, someOf } from '../../text.ts';
import { fold, tallyKey } from '../store/admission.ts';
import type { AuditEvent, AuditedWrite } from './audit-event.ts';
import { BATCH_KEYS, eventIn, LINE_PREFIX, OTHER_LOG } from './cloud-events.ts';
import { EntrySplitter, NOT_JSON } from './json-entries.ts';
import { BoundedLines, type Counted, describeCut, type Filter, inNamespace, MOST_LINES, type Part } from './line.ts';
import type { RecordedLines } from './overlap.ts';

const PLAIN_WORDS: Record<string, string> = {
  ENOENT: 'no such file',
  EISDIR: 'it is a folder. Pass each file with its own --audit-log.',
  Z_DATA_ERROR: 'its name ends in .gz, but it is damaged or is not gzip',
  ERR_ENCODING_INVALID_ENCODED_DATA:
    "it is not UTF-8 text. If it is UTF-16, as PowerShell's > writes, save it as UTF-8. If it is compressed, unpack it or pass a gzip file whose name ends in .gz.",
};

export function logName(path: string): string {
  return path === '-' ? 'audit log on standard input' : `audit log ${path}`;
}

function open(path: string): Readable {
  const bytes = path === '-' ? process.stdin : createReadStream(path);
  if (!/\.gz$/i.test(path)) return bytes;
  // So flushed, an archive that is cut off reads like a plain file that is. Errors reach the reader of the last stream.
  return pipeline(bytes, createGunzip({ finishFlush: constants.Z_SYNC_FLUSH }), () => {});
}

async function* textOf(path: string): AsyncGenerator<string> {
  const decoder = new TextDecoder('utf-8', { fatal: true });
  try {
    for await (const bytes of open(path)) yield decoder.decode(bytes, { stream: true });
  } catch (error) {
    throw new UserError(`cannot read the ${logName(path)}: ${PLAIN_WORDS[codeOf(error) ?? ''] ?? messageOf(error)}`);
  }
}

function whyNoEvent(reasons: string[]): string {
  if (reasons.length === 0)
    return 'it is empty. If it is an export, check its time range and that audit logging is on.';
  const cure = reasons.includes(NOT_JSON)
    ? 'CSV, YAML, tables and UTF-16 are not read. Export it as JSON in UTF-8: --output json for aws and az, --format=json for gcloud.'
    : "Pass the API server's audit log, or an export from EKS, AKS or GKE with all its fields.";
  return `its lines are ${reasons.join(', or ')}. ${cure}`;
}

type LogExtent = { span: Period; notes: string[]; unknown: string[] };

/** Hands on each event, and returns the time that the log spans. */
export async function readAuditLog(path: string, take: (event: AuditEvent) => void): Promise<LogExtent> {
  const span = { from: Number.POSITIVE_INFINITY, to: Number.NEGATIVE_INFINITY };
  const skipped = new Map<string, number>();
  const skip = (why: string): void => {
    skipped.set(why, (skipped.get(why) ?? 0) + 1);
  };
  const takeEntry = (entry: unknown): void => {
    const event = eventIn(entry);
    if (typeof event === 'string') {
      skip(event);
      return;
    }
    span.from = Math.min(span.from, event.stageTimestamp);
    span.to = Math.max(span.to, event.stageTimestamp);
    take(event);
  };
  const entries = new EntrySplitter({ batchKeys: BATCH_KEYS, linePrefix: LINE_PREFIX, take: takeEntry, skip });
  for await (const text of textOf(path)) entries.write(text);
  entries.end();

  const log = logName(path);
  if (span.from > span.to)
    throw new UserError(`found no audit event in the ${log}: ${whyNoEvent([...skipped.keys()])}`);
  const extent = `The ${log} spans ${timeText(span.from)} to ${timeText(span.to)}. It is trusted for that time, so pass the log of every API server.`;
  const describe = ([why, count]: [string, number]): string => `Skipped ${count} of the entries in the ${log}: ${why}.`;
  const [other, unread] = partitioned([...skipped], ([why]) => why === OTHER_LOG);
  return { span, notes: [extent, ...other.map(describe)], unknown: unread.map(describe) };
}

/** A connection is logged when it opens and when it closes. This many are remembered in between. */
const MOST_CONNECTIONS = 10_000;
const MOST_STRAYS = 100;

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
): Promise<Part & { spans: Period[]; unknown: string[] }> {
  const kept = new BoundedLines(room, fold);
  const counted = new Map<string, Counted>();
  const isRepeat = repeats();
  const strays = new Set<string>();

  const tally = ({ line: { engine, rule, reason }, unlisted }: AuditedWrite): void => {
    const sort = { engine, rule, reason, unlisted };
    const key = tallyKey(sort);
    counted.set(key, { ...sort, count: (counted.get(key)?.count ?? 0) + 1, source: 'audit' });
  };
  const keep = (write: AuditedWrite): void => {
    if (write.stray) {
      if (!write.unlisted && strays.size < MOST_STRAYS) strays.add(write.stray);
    } else if (write.unlisted) tally(write);
    else for (const line of recorded.replace(write)) kept.add(line);
  };
  const take = (event: AuditEvent): void => {
    const writes = writesOf(event).filter(({ to, line }) => to >= filter.since && inNamespace(filter, line.namespace));
    if (writes[0]?.line.operation === 'CONNECT' && isRepeat(event)) return;
    for (const write of writes) keep(write);
  };

  const logs = [];
  for (const path of new Set(paths)) logs.push(await readAuditLog(path, take));
  const { lines, dropped } = kept.finish();
  const unknown = present(
    ...logs.map((log) => log.unknown),
    strays.size > 0 &&
      `Writes are left out that passed ${someOf([...strays])}. No webhook has such a name now, so it is not known whether it was an engine's.`,
    describeCut('audit', dropped, room),
  );
  return {
    lines,
    dropped,
    counted: [...counted.values()],
    notes: logs.flatMap((log) => log.notes),
    unknown,
    spans: logs.map(({ span }) => span),
  };
}
