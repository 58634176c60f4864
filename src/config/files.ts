import { closeSync, createReadStream, fstatSync, openSync, readSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { codeOf, messageOf, UserError } from '../errors.ts';
import { LARGEST_FILE_BYTES, tooLarge } from './limits.ts';

const CHUNK_BYTES = 2 ** 16;

const PLAIN_WORDS: Record<string, string> = {
  ENOENT: 'no such file',
  EACCES: 'permission denied',
  EISDIR: 'it is a folder',
};

/** Windows tools write a byte order mark, and PowerShell's `>` writes UTF-16. */
function markedEncoding(bytes: Buffer): string | undefined {
  const mark = bytes.length >= 2 ? bytes.readUInt16BE(0) : 0;
  return { 65534: 'utf-16le', 65279: 'utf-16be', 61371: 'utf-8' }[mark];
}

const withPlainBreaks = (text: string): string => text.replace(/\r\n?/g, '\n');

export function decodeText(bytes: Buffer): string {
  return withPlainBreaks(new TextDecoder(markedEncoding(bytes)).decode(bytes));
}

/** What `decodeText` gives, as UTF-8, for text that may be longer than a string can be. */
export function toPlainUtf8(bytes: Buffer): Buffer {
  const encoding = markedEncoding(bytes);
  if (!encoding && !bytes.includes('\r')) return bytes;
  const decoder = new TextDecoder(encoding);
  const parts: Buffer[] = [];
  let held = '';
  for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
    const stream = start + CHUNK_BYTES < bytes.length;
    const text = held + decoder.decode(bytes.subarray(start, start + CHUNK_BYTES), { stream });
    // Its line feed may be in the next chunk.
    held = stream && text.endsWith('\r') ? '\r' : '';
    parts.push(Buffer.from(withPlainBreaks(held ? text.slice(0, -1) : text)));
  }
  return Buffer.concat(parts);
}

/** What a path is called before a line number. */
export function nameOf(path: string): string {
  return path === '-' ? 'stdin' : path;
}

function unreadable(path: string, what: string, error: unknown): UserError {
  return new UserError(`cannot read ${what} ${path}: ${PLAIN_WORDS[codeOf(error) ?? ''] ?? messageOf(error)}`);
}

/** Undefined past the limit. A pipe or a device tells no size, and may have no end. */
function readUpTo(path: string, limit: number): Buffer | undefined {
  const file = openSync(path, 'r');
  try {
    const { size } = fstatSync(file);
    const chunks: Buffer[] = [];
    for (let total = 0; Math.max(total, size) <= limit; ) {
      const chunk = Buffer.allocUnsafe(Math.max(size - total, CHUNK_BYTES));
      const length = readSync(file, chunk);
      if (length === 0) return chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
      // A short read is copied, so that a slow pipe does not hold a whole chunk for each line.
      chunks.push(length < chunk.length ? Buffer.from(chunk.subarray(0, length)) : chunk);
      total += length;
    }
    return undefined;
  } finally {
    closeSync(file);
  }
}

/** Undefined past the limit. */
async function collectUpTo(stream: Readable, limit: number): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let total = 0;
  for await (const chunk of stream) {
    total += chunk.length;
    if (total > limit) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

async function readStandardInput(limit: number): Promise<Buffer | undefined> {
  if (process.stdin.readableEnded)
    throw new Error('standard input can be read only once. Give the other one as a file.');
  const stats = fstatSync(0);
  // Node gives an empty stream for one.
  if (stats.isDirectory()) throw new Error('standard input is a folder. Give its path in place of -.');
  return stats.size > limit ? undefined : collectUpTo(process.stdin, limit);
}

function refuseSize(path: string, what: string, limit: number): never {
  throw new UserError(`${nameOf(path)}:1: ${tooLarge(what, limit)}`);
}

function readBytes(path: string, what: string, limit: number): Buffer {
  let bytes: Buffer | undefined;
  try {
    bytes = readUpTo(path, limit);
  } catch (error) {
    throw unreadable(path, what, error);
  }
  return bytes ?? refuseSize(path, what, limit);
}

/** `what` names the file's purpose in the error. */
export function readText(path: string, what: string): string {
  return decodeText(readBytes(path, what, LARGEST_FILE_BYTES));
}

/** Undefined where `readText` throws. */
export async function textIfReadable(path: string): Promise<string | undefined> {
  const bytes = await collectUpTo(createReadStream(path), LARGEST_FILE_BYTES).catch(() => undefined);
  return bytes && decodeText(bytes);
}

/** For a path from the command line, where `-` is standard input. */
export async function readArgumentBytes(path: string, what: string, limit: number): Promise<Buffer> {
  if (path !== '-') return readBytes(path, what, limit);
  const bytes = await readStandardInput(limit).catch((error: unknown) => Promise.reject(unreadable(path, what, error)));
  return bytes ?? refuseSize(path, what, limit);
}

export async function readArgument(path: string, what: string): Promise<string> {
  return decodeText(await readArgumentBytes(path, what, LARGEST_FILE_BYTES));
}
