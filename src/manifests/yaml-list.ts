// Reads a large YAML List a few items at a time. It is cut by indentation alone: a cut inside quotes or brackets leaves
// a part that does not parse, so a wrong guess never changes what is read.
import { randomUUID } from 'node:crypto';
import { orNothing } from '../errors.ts';
import { isRecord } from '../wire/json.ts';
import { LARGEST_DOCUMENT_BYTES } from './limits.ts';
import { isList, type ManifestFile, PART_BYTES, type Parsed, type Span } from './source.ts';
import { parseYaml } from './yaml.ts';

const KEY = 'items:\n';
const TAB = 0x09;
const NEWLINE = 0x0a;
const SPACE = 0x20;
const HASH = 0x23;
const DASH = 0x2d;

/** Where the line after a top-level `items:` starts. */
function afterKey(bytes: Buffer, start: number): number | undefined {
  if (bytes.toString('latin1', start, start + KEY.length) === KEY) return start + KEY.length;
  const found = bytes.indexOf(`\n${KEY}`, start);
  return found === -1 ? undefined : found + 1 + KEY.length;
}

/** Undefined for a line that says nothing about the structure. */
function indentOf(bytes: Buffer, line: number): number | undefined {
  let at = line;
  while (bytes[at] === SPACE) at++;
  return bytes[at] === NEWLINE || bytes[at] === HASH || bytes[at] === TAB ? undefined : at - line;
}

function isDash(bytes: Buffer, at: number): boolean {
  return bytes[at] === DASH && (bytes[at + 1] === SPACE || bytes[at + 1] === NEWLINE);
}

/** Runs of whole items, up to the next top-level key. None if no block sequence starts at `from`. */
function partsOf(source: ManifestFile, bytes: Buffer, from: number): Span[] {
  const starts: number[] = [];
  let itemIndent: number | undefined;
  let line = from;
  for (; line < bytes.length; line = bytes.indexOf(NEWLINE, line) + 1 || bytes.length) {
    const indent = indentOf(bytes, line);
    if (indent === undefined) continue;
    itemIndent ??= indent;
    if (indent === itemIndent && isDash(bytes, line + indent)) {
      source.count(line);
      if (line - (starts.at(-1) ?? -PART_BYTES) >= PART_BYTES) starts.push(line);
    } else if (indent === 0 || starts.length === 0) break;
  }
  return starts.map((start, index) => ({ start, end: starts[index + 1] ?? line }));
}

function entriesIn(source: ManifestFile, text: string, firstLine: number): Parsed[] {
  const { documents, spots } = parseYaml(source, text, { firstLine });
  const entryOf = (value: unknown, line: number): Parsed => {
    const array = isRecord(value) ? value.items : value;
    const items = () =>
      Array.isArray(array) ? array.map((item, at) => entryOf(item, spots.get(array)?.[at]?.line ?? line)) : [];
    return { value, line, items };
  };
  return documents.map(({ value, line }) => entryOf(value, line));
}

function wholeDocuments(source: ManifestFile, document: Span): Parsed[] {
  const text = source.text(document);
  // JSON documents in a row get here if one is broken, and the fault to report is that one's.
  const separated = text.startsWith('{') ? text.replace(/^(\}|\{.*\})(\s*\n)(?=\{)/gm, '$1$2--- ') : text;
  return entriesIn(source, separated, source.lineAt(document.start));
}

function* itemsIn(source: ManifestFile, document: Span, parts: readonly Span[]): Generator<Parsed> {
  const { aliased } = source;
  let done = 0;
  for (const part of parts) {
    const text = `kind: List\n${KEY}${source.text(part)}`;
    const parse = (): Parsed[] => entriesIn(source, text, source.lineAt(part.start) - 2);
    const read = document.end - document.start > LARGEST_DOCUMENT_BYTES ? parse() : orNothing(parse);
    if (!read) {
      // The whole may still be valid, as when an alias names an anchor in another part.
      source.aliased = aliased;
      return yield* [...(wholeDocuments(source, document)[0]?.items() ?? [])].slice(done);
    }
    for (const item of read[0]?.items() ?? []) {
      done++;
      yield item;
    }
  }
}

/** The List without its items, which are read as they are asked for. Undefined if the document is not plainly a List. */
function listIn(source: ManifestFile, document: Span): Parsed | undefined {
  const bytes = source.bytes.subarray(0, document.end);
  const parts = partsOf(source, bytes, afterKey(bytes, document.start) ?? bytes.length);
  const [first, last] = [parts[0], parts.at(-1)];
  if (!first || !last) return undefined;
  // It comes back as the only item, unless `items:` was inside a string or is repeated further on.
  const stub = randomUUID();
  const before = source.text({ start: document.start, end: first.start });
  const after = source.text({ start: last.end, end: document.end });
  const read = orNothing(() => entriesIn(source, `${before}- ${stub}\n${after}`, source.lineAt(document.start)));
  const [head, second] = read ?? [];
  if (second || !head || !isList(head.value) || head.value.items?.[0] !== stub) return undefined;
  return { ...head, items: () => itemsIn(source, document, parts) };
}

export function yamlDocuments(source: ManifestFile, document: Span): Parsed[] {
  const list = document.end - document.start > PART_BYTES ? listIn(source, document) : undefined;
  return list ? [list] : wholeDocuments(source, document);
}
