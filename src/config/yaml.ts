import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, type SchemaOptions } from 'yaml';
import type { z } from 'zod';
import { messageOf, UserError } from '../errors.ts';
import { printable } from '../text.ts';
import { isRecord } from '../wire/json.ts';
import { validate } from './validate.ts';
import { parseDocuments } from './yaml-documents.ts';

type Path = readonly PropertyKey[];

/** Room for a list of valid names. */
const LONGEST_MESSAGE = 2000;

/** YAML or JSON text that knows its lines. */
export class YamlText {
  readonly file: string;
  /** Without the empty ones. */
  readonly documents: Document.Parsed[];
  readonly #lines = new LineCounter();
  readonly #lineInFile: (line: number) => number;

  /** `lineInFile` is for text that is a string inside the file. */
  constructor(text: string, file: string, dialect: SchemaOptions = {}, lineInFile = (line: number): number => line) {
    this.file = file;
    this.#lineInFile = lineInFile;
    this.documents = parseDocuments(text, dialect, this.#lines, (offset, message) => this.fail(offset, message)).filter(
      ({ contents, errors }) => errors.length > 0 || !(isScalar(contents) && contents.value === null),
    );
  }

  lineAt(offset: number): number {
    return this.#lineInFile(this.#lines.linePos(offset).line);
  }

  fail(offset: number, message: string): never {
    throw new UserError(printable(`${this.file}:${this.lineAt(offset)}: ${message}`, LONGEST_MESSAGE));
  }

  /** Leaves repeated keys to `Place.refuseRepeatedKeys`, since one in another chart's object is not our concern. */
  all(): Place[] {
    return this.documents.map((document) => {
      const error = document.errors.find(({ code }) => code !== 'DUPLICATE_KEY');
      if (error) this.fail(error.pos[0], `not valid YAML or JSON: ${error.message}`);
      return new Place(this, document, [], this.#valueOf(document));
    });
  }

  /** Undefined if the text is empty. `what` is the subject of a sentence. */
  only(what: string): Place | undefined {
    const second = this.documents[1];
    if (second) this.fail(second.range[0], `a second YAML document starts here. ${what} is a single document.`);
    return this.all()[0]?.refuseRepeatedKeys();
  }

  #valueOf(document: Document.Parsed): unknown {
    try {
      return document.toJS();
    } catch (error) {
      return this.fail(document.range[0], `not valid YAML: ${messageOf(error)}`);
    }
  }
}

const TYPE_WORDS: Record<string, string> = {
  object: 'a set of keys',
  array: 'a list',
  int: 'a whole number',
  boolean: 'true or false',
};

function plainError(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code !== 'invalid_type') return undefined;
  if (issue.input === undefined) return 'is required';
  if (issue.input === null) return 'has no value. Give it one or remove the key.';
  const found = JSON.stringify(issue.input).slice(0, 60);
  return `must be ${TYPE_WORDS[issue.expected] ?? `a ${issue.expected}`}, but is ${found}`;
}

/** A value in a document, or the spot where one would be. */
export class Place {
  readonly value: unknown;
  readonly #text: YamlText;
  readonly #document: Document.Parsed;
  readonly #path: Path;

  constructor(text: YamlText, document: Document.Parsed, path: Path, value: unknown) {
    this.#text = text;
    this.#document = document;
    this.#path = path;
    this.value = value;
  }

  get(...path: Path): Place {
    const value = path.reduce((inner, step) => (inner as Record<PropertyKey, unknown> | null)?.[step], this.value);
    return new Place(this.#text, this.#document, [...this.#path, ...path], value);
  }

  /** None unless it is a list. */
  get items(): Place[] {
    return Array.isArray(this.value) ? this.value.map((_item, index) => this.get(index)) : [];
  }

  /** None unless it is a set of keys. */
  get keys(): string[] {
    return isRecord(this.value) ? Object.keys(this.value) : [];
  }

  /** Empty unless it is a string. */
  get text(): string {
    return typeof this.value === 'string' ? this.value : '';
  }

  /** `file:line`, for messages. */
  get at(): string {
    return `${this.#text.file}:${this.#text.lineAt(this.#find().offset)}`;
  }

  fail(message: string): never {
    return this.#text.fail(this.#find().offset, message);
  }

  refuseRepeatedKeys(): this {
    for (const { pos, message } of this.#document.errors) this.#text.fail(pos[0], `not valid YAML or JSON: ${message}`);
    return this;
  }

  /** `value` stands in for what is written here, if that was adjusted first. */
  parse<Schema extends z.ZodType>(schema: Schema, value: unknown = this.value): z.output<Schema> {
    const parsed = validate(schema, value, { error: plainError });
    if (parsed.success) return parsed.data;
    // A misspelt key also leaves a required one missing, and the misspelling is the cause.
    const { issues } = parsed.error;
    const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? (issues[0] as z.core.$ZodIssue);
    const steps = [...this.#path, ...issue.path];
    const where = steps.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`)).join('');
    const key = issue.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [];
    return this.get(...issue.path, ...key).fail(
      where ? `${where.replace(/^\./, '')}: ${issue.message}` : issue.message,
    );
  }

  /** The YAML that this string holds. Only a literal block keeps its lines; any other string is at the line of its key. */
  inner(dialect?: SchemaOptions): YamlText {
    const { node, offset } = this.#find();
    const header = isScalar(node) && node.type === 'BLOCK_LITERAL' ? node.range?.[0] : undefined;
    // An error at the very end is placed after the last line break.
    const last = this.text.trimEnd().split('\n').length;
    const lineInFile = (line: number): number =>
      header === undefined ? this.#text.lineAt(offset) : this.#text.lineAt(header) + Math.min(line, last);
    return new YamlText(this.text, this.#text.file, dialect, lineInFile);
  }

  /** The offset is that of the deepest part of the path that the document has. */
  #find(): { node: unknown; offset: number } {
    let node: unknown = this.#document.contents;
    let offset = isNode(node) ? (node.range?.[0] ?? 0) : 0;
    for (const step of this.#path) {
      // A single value stands for a list of one.
      if (typeof step === 'number' && !isSeq(node)) continue;
      const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
      node = isSeq(node) ? node.items[step as number] : pair?.value;
      const marker = pair?.key ?? node;
      if (!isNode(marker)) break;
      offset = marker.range?.[0] ?? offset;
    }
    return { node, offset };
  }
}
