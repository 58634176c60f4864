import { createReadStream } from 'node:fs';
import { pipeline, type Readable } from 'node:stream';
import { constants, createGunzip } from 'node:zlib';
import { codeOf, messageOf, UserError } from '../errors.ts';

/** In characters. An event can hold an object of 3 MiB twice, and a line can hold a batch of events. */
export const LONGEST_LINE = 16 * 2 ** 20;

const GZIP_MARK = 0x1f8b;
/** PowerShell's `>` writes UTF-16. */
const ENCODINGS: Record<number, string> = { 65534: 'utf-16le', 65279: 'utf-16be' };
const PLAIN_WORDS: Record<string, string> = {
  ENOENT: 'no such file',
  EACCES: 'permission denied',
  EISDIR: 'it is a folder',
  Z_DATA_ERROR: 'its name ends in .gz, but it is damaged or is not gzip',
};

export interface LogLine {
  /** Trimmed, and never empty. Undefined if it is longer than the limit. */
  text: string | undefined;
  /** False if the file ends within it. */
  ended: boolean;
}

export function logName(path: string): string {
  return path === '-' ? 'on standard input' : path;
}

function open(path: string): Readable {
  const bytes = path === '-' ? process.stdin : createReadStream(path);
  if (!/\.gz$/i.test(path)) return bytes;
  // So flushed, an archive that is cut off reads like a plain file that is. Errors reach the reader of the last stream.
  return pipeline(bytes, createGunzip({ finishFlush: constants.Z_SYNC_FLUSH }), () => {});
}

async function* decode(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  for await (const chunk of chunks) {
    if (!decoder) {
      const mark = chunk.length >= 2 ? chunk.readUInt16BE(0) : 0;
      if (mark === GZIP_MARK) throw new Error('it is compressed. Unpack it, or pass a file whose name ends in .gz');
      decoder = new TextDecoder(ENCODINGS[mark]);
    }
    yield decoder.decode(chunk, { stream: true });
  }
}

/** The lines of a file or of standard input. Not `readline`, which holds a line of any length in memory. */
export async function* logLines(path: string, longest = LONGEST_LINE): AsyncGenerator<LogLine> {
  let pending: string | undefined = '';
  try {
    for await (const chunk of decode(open(path))) {
      for (const [index, piece] of chunk.split(/[\r\n]/).entries()) {
        if (index > 0) {
          const text = pending?.trim();
          if (text !== '') yield { text, ended: true };
          pending = '';
        }
        if (pending !== undefined) pending = pending.length + piece.length > longest ? undefined : pending + piece;
      }
    }
  } catch (error) {
    const why = PLAIN_WORDS[codeOf(error) ?? ''] ?? messageOf(error);
    throw new UserError(`cannot read the audit log ${logName(path)}: ${why}`);
  }
  const text = pending?.trim();
  if (text !== '') yield { text, ended: false };
}
