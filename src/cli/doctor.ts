import { styleText } from 'node:util';
import type { Command } from 'commander';
import { diagnose, type Report } from '../advice/doctor/diagnose.ts';
import { toSarif } from '../advice/doctor/sarif.ts';
import { SEVERITIES } from '../advice/finding.ts';
import { UserError } from '../errors.ts';
import { conclude, type ExaminationOptions, examine, printFinding, printSkipped } from './examination.ts';
import { count, type Format, print, printJson } from './output.ts';

const VERDICTS = {
  safe: ['green', 'No webhook would deadlock a restart.'],
  mostly: ['yellow', 'No webhook would deadlock an ordinary restart.'],
  deadlock: ['red', 'A restart can deadlock.'],
  undetermined: ['cyan', 'Cannot tell whether a restart would deadlock.'],
} as const;

function printReport({ restart, findings, checked, skipped, examined }: Report): void {
  for (const finding of findings) {
    printFinding(finding);
    print();
  }
  const passed = checked.filter(({ result }) => result === 'passed');
  for (const { title } of passed) print(`${styleText('green', '√')} ${title}`);
  if (passed.length > 0) print();
  printSkipped(skipped);
  const [errors = 0, warnings = 0, undetermined] = SEVERITIES.map(
    (severity) => findings.filter((finding) => finding.severity === severity).length,
  );
  const isOrdinaryOnly = restart === 'safe' && findings.some(({ check }) => check === 'system-writes');
  const [colour, verdict] = VERDICTS[isOrdinaryOnly ? 'mostly' : restart];
  const tally = `${count(errors, 'error')}, ${count(warnings, 'warning')}, ${undetermined} undetermined`;
  const seen = `${count(examined.webhooks, 'webhook')} and ${count(examined.pods, 'pod')}`;
  print(`${styleText(colour, verdict)} ${findings.length > 0 ? tally : 'No findings'} in ${seen}.`);
  if (findings.some(({ check }) => check === 'stuck'))
    print(`${styleText('red', 'It is stuck now.')} Run \`blackstart rescue\`.`);
}

export async function run(
  options: ExaminationOptions & { output: Format | 'sarif' },
  { parent }: Command,
): Promise<void> {
  if (options.output === 'sarif' && !options.filename)
    throw new UserError('--output sarif marks lines in files, so it goes with -f. For a cluster, use --output json.');
  return examine(options, (snapshot) => {
    const report = diagnose(snapshot);
    if (options.output === 'json') printJson(report);
    else if (options.output === 'sarif')
      printJson(toSarif(report, parent?.version() ?? '', snapshot.places.values().next().value));
    else printReport(report);
    conclude(snapshot, report.findings);
  });
}
