import { UserError } from '../errors.ts';
import { printable } from '../text.ts';
import { isRecord } from '../wire/json.ts';
import { inMib, LARGEST_DOCUMENT_BYTES, MOST_OBJECTS } from './limits.ts';
import type { YamlFile } from './yaml.ts';

/** A List larger than this is read in parts. A tree of this size dies young, which costs the collector least. */
export const PART_BYTES = 2 ** 17;
/** A parser's reason can quote the input. */
const LONGEST_MESSAGE = 400;

/** Offsets in the bytes of a file. */
export interface Span {
  start: number;
  end: number;
}

/** A document, or an item of one. */
export interface Parsed {
  /** A List or an array may have been left without its items. */
  value: unknown;
  line: number;
  /** Of a List or an array. */
  items(): Iterable<Parsed>;
}

export function isList(value: unknown): value is { kind: string; apiVersion?: unknown; items: unknown[] | null } {
  if (!isRecord(value)) return false;
  const { kind, items } = value;
  return typeof kind === 'string' && kind.endsWith('List') && (Array.isArray(items) || items === null);
}

/** A string is searched several times faster than a buffer. */
function breaksIn(bytes: Buffer, start: number, end: number): number {
  let breaks = 0;
  for (let from = start; from < end; from += PART_BYTES) {
    const text = bytes.toString('latin1', from, Math.min(from + PART_BYTES, end));
    for (let at = text.indexOf('\n'); at !== -1; at = text.indexOf('\n', at + 1)) breaks++;
  }
  return breaks;
}

/** A fault at a line of a manifest. */
export class ManifestError extends UserError {
  readonly at: string;
  readonly reason: string;

  constructor(at: string, reason: string) {
    super(`${at}: ${reason}`);
    this.at = at;
    this.reason = reason;
  }
}

/** One reading of a manifest: its UTF-8 bytes, its lines, and how much of the limits it has used. */
export class ManifestFile implements YamlFile {
  readonly bytes: Buffer;
  aliased = 0;
  readonly #file: string;
  #objects = 0;
  #offset = 0;
  #line = 1;

  constructor(bytes: Buffer, file: string) {
    this.bytes = bytes;
    this.#file = file;
  }

  /** Counts from the offset that was last asked for, so reading in order takes one pass. */
  lineAt(offset: number): number {
    const breaks = breaksIn(this.bytes, Math.min(offset, this.#offset), Math.max(offset, this.#offset));
    this.#line += offset < this.#offset ? -breaks : breaks;
    this.#offset = offset;
    return this.#line;
  }

  at(line: number): string {
    return `${this.#file}:${line}`;
  }

  fail(line: number, message: string): never {
    throw new ManifestError(this.at(line), printable(message, LONGEST_MESSAGE));
  }

  /** For a parser to take at once. */
  text({ start, end }: Span): string {
    if (end - start <= LARGEST_DOCUMENT_BYTES) return this.bytes.toString('utf8', start, end);
    return this.fail(
      this.lineAt(start),
      `this document is larger than ${inMib(LARGEST_DOCUMENT_BYTES)}, which is the limit for all but a complete List as \`kubectl get -o json\` or \`-o yaml\` prints it. Split it.`,
    );
  }

  /** Notes a document or an item that starts at `offset`. */
  count(offset: number): void {
    if (++this.#objects <= MOST_OBJECTS) return;
    const most = MOST_OBJECTS.toLocaleString('en-US');
    this.fail(this.lineAt(offset), `this file has more than ${most} objects, which is the limit. Pass fewer kinds.`);
  }
}
