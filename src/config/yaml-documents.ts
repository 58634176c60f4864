// Parses a config within the limits. The library's own guards count aliases rather than their size, stop at no depth,
// and take quadratic time over many keys or aliases.
import {
  type Alias,
  Composer,
  type CST,
  type Document,
  isAlias,
  isMap,
  isPair,
  isScalar,
  Lexer,
  type LineCounter,
  type ParsedNode,
  Parser,
  type SchemaOptions,
  type YAMLMap,
  YAMLParseError,
} from 'yaml';
import { findStray } from './invisible.ts';
import {
  CYCLIC,
  DEEPEST_NESTING,
  LARGEST_FILE_BYTES,
  MOST_ALIASED_BYTES,
  MOST_CONFIG_TOKENS,
  sizeOf,
  TOO_DEEP,
  TOO_EXPANDED,
  tooLarge,
} from './limits.ts';

type Fail = (offset: number, message: string) => never;

/** Of a node with its aliases written out. `depth` counts collections. */
interface Extent {
  size: number;
  depth: number;
  /** Some key in it is a collection, as in `{{ name }}`. */
  hasComplexKey?: boolean;
}

/** Counting is several times faster than parsing, and keeps nothing. */
function refuseLarge(text: string, fail: Fail): void {
  if (text.length > LARGEST_FILE_BYTES) fail(0, tooLarge('this text', LARGEST_FILE_BYTES));
  // The lexer adds at most one mark to each character.
  if (2 * text.length < MOST_CONFIG_TOKENS) return;
  let count = 0;
  for (const _token of new Lexer().lex(text)) {
    if (++count <= MOST_CONFIG_TOKENS) continue;
    const most = MOST_CONFIG_TOKENS.toLocaleString('en-US');
    fail(0, `this text has more than ${most} YAML tokens, which is the limit. Pass a smaller one.`);
  }
}

function* tokensOf(text: string, lines: LineCounter, fail: Fail): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      yield token;
      // Only the first error is shown, and a file that is no YAML can have one for each character.
      if (token.type === 'error') return yield* parser.end();
    }
    // The stack also holds the document and a scalar.
    if (parser.stack.length > DEEPEST_NESTING + 2) fail(parser.offset, TOO_DEEP);
  }
  yield* parser.end();
}

function compose(tokens: Iterable<CST.Token>, dialect: SchemaOptions): Document.Parsed[] {
  const { stackTraceLimit } = Error;
  // The library makes an Error for every fault, and their stacks would take most of the time.
  Error.stackTraceLimit = 0;
  try {
    return [...new Composer({ merge: true, logLevel: 'error', uniqueKeys: false, ...dialect }).compose(tokens)];
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

function noteRepeatedKey({ items }: YAMLMap.Parsed, document: Document.Parsed): void {
  const seen = new Set<unknown>();
  for (const { key } of items) {
    if (!isScalar(key)) continue;
    if (seen.has(key.value)) {
      document.errors.push(
        new YAMLParseError([key.range[0], key.range[1]], 'DUPLICATE_KEY', 'Map keys must be unique'),
      );
      return;
    }
    seen.add(key.value);
  }
}

/** Puts in the place of each alias the node that it names, and returns the size that this adds. */
function resolveAliases(document: Document.Parsed, allowed: number, fail: Fail): number {
  /** An anchor has no extent until its end. */
  const anchors = new Map<string, { node: ParsedNode; extent?: Extent }>();
  let added = 0;

  const follow = ({ source, range }: Alias.Parsed, level: number): [ParsedNode, Extent] => {
    const { node, extent } =
      anchors.get(source) ??
      fail(range[0], `not valid YAML: *${source} names no anchor before it. Quote any value that starts with *.`);
    if (!extent) fail(range[0], CYCLIC);
    added += extent.size;
    if (added > allowed) fail(range[0], TOO_EXPANDED);
    if (level + extent.depth > DEEPEST_NESTING) fail(range[0], TOO_DEEP);
    // It stands at the alias, and so is no literal block whose lines could be counted from there.
    return [Object.assign(Object.create(node), { range, type: undefined }), extent];
  };

  const resolve = (node: ParsedNode, level: number): [ParsedNode, Extent] => {
    if (isAlias(node)) return follow(node, level);
    const anchor: { node: ParsedNode; extent?: Extent } = { node };
    if (node.anchor) anchors.set(node.anchor, anchor);
    const extent: Extent = isScalar(node) ? { size: sizeOf(node.source), depth: 0 } : { size: sizeOf(node), depth: 1 };
    const inner = (child: ParsedNode, isKey = false): ParsedNode => {
      const [resolved, { size, depth, hasComplexKey }] = resolve(child, level + 1);
      // Each is written out as text once more for every key around it.
      if (isKey && hasComplexKey) fail(child.range[0], 'this key has keys within keys. Quote it.');
      extent.hasComplexKey ||= hasComplexKey || (isKey && depth > 0);
      extent.size += size;
      extent.depth = Math.max(extent.depth, depth + 1);
      return resolved;
    };
    if (isMap(node)) noteRepeatedKey(node, document);
    if (!isScalar(node)) {
      // The tags !!omap and !!pairs put pairs in a sequence.
      node.items = node.items.map((item) =>
        isPair(item)
          ? Object.assign(item, {
              key: inner(item.key as ParsedNode, true),
              value: item.value && inner(item.value as ParsedNode),
            })
          : inner(item as ParsedNode),
      ) as typeof node.items;
    }
    anchor.extent = extent;
    return [node, extent];
  };

  if (document.contents) resolve(document.contents, 0);
  return added;
}

/** The documents hold no aliases. Faults of syntax and repeated keys are left in their `errors`. */
export function parseDocuments(
  text: string,
  dialect: SchemaOptions,
  lines: LineCounter,
  fail: Fail,
): Document.Parsed[] {
  lines.addNewLine(0);
  refuseLarge(text, fail);
  const documents = compose(tokensOf(text, lines, fail), dialect);
  // Only what comes from a cluster has this key, and kubectl prints such a character in a value without quotes.
  const isDump = /^ +resourceVersion: /m.test(text) && documents.every(({ errors }) => errors.length === 0);
  const stray = findStray(text, isDump);
  if (stray) fail(stray.offset, stray.message);
  let allowed = MOST_ALIASED_BYTES;
  for (const document of documents)
    if (document.errors.length === 0) allowed -= resolveAliases(document, allowed, fail);
  return documents;
}
