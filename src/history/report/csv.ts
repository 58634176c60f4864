import { stringify } from 'csv-stringify/sync';
import { TEXT_FIELDS } from '../store/admission.ts';
import type { Line } from './line.ts';

const TEXT_COLUMNS = [...TEXT_FIELDS, 'source', 'manager'] as const;

const MONTH =
  'jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?';
/** The words that a spreadsheet takes as part of a number, a date or a time. */
const VALUE_WORD = new RegExp(`^(${MONTH}|e|t|z|am?|pm?)$`, 'i');
const VALUE_START = new RegExp(`^(\\P{L}|${MONTH})`, 'iu');

function readsAsValue(text: string): boolean {
  if (/^\s*(true|false)\s*$|^\s+[=+@-]|^\s*#/i.test(text)) return true;
  return /\d/.test(text) && VALUE_START.test(text) && (text.match(/\p{L}+/gu) ?? []).every((w) => VALUE_WORD.test(w));
}

/** Names stay text in a spreadsheet: one that it would compute or convert gets a leading apostrophe. */
export function toCsv(lines: readonly Line[]): string {
  const asText = (text = ''): string => (readsAsValue(text) ? `'${text}` : text);
  const rows = lines.map((line) => [line.at, line.lastAt, line.count, ...TEXT_COLUMNS.map((key) => asText(line[key]))]);
  return stringify([['at', 'lastAt', 'count', ...TEXT_COLUMNS], ...rows], {
    escape_formulas: true,
    // Excel takes a file with no mark to be in the local code page.
    bom: rows.some((row) => /\P{ASCII}/u.test(row.join())),
    // Where the list separator is a semicolon, a spreadsheet would start a new cell there.
    quoted_match: ';',
  });
}
