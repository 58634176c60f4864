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

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

/** An RFC 3339 time, to the second. */
export function shortTime(time: string): string {
  return time.replace(/\.\d+/, '');
}
