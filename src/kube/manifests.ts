import yaml from 'js-yaml';
import { nameOf, readArgument } from '../config/files.ts';
import { UserError } from '../errors.ts';
import { isRecord } from '../wire/json.ts';
import type { Configuration } from './configurations.ts';
import { KIND_NAMES, WEBHOOK_KINDS } from './objects.ts';
import { type Resource, SCHEMAS, type Slim } from './schema.ts';

export interface Located {
  object: Record<string, unknown>;
  /** `file:line`, for messages. */
  at: string;
}

/** The items of a typed list, as the API server returns it, have no kind of their own. */
function unwrap(object: Record<string, unknown>, at: string): Located[] {
  const { kind, apiVersion, items } = object;
  if (typeof kind !== 'string' || !kind.endsWith('List') || !(Array.isArray(items) || items === null))
    return [{ object, at }];
  const implied = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
  return (items ?? []).filter(isRecord).flatMap((item) => unwrap({ ...implied, ...item }, at));
}

/** Far faster than the YAML parser, which matters for a dump of a large cluster. */
function asJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Times stay text, as they are in JSON. */
const SCHEMA = yaml.CORE_SCHEMA.extend({
  implicit: [(yaml as unknown as { types: { merge: yaml.Type } }).types.merge],
});

/** Not with the parser of the config, which keeps the position of every value and would need gigabytes for a large dump. */
function yamlDocuments(text: string, file: string): { value: unknown; line: number }[] {
  const lines: number[] = [];
  let depth = 0;
  const listener = (event: yaml.EventType, { line }: yaml.State): void => {
    if (event === 'close') depth--;
    else if (depth++ === 0) lines.push(line + 1);
  };
  try {
    // With `json` a repeated key wins, as it does for kubectl. Some charts rely on it.
    const values = yaml.loadAll(text, null, { schema: SCHEMA, json: true, listener });
    return values.map((value, index) => ({ value, line: lines[index] as number }));
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    throw new UserError(`${file}:${(error.mark?.line ?? 0) + 1}: not valid YAML or JSON: ${error.reason}`);
  }
}

/** Reads multi-document YAML or JSON, with Lists flattened and empty documents left out. */
export function parseManifests(text: string, file: string): Located[] {
  const objectsIn = (value: unknown, at: string): Located[] => {
    const values = [value].flat().filter((each) => each !== null);
    if (!values.every(isRecord)) throw new UserError(`${at}: this is not a Kubernetes object`);
    return values.flatMap((each) => unwrap(each, at));
  };
  const json = asJson(text);
  if (json !== undefined) return objectsIn(json, `${file}:1`);

  // The output of two `kubectl get -o json` in a row, which kubectl itself reads.
  const separated = text.startsWith('{') ? text.replace(/^(\}|\{.*\})(\s*\n)(?=\{)/gm, '$1$2--- ') : text;
  return yamlDocuments(separated, file).flatMap(({ value, line }) => objectsIn(value, `${file}:${line}`));
}

/** The path is a file, or `-` for standard input. */
export async function readManifestFile(path: string): Promise<Iterable<Located>> {
  return parseManifests(await readArgument(path, 'the manifest'), nameOf(path));
}

/** Checks an object from a file, as far as this program relies on it. */
export function parseAs<Name extends Resource>(resource: Name, { object, at }: Located): Slim<Name> {
  const { data, error } = SCHEMAS[resource].safeParse(object);
  const issue = error?.issues[0];
  if (issue) throw new UserError(`${at}: not a valid ${object.kind}: ${issue.path.join('.')}: ${issue.message}`);
  return data as Slim<Name>;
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
