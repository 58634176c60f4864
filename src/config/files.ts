import { readFileSync } from 'node:fs';
import { codeOf, messageOf, UserError } from '../errors.ts';

const PLAIN_WORDS: Record<string, string> = {
  ENOENT: 'no such file',
  EACCES: 'permission denied',
  EISDIR: 'it is a folder',
};

/** Windows tools write a byte order mark, and PowerShell's `>` writes UTF-16. */
export function decodeText(bytes: Buffer): string {
  const mark = bytes.length >= 2 ? bytes.readUInt16BE(0) : 0;
  const encoding = { 65534: 'utf-16le', 65279: 'utf-16be' }[mark] ?? 'utf-8';
  return new TextDecoder(encoding).decode(bytes).replace(/\r\n?/g, '\n');
}

/** `what` names the file's purpose in the error. The path `-` is standard input. */
export function readText(path: string, what: string): string {
  try {
    return decodeText(readFileSync(path === '-' ? 0 : path));
  } catch (error) {
    throw new UserError(`cannot read ${what} ${path}: ${PLAIN_WORDS[codeOf(error) ?? ''] ?? messageOf(error)}`);
  }
}
