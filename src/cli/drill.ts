import { styleText } from 'node:util';
import { type Drill, type DrilledOutcome, type DrilledWrite, drill, type Status, type Step } from '../advice/drill.ts';
import { listOf } from '../advice/finding.ts';
import { groupBy } from '../collections.ts';
import { conclude, type ExaminationOptions, examine, printFinding, printSkipped } from './examination.ts';
import { count, type Format, print, printJson } from './output.ts';

const MARKS = {
  passed: ['green', '√'],
  warning: ['yellow', '‼'],
  undetermined: ['cyan', '?'],
  blocked: ['dim', '-'],
  failed: ['red', '×'],
} as const;
const PHASES = { day: 'By day', evening: 'The evening', morning: 'The morning' };
const DRY_RUNS = {
  admitted: ['passed', 'its pod is admitted now'],
  denied: ['failed', 'its pod is denied now'],
  undetermined: ['undetermined', 'its pod could not be tried'],
} as const;
const HEADINGS = ['WITH THE ENGINE DOWN', 'WITH THE PROXY DOWN TOO'];
/** Of a write's line: the indent, its mark and a space. */
const MARGIN = 4;

const markOf = (status: Status): string => styleText(MARKS[status][0], MARKS[status][1]);

/** A refusal does no harm if what it needs starts earlier. */
function inWords({ verdict, by, needs }: DrilledOutcome, status: Status): string {
  if (verdict === 'admitted') return listOf(by) || 'no webhook';
  const verb = status === 'failed' ? 'refused without' : verdict === 'refused' ? 'waits for' : 'may wait for';
  return `${verb} ${listOf(needs)}`;
}

function cellsOf({ operation, resource, namespace, name, status, engineDown, proxyDown }: DrilledWrite): string[] {
  const object = name ? ` ${[namespace, name].filter(Boolean).join('/')}` : namespace && ` in ${namespace}`;
  // The group is in the JSON, and would double the width of this column.
  const short = resource.replace(/\.[^/]*/, '');
  return [`${operation} ${short}${object}`, inWords(engineDown, status), inWords(proxyDown, status)];
}

function printStep({ title, status, writes, dryRun, findings }: Step, align: (cells: string[]) => string): void {
  print(`${markOf(status)} ${title}${status === 'blocked' ? ', which waits for a step that fails' : ''}`);
  for (const write of writes) print(`  ${markOf(write.status)} ${align(cellsOf(write))}`);
  if (dryRun) {
    const [mark, words] = DRY_RUNS[dryRun.verdict];
    print(`  ${markOf(mark)} ${words}${dryRun.verdict === 'admitted' && dryRun.detail ? `: ${dryRun.detail}` : ''}`);
  }
  for (const finding of findings) printFinding(finding, ' '.repeat(MARGIN));
}

function verdictOf({ result, steps }: Drill): string {
  if (result === 'passed') return `${styleText('green', 'The drill passed')} all ${count(steps.length, 'step')}.`;
  const titles = listOf(steps.filter(({ status }) => status === result).map(({ title }) => title));
  return result === 'failed'
    ? `${styleText('red', 'The drill failed')} at: ${titles}.`
    : `${styleText('cyan', 'The drill cannot tell')}${titles ? ` at: ${titles}` : ', since it saw too little'}.`;
}

function printDrill(report: Drill): void {
  const rows = [['', ...HEADINGS], ...report.steps.flatMap(({ writes }) => writes.map(cellsOf))];
  const widths = [0, 1].map((column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  const align = (cells: string[]): string => cells.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ');
  for (const [phase, steps] of groupBy(report.steps, (step) => step.phase)) {
    const heading =
      phase === 'day' ? PHASES.day : align([PHASES[phase].padEnd(MARGIN + (widths[0] ?? 0)), ...HEADINGS]);
    print(styleText('bold', heading));
    for (const step of steps) printStep(step, align);
    print();
  }
  printSkipped(report.skipped);
  print(verdictOf(report));
}

export function run(options: ExaminationOptions & { output: Format }): Promise<void> {
  return examine(options, async (snapshot, api) => {
    const report = await drill(snapshot, api);
    if (options.output === 'json') printJson(report);
    else printDrill(report);
    conclude(snapshot, report.findings);
  });
}
