// Splits the text of a log into its entries: one on each line, indented, or in an array or batch of any size. It only finds
// where an entry ends, and JSON.parse reads it. A streaming parser would stop at the first damage, and would hold a string
// of any length.
import { orNothing } from '../../errors.ts';
import { isRecord } from '../../wire/json.ts';

/** In characters. An event can hold an object of 3 MiB twice. */
export const LONGEST_ENTRY = 16 * 2 ** 20;

export const TOO_LONG = `longer than ${LONGEST_ENTRY / 2 ** 20} MiB`;
export const NOT_JSON = 'cut off or not JSON';

/** Arrays and batches within each other are streamed to this depth. */
const MOST_OPEN_ARRAYS = 8;
const KEY_BEFORE_ARRAY = /"(\w+)"\s*:\s*$/;
/** What may follow an entry outside an array. Anything else shows that it is a piece of a larger value. */
const AFTER_ENTRY = /\s*(\{|,?\s*$)/y;

export interface EntryOptions {
  /** An object with an array under one of these keys is a batch, and the array holds the entries. */
  batchKeys: readonly string[];
  /** Text before the JSON of a line. */
  linePrefix: RegExp;
  take(entry: unknown): void;
  skip(why: string): void;
}

/** Text that has begun and has not ended. */
class PartialEntry {
  text = '';
  length = 0;
  /** The last few characters, which hold the key if an array begins next. */
  recent = '';
  depth = 0;
  inString = false;
  escaped = false;
  /** Its entries are handed on one by one, and the rest of it is dropped. */
  isBatch = false;
  /** It has line breaks but no indentation, so only brackets tell where it ends. */
  isFlat = false;
  isDamaged = false;
  readonly indent: number;

  constructor(indent: number) {
    this.indent = indent;
  }

  add(text: string): void {
    this.length += text.length;
    this.text = this.length > LONGEST_ENTRY ? '' : this.text + text;
    if (this.depth === 1) this.recent = (this.recent + text.slice(-64)).slice(-64);
  }

  /** Adds the text up to the bracket that ends the entry or begins the array of a member, and returns where that is. */
  addUpToBracket(text: string, from: number): number {
    let at = from;
    while (at < text.length && !this.#stopsAt(text[at])) at++;
    this.add(text.slice(from, at));
    return at;
  }

  #stopsAt(character: string | undefined): boolean {
    if (this.escaped) this.escaped = false;
    else if (character === '"') this.inString = !this.inString;
    else if (this.inString) this.escaped = character === '\\';
    else if (character === '[' && this.depth === 1) return true;
    else if (character === '{' || character === '[') this.depth++;
    else if (character === '}' || character === ']') return --this.depth === 0;
    return false;
  }

  /** A line that is indented further belongs to the entry even after damage, so no request's body is taken for an entry. */
  continuesOn(first: string, indent: number): boolean {
    this.isDamaged ||= this.inString;
    this.isFlat ||= this.text === '{' && first === '"' && indent === this.indent;
    return this.isFlat || indent > this.indent || (indent === this.indent && '}]'.includes(first));
  }
}

export class EntrySplitter {
  readonly #options: EntryOptions;
  /** The arrays that are being streamed, each with its batch if it has one. */
  #arrays: (PartialEntry | undefined)[] = [];
  #entry: PartialEntry | undefined;
  #line = '';
  #indent = 0;
  /** The start of this line has been read already, as the line is too long to hold. */
  #isMidLine = false;

  constructor(options: EntryOptions) {
    this.#options = options;
  }

  write(text: string): void {
    const [more, ...next] = text.split(/\r\n?|\n/);
    this.#line += more;
    for (const start of next) {
      this.#flush(false);
      this.#line = start;
    }
    if (this.#line.length > LONGEST_ENTRY) this.#flush(true);
  }

  end(): void {
    this.#flush(false);
    this.#startOver();
  }

  #flush(goesOn: boolean): void {
    if (this.#isMidLine) this.#scan(this.#line);
    else this.#startLine(this.#line);
    this.#line = '';
    this.#isMidLine = goesOn;
  }

  #startLine(line: string): void {
    // A file that was appended to another can bring its byte order mark.
    const unmarked = line.replace(/^\ufeff/, '');
    const text = unmarked.trimStart();
    if (text === '') return;
    this.#indent = unmarked.length - text.length;
    if (this.#entry?.continuesOn(text.charAt(0), this.#indent)) {
      this.#scan(text);
      return;
    }
    if (this.#indent === 0 && (this.#entry || text.startsWith('['))) this.#startOver();
    else if (this.#entry) this.#skip(this.#entry);
    if (this.#arrays.length > 0) this.#scan(text);
    else this.#startValue(text.replace(this.#options.linePrefix, ''));
  }

  #startValue(text: string): void {
    const fitsLine = text.length <= LONGEST_ENTRY && /^[{[]./.test(text);
    const value: unknown = fitsLine ? orNothing(() => JSON.parse(text)) : undefined;
    if (value !== undefined) {
      for (const entry of [value].flat()) this.#take(entry);
      return;
    }
    // An outermost value is not indented, so this is the middle of one whose start is missing.
    if (this.#indent > 0) this.#beginEntry().isDamaged = true;
    this.#scan(text);
  }

  #scan(text: string): void {
    for (let at = 0; at < text.length; )
      at = this.#entry ? this.#scanEntry(this.#entry, text, at) : this.#scanBetween(text, at);
  }

  #scanBetween(text: string, at: number): number {
    const character = text.charAt(at);
    const inArray = this.#arrays.length > 0;
    if (character === '[' && !inArray) this.#arrays.push(undefined);
    else if (character === ']' && inArray) this.#entry = this.#arrays.pop();
    else if (!' \t,'.includes(character)) {
      this.#beginEntry().isDamaged = !'{['.includes(character);
      return at;
    }
    return at + 1;
  }

  #scanEntry(entry: PartialEntry, text: string, from: number): number {
    if (entry.isDamaged) {
      entry.add(text.slice(from));
      return text.length;
    }
    const at = entry.addUpToBracket(text, from);
    if (at === text.length) return at;
    if (entry.depth === 0) {
      entry.add(text.charAt(at));
      AFTER_ENTRY.lastIndex = at + 1;
      if (this.#arrays.length > 0 || AFTER_ENTRY.test(text)) this.#finish(entry);
      else entry.isDamaged = true;
    } else if (this.#isAtBatch(entry)) {
      entry.isBatch = true;
      this.#arrays.push(entry);
      this.#entry = undefined;
    } else {
      entry.depth++;
      entry.add('[');
    }
    return at + 1;
  }

  #isAtBatch({ recent }: PartialEntry): boolean {
    const key = KEY_BEFORE_ARRAY.exec(recent)?.[1] ?? '';
    return this.#options.batchKeys.includes(key) && this.#arrays.length < MOST_OPEN_ARRAYS;
  }

  #beginEntry(): PartialEntry {
    this.#entry = new PartialEntry(this.#indent);
    return this.#entry;
  }

  #finish(entry: PartialEntry): void {
    if (entry.isBatch) this.#entry = undefined;
    else if (entry.length > LONGEST_ENTRY) this.#skip(entry);
    else {
      const value: unknown = orNothing(() => JSON.parse(entry.text));
      // Its brackets cannot be trusted then, so it takes the rest of its lines with it.
      entry.isDamaged = value === undefined;
      if (entry.isDamaged) return;
      this.#entry = undefined;
      this.#take(value);
    }
  }

  #take(value: unknown): void {
    const { batchKeys, take } = this.#options;
    // Go writes an empty list as null.
    const items = isRecord(value) ? batchKeys.map((key) => value[key]) : [];
    const batch = items.find((each) => each === null || Array.isArray(each));
    for (const entry of batch === undefined ? [value] : (batch ?? [])) take(entry);
  }

  #skip(entry: PartialEntry | undefined): void {
    this.#options.skip(entry && entry.length > LONGEST_ENTRY ? TOO_LONG : NOT_JSON);
    this.#entry = undefined;
  }

  /** Counts whatever is still open as cut off. */
  #startOver(): void {
    if (this.#entry || this.#arrays.length > 0) this.#skip(this.#entry);
    this.#arrays = [];
  }
}
