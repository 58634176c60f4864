// Steps over JSON without building it. JSON.parse cannot be used on a body of up to 32 MiB that a tenant wrote: nested
// arrays take thirty times their size in heap. Here time is linear and memory flat.

export const QUOTE = 0x22;
export const BACKSLASH = 0x5c;
const COMMA = 0x2c;
const COLON = 0x3a;
export const OPEN_OBJECT = 0x7b;
export const CLOSE_OBJECT = 0x7d;
export const OPEN_ARRAY = 0x5b;
const CLOSER_DISTANCE = CLOSE_OBJECT - OPEN_OBJECT;
/** Longer than any key of a shape, even with every character escaped. */
const LONGEST_KEY_BYTES = 128;
/** The API server stops at 10,000 levels, and a review adds two. */
export const DEEPEST = 16_384;

function table(test: (character: string, byte: number) => boolean): Uint8Array {
  return Uint8Array.from({ length: 256 }, (_, byte) => Number(test(String.fromCharCode(byte), byte)));
}
const PLAIN = table((_, byte) => byte >= 0x20 && byte !== QUOTE && byte !== BACKSLASH);
const SPACE = table((character) => ' \t\r\n'.includes(character));
const ESCAPABLE = table((character) => '"\\/bfnrt'.includes(character));
const HEX = table((character) => /[0-9a-f]/i.test(character));
const DIGIT = table((character) => /[0-9]/.test(character));
const LITERALS = new Map(['true', 'false', 'null'].map((word) => [word.charCodeAt(0), Buffer.from(word)]));

/** The closing bracket that each open level waits for. Shared, since a scan never yields. */
const closers = new Uint8Array(DEEPEST);

function byteAt(bytes: Buffer, at: number): number {
  return at < bytes.length ? (bytes[at] as number) : 0;
}

function unexpected(bytes: Buffer, at: number): never {
  throw Object.assign(
    new SyntaxError(at >= bytes.length ? 'the JSON ends too early' : `malformed JSON at byte ${at}`),
    { at },
  );
}

function skipSpace(bytes: Buffer, from: number): number {
  let at = from;
  while (SPACE[byteAt(bytes, at)] === 1) at++;
  return at;
}

function skipByte(bytes: Buffer, at: number, expected: number): number {
  return byteAt(bytes, at) === expected ? at + 1 : unexpected(bytes, at);
}

function skipEscape(bytes: Buffer, at: number): number {
  if (ESCAPABLE[byteAt(bytes, at)] === 1) return at + 1;
  const digits = skipByte(bytes, at, 0x75);
  for (let i = digits; i < digits + 4; i++) if (HEX[byteAt(bytes, i)] !== 1) unexpected(bytes, i);
  return digits + 4;
}

function skipString(bytes: Buffer, from: number): number {
  const end = bytes.length;
  let at = skipByte(bytes, from, QUOTE);
  for (;;) {
    while (at < end && PLAIN[bytes[at] as number] === 1) at++;
    if (byteAt(bytes, at) === QUOTE) return at + 1;
    at = skipEscape(bytes, skipByte(bytes, at, BACKSLASH));
  }
}

function skipDigits(bytes: Buffer, from: number): number {
  let at = from;
  while (DIGIT[byteAt(bytes, at)] === 1) at++;
  return at > from ? at : unexpected(bytes, at);
}

function skipNumber(bytes: Buffer, from: number): number {
  let at = byteAt(bytes, from) === 0x2d ? from + 1 : from;
  at = byteAt(bytes, at) === 0x30 ? at + 1 : skipDigits(bytes, at);
  if (byteAt(bytes, at) === 0x2e) at = skipDigits(bytes, at + 1);
  if ((byteAt(bytes, at) | 0x20) !== 0x65) return at;
  const sign = byteAt(bytes, at + 1);
  return skipDigits(bytes, sign === 0x2b || sign === 0x2d ? at + 2 : at + 1);
}

function skipScalar(bytes: Buffer, from: number): number {
  const first = byteAt(bytes, from);
  if (first === QUOTE) return skipString(bytes, from);
  const literal = LITERALS.get(first);
  if (!literal) return skipNumber(bytes, from);
  for (let i = 1; i < literal.length; i++) skipByte(bytes, from + i, literal[i] as number);
  return from + literal.length;
}

function skipColon(bytes: Buffer, at: number): number {
  return skipSpace(bytes, skipByte(bytes, skipSpace(bytes, at), COLON));
}

/** Moves to the next value inside a container, past its key if the container is an object. */
function enterElement(bytes: Buffer, from: number, closer: number | undefined): number {
  const at = skipSpace(bytes, from);
  return closer === CLOSE_OBJECT ? skipColon(bytes, skipString(bytes, at)) : at;
}

/** A loop in place of recursion, so that no depth can overflow the stack. */
function skipValue(bytes: Buffer, from: number, maxDepth: number): number {
  let at = from;
  let depth = 0;
  for (;;) {
    const first = byteAt(bytes, at);
    if (first === OPEN_OBJECT || first === OPEN_ARRAY) {
      if (depth >= maxDepth) throw new SyntaxError('the JSON is nested too deeply');
      const closer = first + CLOSER_DISTANCE;
      at = skipSpace(bytes, at + 1);
      if (byteAt(bytes, at) !== closer) {
        closers[depth++] = closer;
        at = enterElement(bytes, at, closer);
        continue;
      }
      at++;
    } else {
      at = skipScalar(bytes, at);
    }
    for (; depth > 0; depth--) {
      at = skipSpace(bytes, at);
      if (byteAt(bytes, at) !== closers[depth - 1]) break;
      at++;
    }
    if (depth === 0) return at;
    at = enterElement(bytes, skipByte(bytes, at, COMMA), closers[depth - 1]);
  }
}

/** A position in a document, always at the start of a value or just past one. Malformed JSON throws a SyntaxError with its offset in `at`, and JSON that is too deep one without. */
export class Scanner {
  at: number;
  readonly #bytes: Buffer;

  constructor(bytes: Buffer, start = 0) {
    this.#bytes = bytes;
    this.at = skipSpace(bytes, start);
  }

  /** The first byte of the next value. */
  get first(): number {
    return byteAt(this.#bytes, this.at);
  }

  /** Steps over one value, and returns where it began. */
  skip(maxDepth: number): number {
    const start = this.at;
    this.at = skipValue(this.#bytes, start, maxDepth);
    return start;
  }

  textFrom(start: number): string {
    return this.#bytes.toString('utf8', start, this.at);
  }

  /** Walks an object or an array. `visit` gets each key, empty in an array, and must step over the value. */
  each(visit: (key: string) => void): void {
    const bytes = this.#bytes;
    const closer = this.first + CLOSER_DISTANCE;
    this.at = skipSpace(bytes, this.at + 1);
    for (let first = true; byteAt(bytes, this.at) !== closer; first = false) {
      if (!first) this.at = skipSpace(bytes, skipByte(bytes, this.at, COMMA));
      visit(closer === CLOSE_OBJECT ? this.#key() : '');
      this.at = skipSpace(bytes, this.at);
    }
    this.at++;
  }

  expectEnd(): void {
    const end = skipSpace(this.#bytes, this.at);
    if (end < this.#bytes.length) unexpected(this.#bytes, end);
  }

  #key(): string {
    const start = this.at;
    const end = skipString(this.#bytes, start);
    this.at = skipColon(this.#bytes, end);
    if (end - start > LONGEST_KEY_BYTES) return '';
    const key = this.#bytes.toString('utf8', start + 1, end - 1);
    return key.includes('\\') ? JSON.parse(`"${key}"`) : key;
  }
}
