// Not with the parser of the config, which keeps the position of every value and would need gigabytes for a large dump.
import yaml from 'js-yaml';
import { findStray } from '../../config/invisible.ts';
import { CYCLIC, DEEPEST_NESTING, MOST_ALIASED_BYTES, sizeOf, TOO_DEEP, TOO_EXPANDED } from '../../config/limits.ts';
import { isRecord } from '../../wire/json.ts';
import { type Entry, isList, type Source } from './source.ts';

/** Times stay text, as they are in JSON. */
const SCHEMA = yaml.CORE_SCHEMA.extend({
  implicit: [(yaml as unknown as { types: { merge: yaml.Type } }).types.merge],
});

const OPTIONS = {
  schema: SCHEMA,
  // A repeated key wins, as it does for kubectl. Some charts rely on it.
  json: true,
  // The parser also counts a scalar, and a node that it first tries as a key.
  maxDepth: DEEPEST_NESTING + 2,
  // Merges count as the aliases that they are.
  maxTotalMergeKeys: -1,
};

type State = yaml.State & { anchor: string | null };

interface Node {
  value: unknown;
  line: number;
  /** The line of its first child. */
  inner?: number;
  /** The lines of those of its children that are mappings. */
  mappings?: number[];
}

/** Follows the parser from node to node, to note lines and to weigh each alias before anything can expand it. */
class Listener {
  readonly #source: Source;
  readonly #firstLine: number;
  readonly #documents: Node[] = [];
  readonly #open: Node[] = [];
  readonly #itemLines = new Map<unknown, number[]>();
  readonly #endedAnchors = new Set<unknown>();

  constructor(source: Source, firstLine: number) {
    this.#source = source;
    this.#firstLine = firstLine;
  }

  get documents(): Entry[] {
    return this.#documents.map(({ value, line }) => this.#entry(value, line));
  }

  readonly hear = (event: yaml.EventType, state: yaml.State): void => {
    if (event === 'open') this.#open.push({ value: null, line: this.#firstLine + state.line });
    else this.#close(this.#open.pop() as Node, state as State);
  };

  #close(node: Node, { kind, result, anchor }: State): void {
    const isAlias = !kind && result !== null && node.inner === undefined;
    if (isAlias) this.#weighAlias(result, node.line);
    if (anchor !== null) this.#endedAnchors.add(result);
    if (kind === 'sequence' && node.mappings) this.#itemLines.set(result, node.mappings);
    node.value = result;
    if (kind === 'mapping') node.line = node.inner ?? node.line;
    const parent = this.#open.at(-1);
    if (!parent) this.#documents.push(node);
    else {
      parent.inner ??= node.line;
      if (!isRecord(result)) return;
      parent.mappings ??= [];
      parent.mappings.push(node.line);
    }
  }

  #weighAlias(target: unknown, line: number): void {
    const source = this.#source;
    if (typeof target === 'object' && !this.#endedAnchors.has(target)) source.fail(line, CYCLIC);
    const weigh = (value: unknown, level: number): void => {
      source.aliased += sizeOf(value);
      if (source.aliased > MOST_ALIASED_BYTES) source.fail(line, TOO_EXPANDED);
      if (typeof value !== 'object' || value === null) return;
      if (level > DEEPEST_NESTING) source.fail(line, TOO_DEEP);
      if (!Array.isArray(value)) for (const key of Object.keys(value)) weigh(key, level);
      for (const inner of Object.values(value)) weigh(inner, level + 1);
    };
    weigh(target, this.#open.length);
  }

  #entry(value: unknown, line: number): Entry {
    const items = (): Entry[] => {
      const array = isRecord(value) ? value.items : value;
      if (!Array.isArray(array)) return [];
      const lines = this.#itemLines.get(array)?.values();
      return array.map((item) => this.#entry(item, (isRecord(item) && lines?.next().value) || line));
    };
    return { value, line, items };
  }
}

/** kubectl prints an invisible character in a value without quotes, and a tenant's annotation must not stop a dump. */
function isFromCluster(value: unknown): boolean {
  if (isList(value)) return (value.items ?? []).every(isFromCluster);
  return isRecord(value) && isRecord(value.metadata) && typeof value.metadata.uid === 'string';
}

/** `text` starts at `firstLine` of the source. */
export function parseYaml(source: Source, text: string, firstLine: number): Entry[] {
  const refuseStray = (keysOnly: boolean, lastLine = Number.POSITIVE_INFINITY): void => {
    const stray = findStray(text, keysOnly);
    if (!stray) return;
    const line = firstLine + text.slice(0, stray.offset).split('\n').length - 1;
    if (line <= lastLine) source.fail(line, stray.message);
  };
  const listener = new Listener(source, firstLine);
  let values: unknown[];
  try {
    values = yaml.loadAll(text, null, { ...OPTIONS, listener: listener.hear });
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    const line = firstLine + (error.mark?.line ?? 0);
    if (error.reason.includes('maxDepth')) source.fail(line, TOO_DEEP);
    refuseStray(false, line);
    source.fail(line, `not valid YAML or JSON: ${error.reason}`);
  }
  refuseStray(values.every(isFromCluster));
  return listener.documents;
}
