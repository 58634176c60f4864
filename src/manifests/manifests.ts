import { KIND_NAMES } from '../objects/kinds.ts';
import { type Resource, SCHEMAS, type Slim } from '../objects/schema.ts';
import type { Configuration } from '../objects/webhooks.ts';
import { present } from '../text.ts';
import { isRecord } from '../wire/json.ts';
import { WEBHOOK_KINDS } from '../wire/route.ts';
import { nameOf, readArgumentBytes, toPlainUtf8 } from './files.ts';
import { jsonDocuments } from './json.ts';
import { DEEPEST_LIST, LARGEST_FILE_BYTES, LARGEST_MANIFEST_BYTES } from './limits.ts';
import { validate } from './place.ts';
import { isList, ManifestError, ManifestFile, type Parsed, type Span } from './source.ts';
import { yamlDocuments } from './yaml-list.ts';

export type Fields = Record<string, unknown>;

export interface Located {
  object: Fields;
  /** `file:line`, for messages. The line is that of the object's first key in YAML, and of its brace in JSON. */
  at: string;
}

const LOGS = '==== START logs for ';
const MARKER = '\n---';

/** A pod can log the line that ends its section, and then objects of its own making, so no part after one can be trusted. */
function refuseLogs(source: ManifestFile): void {
  const { bytes } = source;
  const found = bytes.toString('latin1', 0, LOGS.length) === LOGS ? 0 : bytes.indexOf(`\n${LOGS}`);
  if (found === -1) return;
  source.fail(
    source.lineAt(found + 1),
    'this is the output of `kubectl cluster-info dump`, in which the logs of a pod could pass for objects. Run that with --all-namespaces --output-directory=DIR, and pass the folder.',
  );
}

/** `---` at the start of a line starts a document wherever it is, so that can be found without parsing. */
function* spansIn({ bytes }: ManifestFile): Generator<Span> {
  let start = 0;
  let previous = 0;
  for (let at = bytes.indexOf(MARKER); at !== -1; at = bytes.indexOf(MARKER, at + 1)) {
    if (bytes.toString('latin1', at + MARKER.length, at + MARKER.length + 1).match(/[^ \t\n]/)) continue;
    const before = bytes.subarray(previous, at);
    previous = at + 1;
    // A directive belongs to the document after it.
    if (before.toString('latin1', 0, 1) === '%' || before.includes('\n%')) continue;
    yield { start, end: previous };
    start = previous;
  }
  yield { start, end: bytes.length };
}

/** The items of a typed list, as the API server returns it, have no kind of their own. */
function* unwrap(source: ManifestFile, entry: Parsed, implied?: object, lists = 0): Generator<Located> {
  const object = (implied ? { ...implied, ...(entry.value as object) } : entry.value) as Located['object'];
  if (!isList(object)) return yield { object, at: source.at(entry.line) };
  if (lists === DEEPEST_LIST)
    source.fail(entry.line, `Lists are nested more than ${DEEPEST_LIST} deep here, which is the limit. Flatten them.`);
  const { apiVersion, kind } = object;
  const ofItems = kind === 'List' ? undefined : { apiVersion, kind: kind.slice(0, -'List'.length) };
  for (const item of entry.items()) if (isRecord(item.value)) yield* unwrap(source, item, ofItems, lists + 1);
}

/** Takes a document that cannot be read, and its text. */
export type SkipDocument = (error: ManifestError, text: string) => void;

function* objectsAt(source: ManifestFile, span: Span): Generator<Located> {
  // JSON is far faster to read as that.
  for (const document of jsonDocuments(source, span) ?? yamlDocuments(source, span)) {
    for (const entry of Array.isArray(document.value) ? document.items() : [document]) {
      if (isRecord(entry.value)) yield* unwrap(source, entry);
      else if (entry.value !== null) source.fail(entry.line, 'this is not a Kubernetes object');
    }
  }
}

function* objectsIn(source: ManifestFile, skip?: SkipDocument): Generator<Located> {
  refuseLogs(source);
  for (const span of spansIn(source)) {
    source.count(span.start);
    try {
      yield* objectsAt(source, span);
    } catch (error) {
      if (!skip || !(error instanceof ManifestError) || span.end - span.start > LARGEST_FILE_BYTES) throw error;
      skip(error, source.text(span));
    }
  }
}

/** Reads multi-document YAML or JSON, with Lists flattened and empty documents left out. */
export function parseManifests(text: string, file: string): Located[] {
  return [...objectsIn(new ManifestFile(toPlainUtf8(Buffer.from(text)), file))];
}

/**
 * The path is a file, or `-` for standard input. Only the bytes are held, and an object is built when it is asked for,
 * so a fault in the text is thrown from the loop, perhaps after some objects.
 */
export async function readManifestFile(path: string, skip?: SkipDocument): Promise<Iterable<Located>> {
  const bytes = toPlainUtf8(await readArgumentBytes(path, 'the manifest', LARGEST_MANIFEST_BYTES));
  return { [Symbol.iterator]: () => objectsIn(new ManifestFile(bytes, nameOf(path)), skip) };
}

/** Checks an object from a file, as far as this program relies on it. */
export function parseAs<Name extends Resource>(resource: Name, { object, at }: Located): Slim<Name> {
  const { data, error } = validate<unknown>(SCHEMAS[resource], object);
  const issue = error?.issues[0];
  if (!issue) return data as Slim<Name>;
  throw new ManifestError(at, present(`not a valid ${object.kind}`, issue.path.join('.'), issue.message).join(': '));
}

/** Checked but not slimmed, since a mirror must carry every field of its source. Undefined for any other kind. */
export function readWebhookConfiguration({ object, at }: Located): Configuration | undefined {
  const kind = WEBHOOK_KINDS.find((each) => KIND_NAMES[each] === object.kind);
  if (!kind) return undefined;
  // Charts leave keys empty, which the API server reads as absent.
  const whole = JSON.parse(JSON.stringify(object, (_key, value: unknown) => value ?? undefined));
  parseAs(`${kind}webhookconfigurations`, { object: whole, at });
  return { kind, object: whole };
}
