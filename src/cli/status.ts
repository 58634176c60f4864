import type { ControllerStatus } from '../controller/term.ts';
import { type InstallationOptions, openInstallation } from '../operations/installation.ts';
import type { Replica } from '../operations/replicas.ts';
import { type InstallationStatus, readStatus } from '../operations/status.ts';
import type { SourceStatus } from '../plan/assess.ts';
import { printable, someOf } from '../text.ts';
import { count, type Format, print, printJson, printTable, shortTime } from './output.ts';

const MOST_RULES_NAMED = 20;

const namesOf = (rules: readonly string[]): string => printable(someOf(rules, MOST_RULES_NAMED), 2000) || '-';

function replicaRows({ pod, status, error }: Replica, installed: string | undefined): string[][] {
  if (!status) return [[pod, '-', 'unknown', '-', 'unknown', printable(error ?? '')]];
  const known = status.configDigest === installed ? 'installed' : 'other';
  const config = status.configDigest && installed ? known : 'unknown';
  return status.engines.map((each) => [pod, each.name, each.state, each.since, config, namesOf(each.openRules)]);
}

function mirrorState({ standby, failover, inPlace, problems }: SourceStatus): string {
  if (problems.stale) return 'stale';
  return standby ? 'standby' : failover ? 'failover' : inPlace ? 'in place' : 'current';
}

function sourceRow(source: SourceStatus): string[] {
  const { engine, name, exists, mirrored, route, problems } = source;
  const parking = problems.unparked ? 'not parked' : mirrored || problems.unmirrored ? 'parked' : 'empty';
  return [name, engine, exists ? parking : 'absent', mirrored ? mirrorState(source) : 'none', mirrored ? route : '-'];
}

function restartInWords(drill: ControllerStatus['drill']): string {
  if (drill?.result === 'passed') return `The drill passed at ${shortTime(drill.at)}.`;
  return `${drill?.result === 'failed' ? 'But the drill fails. ' : ''}\`blackstart drill\` tells whether a restart is safe now.`;
}

function show({ replicas, sources, problems, warnings, configDigest, findings, controller }: InstallationStatus): void {
  const rows = replicas.flatMap((replica) => replicaRows(replica, configDigest));
  if (rows.length > 0) printTable([['REPLICA', 'ENGINE', 'STATE', 'SINCE', 'CONFIG', 'OPEN RULES'], ...rows]);
  else print('The proxy has no pods.');
  print();
  printTable([['SOURCE', 'ENGINE', 'STATE', 'MIRROR', 'ROUTE'], ...sources.map(sourceRow)]);
  if (warnings.length > 0) print('\nWarnings:');
  for (const warning of warnings) print(`- ${printable(warning, 1000)}`);
  if (findings > 0) print(`\nFindings: ${count(findings, 'pod')} admitted unchecked. Run \`blackstart report\`.`);
  if (problems.length > 0) print('\nProblems:');
  else if (findings === 0) print(`\nNo problems with the installation. ${restartInWords(controller?.drill)}`);
  for (const problem of problems) print(`- ${printable(problem, 1000)}`);
}

export async function run(options: InstallationOptions & { output: Format }): Promise<void> {
  const { api, config } = await openInstallation(options);
  const found = await readStatus(api, config);
  if (options.output === 'json') printJson(found);
  else show(found);
  process.exitCode = Number(found.problems.length > 0);
}
