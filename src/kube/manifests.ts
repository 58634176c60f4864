import { nameOf, readArgumentBytes, toPlainUtf8 } from '../config/files.ts';
import { DEEPEST_LIST, LARGEST_MANIFEST_BYTES } from '../config/limits.ts';
import { validate } from '../config/validate.ts';
import { UserError } from '../errors.ts';
import { isRecord } from '../wire/json.ts';
import type { Configuration } from './configurations.ts';
import { KIND_NAMES, WEBHOOK_KINDS } from './objects.ts';
import { documentsIn } from './parse/documents.ts';
import { type Entry, isList, Source } from './parse/source.ts';
import { type Resource, SCHEMAS, type Slim } from './schema.ts';

export interface Located {
  object: Record<string, unknown>;
  /** `file:line`, for messages. The line is that of the object's first key in YAML, and of its brace in JSON. */
  at: string;
}

/** The items of a typed list, as the API server returns it, have no kind of their own. */
function* unwrap(source: Source, entry: Entry, implied?: object, lists = 0): Generator<Located> {
  const object = (implied ? { ...implied, ...(entry.value as object) } : entry.value) as Located['object'];
  if (!isList(object)) return yield { object, at: source.at(entry.line) };
  if (lists === DEEPEST_LIST)
    source.fail(entry.line, `Lists are nested more than ${DEEPEST_LIST} deep here, which is the limit. Flatten them.`);
  const { apiVersion, kind } = object;
  const ofItems = kind === 'List' ? undefined : { apiVersion, kind: kind.slice(0, -'List'.length) };
  for (const item of entry.items()) if (isRecord(item.value)) yield* unwrap(source, item, ofItems, lists + 1);
}

function* objectsIn(source: Source): Generator<Located> {
  for (const document of documentsIn(source)) {
    for (const entry of Array.isArray(document.value) ? document.items() : [document]) {
      if (entry.value === null) continue;
      if (!isRecord(entry.value)) source.fail(entry.line, 'this is not a Kubernetes object');
      yield* unwrap(source, entry);
    }
  }
}

/** Reads multi-document YAML or JSON, with Lists flattened and empty documents left out. */
export function parseManifests(text: string, file: string): Located[] {
  return [...objectsIn(new Source(toPlainUtf8(Buffer.from(text)), file))];
}

/**
 * The path is a file, or `-` for standard input. Only the bytes are held, and an object is built when it is asked for,
 * so a fault in the text is thrown from the loop, perhaps after some objects.
 */
export async function readManifestFile(path: string): Promise<Iterable<Located>> {
  const bytes = toPlainUtf8(await readArgumentBytes(path, 'the manifest', LARGEST_MANIFEST_BYTES));
  return { [Symbol.iterator]: () => objectsIn(new Source(bytes, nameOf(path))) };
}

/** Checks an object from a file, as far as this program relies on it. */
export function parseAs<Name extends Resource>(resource: Name, { object, at }: Located): Slim<Name> {
  const { data, error } = validate(SCHEMAS[resource], object);
  const issue = error?.issues[0];
  if (!issue) return data as Slim<Name>;
  throw new UserError(
    [at, `not a valid ${object.kind}`, issue.path.join('.'), issue.message].filter(Boolean).join(': '),
  );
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
