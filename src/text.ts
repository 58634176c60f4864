import { unique } from './collections.ts';

/** The longest name that Kubernetes allows for most objects. */
const LONGEST_NAME = 253;

/** Makes text from a request or an engine safe for a log, a header or a terminal: one line, of bounded length. */
export function printable(text: string, maxLength = LONGEST_NAME): string {
  const cut = text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;
  return cut.replace(/[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu, '\ufffd');
}

/** A command to paste into a POSIX shell, on one line, in which each word stays one argument and is never expanded. */
export function commandLine(...words: string[]): string {
  const quoted = words.map((word) => (/^[-\w./=:]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`));
  return printable(quoted.join(' '), Number.POSITIVE_INFINITY);
}

/** `wanted`, or that with a number after it if it is taken, as at most 63 characters. Adds it to `taken`. */
export function freeLabel(wanted: string, taken: Set<string>): string {
  const cut = (length: number): string => wanted.slice(0, length).replace(/[-.]+$/, '');
  let name = cut(63);
  for (let number = 2; taken.has(name); number++) name = `${cut(58)}-${number}`;
  taken.add(name);
  return name;
}

/** Nearly every line quotes the cluster, where a tenant can write what it likes. */
export function clean(text: string, longest = 2000): string {
  return printable(text.replace(/\s+/g, ' ').trim(), longest);
}

/** A repository has hundreds of each sort, and their paths are long. */
export const EXAMPLES = 3;

export function someOf(names: readonly string[], most = EXAMPLES): string {
  const distinct = unique(names);
  return distinct.slice(0, most).join(', ') + (distinct.length > most ? ` and ${distinct.length - most} more` : '');
}

/** The lines whose conditions held. */
export function present(...lines: (string | false | undefined | readonly string[])[]): string[] {
  return lines.flatMap((line) => line || []);
}

/** For sorting. `localeCompare` would depend on the user's locale, and bring 5 MB of its tables into memory. */
export function compareText(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
