import { dirname, resolve } from 'node:path';
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments } from 'yaml';
import type { z } from 'zod';
import { messageOf, UserError } from '../errors.ts';
import { isRecord } from '../wire/json.ts';
import { type Config, type EngineConfig, resolveConfig } from './config.ts';
import { readText } from './files.ts';
import { configSchema } from './schema.ts';
import { suggest } from './suggest.ts';

/** The position of the deepest part of the path that the document has. */
function offsetOf(document: Document, path: readonly PropertyKey[]): number {
  let node: unknown = document.contents;
  let offset = isNode(node) ? (node.range?.[0] ?? 0) : 0;
  for (const step of path) {
    // A single value stands for a list of one.
    if (typeof step === 'number' && !isSeq(node)) continue;
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
    node = isSeq(node) ? node.items[step as number] : pair?.value;
    const marker = pair?.key ?? node;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
  }
  return offset;
}

const TYPE_WORDS: Record<string, string> = { object: 'a set of keys', int: 'a whole number', boolean: 'true or false' };

function plainError(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code !== 'invalid_type') return undefined;
  if (issue.input === undefined) return 'is required';
  if (issue.input === null) return 'has no value. Give it one or remove the key.';
  const found = JSON.stringify(issue.input).slice(0, 60);
  return `must be ${TYPE_WORDS[issue.expected] ?? `a ${issue.expected}`}, but is ${found}`;
}

function describe(issue: z.core.$ZodIssue): { path: PropertyKey[]; text: string } {
  const where = issue.path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`)).join('');
  const path = issue.code === 'unrecognized_keys' ? [...issue.path, issue.keys[0] ?? ''] : issue.path;
  return { path, text: where ? `${where.slice(1)}: ${issue.message}` : issue.message };
}

/** `rules:` with every entry commented out is an empty list. Inside a rule, an empty key stays an error. */
function withoutEmptySections(data: unknown): unknown {
  return isRecord(data) ? Object.fromEntries(Object.entries(data).filter(([, value]) => value !== null)) : data;
}

/** `file` names the text in errors, and relative paths start from its folder. */
export function parseConfig(text: string, file: string): Config {
  const lines = new LineCounter();
  const fail = (offset: number, message: string): never => {
    throw new UserError(`${file}:${lines.linePos(offset).line}: ${message}`);
  };
  const [document, second] = parseAllDocuments(text, { lineCounter: lines, prettyErrors: false, merge: true }).filter(
    ({ contents, errors }) => errors.length > 0 || !(isScalar(contents) && contents.value === null),
  );
  if (!document) throw new UserError(`${file} is empty. It needs at least a list of engines.`);
  if (second) fail(second.range[0], 'a second YAML document starts here. The config is a single document.');
  for (const error of document.errors) fail(error.pos[0], `not valid YAML or JSON: ${error.message}`);

  let data: unknown;
  try {
    data = document.toJS();
  } catch (error) {
    throw new UserError(`${file}: not valid YAML: ${messageOf(error)}. Quote any value that starts with *.`);
  }
  const parsed = configSchema.safeParse(withoutEmptySections(data), { error: plainError });
  if (parsed.success) return resolveConfig(parsed.data, dirname(resolve(file)));
  // A misspelt key also leaves a required one missing, and the misspelling is the cause.
  const { issues } = parsed.error;
  const first = describe(issues.find(({ code }) => code === 'unrecognized_keys') ?? (issues[0] as z.core.$ZodIssue));
  return fail(offsetOf(document, first.path), first.text);
}

export function loadConfig(file: string): Config {
  return parseConfig(readText(file, 'the config file'), file);
}

export function engineNamed(config: Config, name: string): EngineConfig {
  const engine = config.engines.find((each) => each.name === name);
  if (engine) return engine;
  const names = config.engines.map((each) => each.name);
  throw new UserError(`the config has no engine "${name}". ${suggest(name, names)}`);
}
