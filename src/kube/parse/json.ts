// Finds where each item of a JSON List is without building any, since kubectl prints `items` before `kind`.
import { DEEPEST_NESTING, LARGEST_DOCUMENT_BYTES, TOO_DEEP } from '../../config/limits.ts';
import { OPEN_ARRAY, OPEN_OBJECT, Scanner } from '../../wire/scan.ts';
import { type Entry, isList, PART_BYTES, type Source, type Span } from './source.ts';

interface Outline extends Span {
  /** The value itself if it is an array, or else its member `items` if that is one. */
  array?: Span & { items: Span[] };
}

function arrayAt(source: Source, json: Scanner, depthLeft: number): Outline['array'] {
  const start = json.at;
  const items: Span[] = [];
  json.each(() => {
    source.count(json.at);
    items.push({ start: json.skip(depthLeft - 1), end: json.at });
  });
  return { start, end: json.at, items };
}

function outlineAt(source: Source, json: Scanner): Outline {
  const start = json.at;
  let array: Outline['array'];
  if (json.first === OPEN_ARRAY) array = arrayAt(source, json, DEEPEST_NESTING);
  else
    json.each((key) => {
      if (key === 'items') array = json.first === OPEN_ARRAY ? arrayAt(source, json, DEEPEST_NESTING - 1) : undefined;
      if (key !== 'items' || !array) json.skip(DEEPEST_NESTING - 1);
    });
  return { start, end: json.at, array };
}

const opensValue = ({ first }: Scanner): boolean => first === OPEN_OBJECT || first === OPEN_ARRAY;

function* itemsOf(source: Source, { array }: Outline): Generator<Entry> {
  for (const item of array?.items ?? []) {
    const json = new Scanner(source.bytes, item.start);
    if (item.end - item.start > PART_BYTES && opensValue(json)) yield entryOf(source, outlineAt(source, json));
    else yield wholeEntry(source, item, () => itemsOf(source, outlineAt(source, json)));
  }
}

function wholeEntry(source: Source, span: Span, items: Entry['items']): Entry {
  return { value: JSON.parse(source.text(span)), line: source.lineAt(span.start), items };
}

function entryOf(source: Source, outline: Outline): Entry {
  const { start, end, array } = outline;
  const items = (): Iterable<Entry> => itemsOf(source, outline);
  if (array) {
    const value = JSON.parse(`${source.text({ start, end: array.start })}[]${source.text({ start: array.end, end })}`);
    if (Array.isArray(value) || isList(value)) return { value, line: source.lineAt(start), items };
  }
  return wholeEntry(source, outline, items);
}

function* entriesOf(source: Source, outlines: readonly Outline[]): Generator<Entry> {
  for (const outline of outlines) yield entryOf(source, outline);
}

/** `reason` is the scanner's, which has an offset unless the text is too deep or is cut off. */
function refuse(source: Source, reason: string, value: number, end: number): never {
  if (reason.includes('deep')) return source.fail(source.lineAt(value), TOO_DEEP);
  const offset = /\d+$/.exec(reason)?.[0];
  return source.fail(source.lineAt(Number(offset ?? end)), `not valid JSON, and too large to read as YAML: ${reason}`);
}

/** Several in a row, as from one `kubectl get -o json` after another. Undefined for what is left to the YAML parser. */
export function jsonDocuments(source: Source, { start, end }: Span): Iterable<Entry> | undefined {
  const bytes = source.bytes.subarray(0, end);
  let json = new Scanner(bytes, bytes.toString('latin1', start, start + 4) === '---\n' ? start + 4 : start);
  if (!opensValue(json)) return undefined;
  const outlines: Outline[] = [];
  try {
    for (; opensValue(json); json = new Scanner(bytes, json.at)) {
      source.count(json.at);
      outlines.push(outlineAt(source, json));
    }
    json.expectEnd();
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return end - start > LARGEST_DOCUMENT_BYTES ? refuse(source, error.message, json.at, end) : undefined;
  }
  return entriesOf(source, outlines);
}
