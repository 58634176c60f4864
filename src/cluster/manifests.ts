import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { LineCounter, parseAllDocuments } from 'yaml';
import { isRecord } from '../admission/json.ts';
import { readText } from '../config/files.ts';
import { messageOf, UserError } from '../errors.ts';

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

/** Reads multi-document YAML or JSON, with Lists flattened and empty documents left out. */
export function parseManifests(text: string, file: string): Located[] {
  const objectsIn = (value: unknown, at: string): Located[] => {
    const values = [value].flat().filter((each) => each !== null);
    if (!values.every(isRecord)) throw new UserError(`${at}: this is not a Kubernetes object`);
    return values.flatMap((each) => unwrap(each, at));
  };
  const json = asJson(text);
  if (json !== undefined) return objectsIn(json, `${file}:1`);

  const lines = new LineCounter();
  const at = (offset: number): string => `${file}:${lines.linePos(offset).line}`;
  // kubectl lets a repeated key win, and some charts rely on it.
  const documents = parseAllDocuments(text, {
    lineCounter: lines,
    prettyErrors: false,
    merge: true,
    uniqueKeys: false,
  });
  return documents.flatMap((document) => {
    const [error] = document.errors;
    if (error) throw new UserError(`${at(error.pos[0])}: not valid YAML or JSON: ${error.message}`);
    const start = at(document.contents?.range[0] ?? 0);
    let value: unknown;
    try {
      value = document.toJS();
    } catch (failure) {
      throw new UserError(`${start}: not valid YAML: ${messageOf(failure)}`);
    }
    return objectsIn(value, start);
  });
}

function filesUnder(path: string): string[] {
  if (path === '-' || !statSync(path, { throwIfNoEntry: false })?.isDirectory()) return [path];
  return readdirSync(path, { withFileTypes: true })
    .filter((entry) => !entry.name.startsWith('.') && (entry.isDirectory() || /\.(ya?ml|json)$/i.test(entry.name)))
    .map((entry) => join(path, entry.name))
    .sort()
    .flatMap(filesUnder);
}

/** Each path is a file, a folder to search, or `-` for standard input. */
export function readManifests(paths: readonly string[]): Located[] {
  return paths
    .flatMap(filesUnder)
    .flatMap((file) => parseManifests(readText(file, 'the manifest'), file === '-' ? 'stdin' : file));
}
