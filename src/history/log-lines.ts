import { createReadStream } from 'node:fs';
import { pipeline, type Readable } from 'node:stream';
import { constants, createGunzip } from 'node:zlib';
import { codeOf, messageOf, UserError } from '../errors.ts';

/** In characters. An event can hold an object of 3 MiB twice, and a line can hold a batch of events. */
export const LONGEST_LINE = 16 * 2 ** 20;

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

/**
 * The lines of a file or of standard input. Not `readline`, which holds a line of any length in memory: one that is
 * too long is cut, a little past the limit.
 */
export async function* logLines(path: string): AsyncGenerator<string> {
  let line = '';
  for await (const text of textOf(path)) {
    const [more, ...next] = text.split(/\r\n?|\n/);
    if (line.length <= LONGEST_LINE) line += more;
    for (const start of next) {
      yield line;
      line = start;
    }
  }
  yield line;
}
