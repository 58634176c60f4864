import { closeSync, createReadStream, fstatSync, openSync, readSync, statSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { getBOMEncoding, legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { codeOf, messageOf, orNothing, UserError } from '../errors.ts';
import { LARGEST_FILE_BYTES, tooLarge } from './limits.ts';

const CHUNK_BYTES = 2 ** 16;

const PLAIN_WORDS: Record<string, string> = {
  ENOENT: 'no such file',
  EACCES: 'permission denied',
  EISDIR: 'it is a folder',
};

const withPlainBreaks = (text: string): string => text.replace(/\r\n?/g, '\n');

/** Windows tools write a byte order mark, and PowerShell's `>` writes UTF-16. */
export function decodeText(bytes: Buffer): string {
  return withPlainBreaks(legacyHookDecode(bytes));
}

/** What `decodeText` gives, as UTF-8, for text that may be longer than a string can be. */
export function toPlainUtf8(bytes: Buffer): Buffer {
  const encoding = getBOMEncoding(bytes) ?? undefined;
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
export async function collectUpTo(stream: Readable, limit: number): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let total = 0;
  for await (const chunk of stream) {
    total += chunk.length;
    if (total > limit) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function refuse(path: string, what: string, error: unknown): never {
  throw new UserError(`cannot read ${what} ${path}: ${PLAIN_WORDS[codeOf(error) ?? ''] ?? messageOf(error)}`);
}

function refuseSize(path: string, what: string, limit: number): never {
  throw new UserError(`${nameOf(path)}:1: ${tooLarge(what, limit)}`);
}

function readBytes(path: string, what: string, limit: number): Buffer {
  let bytes: Buffer | undefined;
  try {
    bytes = readUpTo(path, limit);
  } catch (error) {
    refuse(path, what, error);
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
  if (process.stdin.readableEnded)
    refuse(path, what, 'standard input can be read only once. Give the other one as a file.');
  // Node gives an empty stream for one.
  if (fstatSync(0).isDirectory()) refuse(path, what, 'standard input is a folder. Give its path in place of -.');
  if (fstatSync(0).size > limit) refuseSize(path, what, limit);
  const bytes = await collectUpTo(process.stdin, limit).catch((error: unknown) => refuse(path, what, error));
  return bytes ?? refuseSize(path, what, limit);
}

export async function readArgument(path: string, what: string): Promise<string> {
  return decodeText(await readArgumentBytes(path, what, LARGEST_FILE_BYTES));
}

/** Empty for what cannot be read. A kustomization may name anything, even a FIFO. */
export function textOrNothing(path: string): string {
  return orNothing(() => (statSync(path).isFile() ? readText(path, 'the file') : '')) ?? '';
}
