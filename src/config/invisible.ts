// Text pasted from a web page or a chat holds characters that look like a space or like nothing. YAML takes them for letters.
import { CST, Lexer } from 'yaml';

const SPACES = '\\u0085\\u00a0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u2800\\u3000\\u3164';
const ZERO_WIDTH = '\\u00ad\\u180e\\u200b-\\u200f\\u202a-\\u202e\\u2060-\\u2064\\u2066-\\u2069\\ufeff';
const EITHER = `[${SPACES}${ZERO_WIDTH}]`;

const INVISIBLE = new RegExp(EITHER);
const IS_SPACE = new RegExp(`[${SPACES}]`);
/** Where it would be indentation, or the space before a comment. `#12` is prose. */
const IN_ANY_TEXT = new RegExp(`^[ \\t]*${EITHER}|${EITHER}#(?!\\d)`, 'm');
/** Where a space would have made this a key, an item or the start of a document. */
const AFTER_A_SIGN = new RegExp(`^(?:[-?]|---|\\S*:)${EITHER}`);
/** A name or a number means something else with one at its end or inside it. Prose does not. */
const NOT_OF_A_WORD = new RegExp(`[^!-~${SPACES}${ZERO_WIDTH}]`);
const IN_A_WORD = new RegExp(`[${ZERO_WIDTH}]|${EITHER}$`);

const NAMES: Record<string, string> = {
  '0085': 'a next-line character',
  '00A0': 'a no-break space',
  '00AD': 'a soft hyphen',
  '2002': 'an en space',
  '2003': 'an em space',
  '2007': 'a figure space',
  '2009': 'a thin space',
  '200B': 'a zero-width space',
  '200C': 'a zero-width non-joiner',
  '200D': 'a zero-width joiner',
  '200E': 'a left-to-right mark',
  '200F': 'a right-to-left mark',
  '2028': 'a line separator',
  '2029': 'a paragraph separator',
  '202F': 'a narrow no-break space',
  '2060': 'a word joiner',
  '3000': 'an ideographic space',
  FEFF: 'a byte order mark',
};

export interface Stray {
  offset: number;
  message: string;
}

function strayAt(text: string, offset: number): Stray {
  const character = text.charAt(offset);
  const code = character.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0');
  const [kind, fix] = IS_SPACE.test(character)
    ? ['a Unicode space', 'Replace it with a plain space']
    : ['an invisible character', 'Delete it'];
  const column = offset - text.lastIndexOf('\n', offset);
  const what = `${NAMES[code] ?? kind} (U+${code})`;
  return { offset, message: `column ${column} has ${what}, which YAML reads as a letter. ${fix}, or quote the text.` };
}

interface Token {
  text: string;
  offset: number;
  /** The lexer's, or `plain` or `block` for those scalars. */
  type: string | null;
  /** The type of the last token that is no space. */
  before: string | null;
}

/** The lexer's own marks, which are not in the text. */
const MARKS = new Set<string | null>(['scalar', 'doc-mode', 'flow-error-end']);
const HOLD_ANYTHING = new Set<string | null>(['block', 'comment', 'single-quoted-scalar', 'double-quoted-scalar']);

function* tokensOf(whole: string): Generator<Token> {
  let offset = 0;
  let before: Token['type'] = 'newline';
  let nextScalar = 'plain';
  let isScalar = false;
  for (const text of new Lexer().lex(whole)) {
    const type: Token['type'] = isScalar ? nextScalar : CST.tokenType(text);
    isScalar = type === 'scalar';
    if (MARKS.has(type)) continue;
    yield { text, offset, type, before };
    offset += text.length;
    if (type === 'block-scalar-header') nextScalar = 'block';
    if (type === 'block') [nextScalar, before] = ['plain', 'newline'];
    else if (type !== 'space') before = type;
  }
}

function faultIn({ text, offset, type, before }: Token): RegExpExecArray | null {
  if (HOLD_ANYTHING.has(type) || (type === 'byte-order-mark' && offset === 0)) return null;
  if (type !== 'plain') return INVISIBLE.exec(text);
  const misplaced = (before === 'map-value-ind' ? null : AFTER_A_SIGN.exec(text)) ?? IN_ANY_TEXT.exec(text);
  return misplaced ?? (NOT_OF_A_WORD.test(text) ? null : IN_A_WORD.exec(text));
}

/**
 * The first such character that changes what the text means. One in quotes, a block scalar, a comment or the middle of
 * prose does not. `keysOnly` is for text whose values a program wrote: it looks only at what begins a line.
 */
export function findStray(text: string, keysOnly = false): Stray | undefined {
  if (!INVISIBLE.test(text)) return undefined;
  for (const token of tokensOf(text)) {
    const fault = keysOnly && token.before !== 'newline' ? null : faultIn(token);
    if (fault) return strayAt(text, token.offset + fault.index + fault[0].search(INVISIBLE));
  }
  return undefined;
}
