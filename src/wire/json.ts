import { DEEPEST, OPEN_OBJECT, QUOTE, Scanner } from './scan.ts';

/** `true` keeps a member whole, a nested shape keeps part of it, and `'offset'` gives its position in the bytes. */
export interface Shape {
  readonly [key: string]: true | 'offset' | Shape;
}

export interface PickOptions {
  /** Reads the one value here, and ignores what follows it. */
  start?: number;
  /** The most bytes that a kept array or object may span. */
  maxKeptBytes?: number;
}

function pickValue(json: Scanner, shape: Shape[string], depthLeft: number, maxKeptBytes: number): unknown {
  const { first } = json;
  if (typeof shape === 'object' && first === OPEN_OBJECT) {
    const kept: Record<string, unknown> = {};
    json.each((key) => {
      // Go merges a repeated member and JavaScript replaces it, so the engine would read another document.
      if (Object.hasOwn(kept, key)) throw new SyntaxError(`the JSON repeats the member "${key}"`);
      if (Object.hasOwn(shape, key))
        kept[key] = pickValue(json, shape[key] as Shape[string], depthLeft - 1, maxKeptBytes);
      else json.skip(depthLeft - 1);
    });
    return kept;
  }
  const start = json.skip(depthLeft);
  if (shape === 'offset') return start;
  if (json.at - start > maxKeptBytes && first !== QUOTE)
    throw new SyntaxError(`the value at byte ${start} is too large`);
  return JSON.parse(json.textFrom(start));
}

/** Checks a whole document, but builds only the members asked for. Throws a SyntaxError on malformed JSON. */
export function pick(bytes: Buffer, shape: Shape, { start, maxKeptBytes }: PickOptions = {}): unknown {
  const json = new Scanner(bytes, start);
  const value = pickValue(json, shape, DEEPEST, maxKeptBytes ?? Number.POSITIVE_INFINITY);
  if (start === undefined) json.expectEnd();
  return value;
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
