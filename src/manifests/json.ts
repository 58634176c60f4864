// Finds where each item of a JSON List is without building any, since kubectl prints `items` before `kind`.
import { OPEN_ARRAY, OPEN_OBJECT, Scanner } from '../wire/scan.ts';
import { DEEPEST_NESTING, LARGEST_DOCUMENT_BYTES, TOO_DEEP } from './limits.ts';
import { isList, type ManifestFile, PART_BYTES, type Parsed, type Span } from './source.ts';

interface Outline extends Span {
  /** The value itself if it is an array, or else its member `items` if that is one. */
  array?: Span & { items: Span[] };
}

function arrayAt(source: ManifestFile, json: Scanner, depthLeft: number): Outline['array'] {
  const start = json.at;
  const items: Span[] = [];
  json.each(() => {
    source.count(json.at);
    items.push({ start: json.skip(depthLeft - 1), end: json.at });
  });
  return { start, end: json.at, items };
}

function outlineAt(source: ManifestFile, json: Scanner): Outline {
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

function* itemsOf(source: ManifestFile, { array }: Outline): Generator<Parsed> {
  for (const item of array?.items ?? []) {
    const json = new Scanner(source.bytes, item.start);
    if (item.end - item.start > PART_BYTES && opensValue(json)) yield entryOf(source, outlineAt(source, json));
    else yield wholeEntry(source, item, () => itemsOf(source, outlineAt(source, json)));
  }
}

function wholeEntry(source: ManifestFile, span: Span, items: Parsed['items']): Parsed {
  return { value: JSON.parse(source.text(span)), line: source.lineAt(span.start), items };
}

function entryOf(source: ManifestFile, outline: Outline): Parsed {
  const { start, end, array } = outline;
  const items = (): Iterable<Parsed> => itemsOf(source, outline);
  if (array) {
    const value = JSON.parse(`${source.text({ start, end: array.start })}[]${source.text({ start: array.end, end })}`);
    if (Array.isArray(value) || isList(value)) return { value, line: source.lineAt(start), items };
  }
  return wholeEntry(source, outline, items);
}

/** Several in a row, as from one `kubectl get -o json` after another. Undefined for what is left to the YAML parser. */
export function jsonDocuments(source: ManifestFile, { start, end }: Span): Iterable<Parsed> | undefined {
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
    if (end - start <= LARGEST_DOCUMENT_BYTES) return undefined;
    const { message, at } = error as SyntaxError & { at?: number };
    const why = at === undefined ? TOO_DEEP : `not valid JSON, and too large to read as YAML: ${message}`;
    return source.fail(source.lineAt(at ?? json.at), why);
  }
  return (function* () {
    for (const outline of outlines) yield entryOf(source, outline);
  })();
}
