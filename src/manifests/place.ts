import * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import { UserError } from '../errors.ts';
import { printable } from '../text.ts';
import { isRecord } from '../wire/json.ts';
import { LARGEST_FILE_BYTES, tooLarge } from './limits.ts';
import { type Dialect, type ParsedYaml, parseYaml, type Spot } from './yaml.ts';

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

/** `safeParse` for a value from a file. zod overflows the stack on some hundred thousand faults under one key. */
export function validate<Output>(
  schema: z.ZodType<Output>,
  value: unknown,
  error?: z.core.$ZodErrorMap,
): z.ZodSafeParseResult<Output> {
  try {
    return schema.safeParse(value, { error });
  } catch (thrown) {
    if (!(thrown instanceof RangeError)) throw thrown;
    return z.never('too many values are wrong to list them. Check that this is the right file.').safeParse(value);
  }
}

/** Room for a list of valid names. */
const LONGEST_MESSAGE = 2000;

interface ParsedText {
  file: string;
  parsed: ParsedYaml;
  /** For text that is a string inside the file. */
  lineInFile(line: number): number;
}

function failAt({ file, lineInFile }: Omit<ParsedText, 'parsed'>, line: number, message: string): never {
  throw new UserError(printable(`${file}:${lineInFile(line)}: ${message}`, LONGEST_MESSAGE));
}

/** The documents of some YAML or JSON, without the empty ones. */
export function placesIn(text: string, file: string, dialect: Dialect, lineInFile = (line: number) => line): Place[] {
  const fail = (line: number, message: string): never => failAt({ file, lineInFile }, line, message);
  if (text.length > LARGEST_FILE_BYTES) fail(1, tooLarge('this text', LARGEST_FILE_BYTES));
  const parsed = parseYaml({ aliased: 0, fail }, text, { dialect, withKeys: true });
  return parsed.documents
    .filter(({ value }) => value !== null)
    .map((spot) => new Place({ file, parsed, lineInFile }, spot));
}

/** Undefined if there is none. `what` is the subject of a sentence. */
export function onlyDocument([first, second]: readonly Place[], what: string): Place | undefined {
  second?.fail(`a second YAML document starts here. ${what} is a single document.`);
  return first?.refuseRepeatedKeys();
}

/** A value in a document, or the spot where one would be. */
export class Place {
  readonly value: unknown;
  readonly #text: ParsedText;
  readonly #spot: Spot;
  readonly #path: readonly PropertyKey[];

  constructor(text: ParsedText, spot: Spot, path: readonly PropertyKey[] = []) {
    this.#text = text;
    this.#spot = spot;
    this.#path = path;
    this.value = spot.value;
  }

  get(...path: PropertyKey[]): Place {
    return path.reduce<Place>((place, step) => place.#child(step), this);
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

  /** `file:line`, for messages. The line is that of the deepest part of its path that the document has. */
  get at(): string {
    return `${this.#text.file}:${this.#text.lineInFile(this.#spot.line)}`;
  }

  fail(message: string): never {
    return failAt(this.#text, this.#spot.line, message);
  }

  /** Anywhere in its document. */
  refuseRepeatedKeys(): this {
    const { repeated } = this.#spot;
    return repeated ? failAt(this.#text, repeated, 'not valid YAML or JSON: Map keys must be unique') : this;
  }

  /** `value` stands in for what is written here, if that was adjusted first. */
  parse<Output>(schema: z.ZodType<Output>, value: unknown = this.value): Output {
    const parsed = validate(schema, value, plainError);
    if (parsed.success) return parsed.data;
    // A misspelt key also leaves a required one missing, and the misspelling is the cause.
    const { issues } = parsed.error;
    const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? (issues[0] as z.core.$ZodIssue);
    const where = toDotPath([...this.#path, ...issue.path]);
    const key = issue.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [];
    return this.get(...issue.path, ...key).fail(where ? `${where}: ${issue.message}` : issue.message);
  }

  /** The documents that this string holds. Only a literal block keeps its lines; any other is at the line of its key. */
  inner(dialect: Dialect): Place[] {
    const { line, sign } = this.#spot;
    // An error at the very end is placed after the last line break.
    const last = sign ? this.text.trimEnd().split('\n').length : 0;
    return placesIn(this.text, this.#text.file, dialect, (inner) =>
      this.#text.lineInFile(line + Math.min(inner, last)),
    );
  }

  #child(step: PropertyKey): Place {
    const { value } = this;
    const { parsed } = this.#text;
    // A single value stands for a list of one.
    if (typeof step === 'number')
      return Array.isArray(value)
        ? this.#at(step, value[step], parsed.spots.get(value)?.[step])
        : this.#at(step, value);
    const key = isRecord(value) ? parsed.spots.get(value)?.findLast((each) => `${each?.value}` === step) : undefined;
    return this.#at(step, isRecord(value) ? value[step as string] : undefined, key);
  }

  #at(step: PropertyKey, value: unknown, spot?: Spot): Place {
    const { line, repeated } = this.#spot;
    return new Place(this.#text, { line, ...spot, value, repeated }, [...this.#path, step]);
  }
}
