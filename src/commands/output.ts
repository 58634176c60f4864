export type Format = 'text' | 'json';
/** `table` is another name for `text`. */
export type ReportFormat = Format | 'table' | 'csv';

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
  for (const row of rows)
    print(
      indent +
        row
          .map((cell, column) => cell.padEnd(widths[column] ?? 0))
          .join('  ')
          .trimEnd(),
    );
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

/** An RFC 3339 time, to the second. */
export function shortTime(time: string): string {
  return time.replace(/\.\d+/, '');
}
