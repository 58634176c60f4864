import type { Command } from 'commander';
import { label } from '../config/values.ts';
import { durationFlag } from '../durations.ts';
import { UserError } from '../errors.ts';
import { toCsv } from '../history/report/csv.ts';
import type { Line } from '../history/report/line.ts';
import type { FullReport } from '../history/report/report.ts';
import { type InstallationOptions, openInstallation } from '../operations/installation.ts';
import { allAdmissions, findingsNow, type SweepReport, storedFindings } from '../operations/report.ts';
import { printable } from '../text.ts';
import { type Format, INCOMPLETE, print, printJson, printTable, printUnknown, shortTime } from './output.ts';

interface ReportFlags extends InstallationOptions {
  all?: boolean;
  since?: string;
  auditLog?: string[];
  /** `table` is another name for `text`. */
  output: Format | 'table' | 'csv';
}

function show({ findings, complete, unknown }: SweepReport): void {
  printUnknown(unknown);
  if (findings.length > 0) {
    printTable([
      ['NAMESPACE', 'POD', 'CREATED', 'RULE', 'VERDICT'],
      ...findings.map((f) => [f.namespace, f.pod, f.createdAt, f.rule, f.verdict]),
    ]);
    for (const { namespace, pod, detail, fix } of findings)
      print(`\n${namespace}/${pod}: ${printable(detail, 1000)}\n  ${fix}`);
  } else {
    print(
      complete
        ? 'No pod that was admitted unchecked needs attention.'
        : 'No pod that has been checked needs attention.',
    );
  }
}

function rowOf(line: Line, withEngine: boolean): string[] {
  const { at, lastAt = '', user, manager, operation, resource, namespace, name, rule, reason, source, count } = line;
  const who = user || (manager ? `? (${manager})` : '?');
  const object = `${resource} ${namespace && `${namespace}/`}${name || '*'}`;
  const repeats = count > 1 ? [`${count}`, shortTime(lastAt)] : [];
  return [
    shortTime(at),
    who,
    operation,
    object,
    ...(withEngine ? [line.engine] : []),
    rule,
    reason,
    source,
    ...repeats,
  ];
}

function showAll({ complete, unknown, admissions, counted, notes: all }: FullReport): void {
  printUnknown(unknown);
  const notes = all.filter((note) => !unknown.includes(note));
  const withEngine = admissions.some(({ engine }) => engine !== admissions[0]?.engine);
  const repeats = admissions.some(({ count }) => count > 1) ? ['COUNT', 'LAST'] : [];
  const header = [
    'TIME',
    'USER',
    'OPERATION',
    'OBJECT',
    ...(withEngine ? ['ENGINE'] : []),
    'RULE',
    'REASON',
    'SOURCE',
    ...repeats,
  ];
  if (admissions.length > 0) printTable([header, ...admissions.map((line) => rowOf(line, withEngine))]);
  else if (!complete) print('No unchecked write can be listed, which does not mean that there was none.');
  else print(`Found nothing ${counted.length > 0 ? 'to list ' : ''}that was admitted unchecked.`);
  const rows = counted.map(({ count, unlisted = '', rule, reason, source }) => [
    `${count}`,
    unlisted,
    rule,
    reason,
    source,
  ]);
  if (rows.length > 0) print('\nCounted, and not listed:');
  printTable(rows, '  ');
  if (notes.length > 0) print('\nNotes:');
  for (const note of notes) print(`  ${note}`);
}

/** Standard output holds nothing but the rows. */
function showCsv({ complete, admissions, counted, notes }: FullReport): void {
  if (!complete) process.stderr.write(`${INCOMPLETE}\n`);
  process.stdout.write(toCsv(admissions));
  const counts = counted.map(
    ({ count, unlisted, rule, reason, source }) =>
      `Counted, and not listed: ${count} ${unlisted} (${rule}, ${reason}, ${source}).`,
  );
  for (const note of [...notes, ...counts]) process.stderr.write(`${note}\n`);
}

async function runAll({ auditLog: auditLogs = [], ...options }: ReportFlags, namespace?: string): Promise<void> {
  const since = options.since === undefined ? 0 : Date.now() - durationFlag('--since', options.since);
  // A name that cannot exist would give an empty report, which reads as good news.
  if (namespace !== undefined && !label.safeParse(namespace).success)
    throw new UserError(`--namespace must be the name of one namespace, not "${printable(namespace)}"`);
  if (options.config === '-' && auditLogs.includes('-'))
    throw new UserError('--config and --audit-log cannot both read standard input. Pass one of them as a file.');
  const report = await allAdmissions({ ...options, since, namespace, auditLogs });
  ({ json: printJson, csv: showCsv, text: showAll, table: showAll })[options.output](report);
}

export async function run(options: ReportFlags, command: Command): Promise<void> {
  // The default says where Blackstart is installed, and must not become a filter.
  if (options.all)
    return runAll(options, command.getOptionValueSource('namespace') === 'default' ? undefined : options.namespace);
  if (options.auditLog) throw new UserError('--audit-log works only with --all. Add that flag.');
  if (options.output === 'csv') throw new UserError('--output csv works only with --all. Add that flag, or use json.');
  const backMs = options.since === undefined ? undefined : durationFlag('--since', options.since);
  const { api, config } = await openInstallation(options);
  const report = await (backMs === undefined ? storedFindings(api, config) : findingsNow(api, config, backMs));
  if (options.output === 'json') printJson(report);
  else show(report);
  process.exitCode = Number(report.findings.length > 0 || report.uncheckedSince !== undefined);
}
