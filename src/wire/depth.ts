import { BACKSLASH, CLOSE_OBJECT, OPEN_OBJECT, QUOTE } from './scan.ts';

/** A square bracket differs from its curly one in this bit alone. */
const CURLY_BIT = 0x20;

function closingQuote(json: Buffer, from: number, end: number): number {
  let at = from;
  for (; at < end; at++) {
    const byte = json[at];
    if (byte === QUOTE) break;
    if (byte === BACKSLASH) at++;
  }
  return at;
}

/** Whether JSON that is known to be well-formed has at most `maxDepth` levels. It checks nothing else, and so is quick. */
export function nestsWithin(json: Buffer, maxDepth: number): boolean {
  const end = json.length;
  // Each level takes two brackets.
  if (end <= 2 * maxDepth) return true;
  let depth = 0;
  for (let at = 0; at < end; at++) {
    const byte = json[at] as number;
    if (byte === QUOTE) at = closingQuote(json, at + 1, end);
    else if ((byte | CURLY_BIT) === CLOSE_OBJECT) depth--;
    else if ((byte | CURLY_BIT) === OPEN_OBJECT && ++depth > maxDepth) return false;
  }
  return true;
}
