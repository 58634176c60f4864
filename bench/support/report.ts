import type { Result, Row, Target } from './result.ts';

/** By scenario. `conditions` names the command and the machine. */
export type Results = Record<string, Result & { conditions: string }>;

export function table(rows: Row[]): string {
  const [first = {}] = rows;
  const line = (cells: (string | number)[]): string =>
    `| ${cells.map((cell) => (typeof cell === 'number' ? cell.toLocaleString('en-US') : cell)).join(' | ')} |`;
  const rule = Object.values(first).map((cell) => (typeof cell === 'number' ? '--:' : '---'));
  return [Object.keys(first), rule, ...rows.map((row) => Object.values(row))].map(line).join('\n');
}

export function targetTable(results: Results): string {
  const outcome = ({ met }: Target): string => (met === undefined ? 'not compared' : met ? 'met' : '**missed**');
  const targets = Object.values(results).flatMap((result) => result.targets);
  return table(
    targets.map((each) => ({ Measure: each.measure, Target: each.target, Figure: each.figure, Result: outcome(each) })),
  );
}
