export type Format = 'text' | 'json';

export function print(line = ''): void {
  process.stdout.write(`${line}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, null, 2));
}

export function printTable(rows: readonly (readonly string[])[], indent = ''): void {
  const widths: number[] = [];
  for (const row of rows)
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  const padded = (cell: string, column: number): string => cell.padEnd(widths[column] ?? 0);
  for (const row of rows) print(indent + row.map(padded).join('  ').trimEnd());
}

export const INCOMPLETE = 'INCOMPLETE: more may have been admitted unchecked than is shown here.';
const MOST_UNKNOWN = 6;

/** Comes first in a report, so that nobody takes a short list for a clean one. */
export function printUnknown(unknown: readonly string[]): void {
  if (unknown.length === 0) return;
  print(INCOMPLETE);
  for (const each of unknown.slice(0, MOST_UNKNOWN)) print(`  ${each}`);
  if (unknown.length > MOST_UNKNOWN)
    print(`  --output json has ${unknown.length - MOST_UNKNOWN} more, and --since narrows it.`);
  print();
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

/** An RFC 3339 time, to the second. */
export function shortTime(time: string): string {
  return time.replace(/\.\d+/, '');
}
