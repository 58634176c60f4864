import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { drawChart, type Panel } from './chart.ts';
import { COLUMNS, figure, type Result, type Row, type Target } from './result.ts';
import { HEADLINE_SIZE } from './reviews.ts';
import { ROOT } from './rig.ts';

/** By scenario. `conditions` names the command and the machine. */
export type Results = Record<string, Result & { conditions: string }>;

const docs = (extension: string): string => join(ROOT, `docs/performance.${extension}`);

export function table(rows: Row[]): string {
  const [first = {}] = rows;
  const line = (cells: (string | number)[]): string =>
    `| ${cells.map((cell) => (typeof cell === 'number' ? figure(cell) : cell)).join(' | ')} |`;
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

function panelsOf(results: Results): Panel[] {
  const charted = [
    ['round-trip', COLUMNS.p50, 'Round trip p50'],
    ['load', COLUMNS.cpu, 'CPU per review'],
    ['tail', COLUMNS.p99, 'p99 at 1,000 a second'],
  ] as const;
  return charted.flatMap(([scenario, column, title]) =>
    ['short', 'echo'].map((reply) => ({
      title: `${title}, ${reply} reply (µs)`,
      bars: (results[scenario]?.rows ?? [])
        .filter((row) => row.Review === HEADLINE_SIZE && row.Reply === reply)
        // The CPU of a direct call is the engine's, not a proxy's.
        .filter((row) => column !== COLUMNS.cpu || row.Through !== 'direct')
        .map((row) => ({ label: String(row.Through), value: Number(row[column]) })),
    })),
  );
}

function replaceSection(page: string, name: string, content: string): string {
  const section = new RegExp(`(<!-- bench:${name} -->\n)[^]*?(<!-- /bench -->)`);
  if (!section.test(page)) throw new Error(`${docs('md')} has no section marked <!-- bench:${name} -->`);
  return page.replace(section, (_, opening, closing) => `${opening}${content}\n${closing}`);
}

/** Scenarios that were not run keep the figures they had. `order` is that of the table of targets. */
export function writeDocs(fresh: Results, order: string[]): void {
  const known = { ...(existsSync(docs('json')) && JSON.parse(readFileSync(docs('json'), 'utf8'))), ...fresh };
  const results: Results = Object.fromEntries(order.filter((name) => known[name]).map((name) => [name, known[name]]));
  writeFileSync(docs('json'), `${JSON.stringify(results, null, 2)}\n`);
  let page = replaceSection(readFileSync(docs('md'), 'utf8'), 'targets', targetTable(results));
  for (const [name, { rows, notes = [], conditions }] of Object.entries(fresh)) {
    page = replaceSection(page, name, `${table(rows)}\n\n${[...notes, conditions].join(' ')}`);
  }
  writeFileSync(docs('md'), page);
  writeFileSync(docs('svg'), drawChart(panelsOf(results)));
  execFileSync('npx', ['biome', 'format', '--write', docs('md'), docs('json')], { cwd: ROOT });
}
