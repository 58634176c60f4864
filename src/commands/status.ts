import type { Replica } from '../adoption/replicas.ts';
import { type Survey, survey } from '../adoption/survey.ts';
import type { SourceStatus } from '../mirror/assess.ts';
import { printable } from '../text.ts';
import { type InstallationOptions, openInstallation } from './installation.ts';
import { count, type Format, print, printJson, printTable } from './output.ts';

const MOST_RULES_NAMED = 20;

function configState(own: string | undefined, installed: string | undefined): string {
  if (!own || !installed) return 'unknown';
  return own === installed ? 'installed' : 'other';
}

function namesOf(rules: readonly string[]): string {
  const more = rules.length > MOST_RULES_NAMED ? ` and ${rules.length - MOST_RULES_NAMED} more` : '';
  return printable(rules.slice(0, MOST_RULES_NAMED).join(', '), 2000) + more || '-';
}

function replicaRows({ pod, status, error }: Replica, installed: string | undefined): string[][] {
  if (!status) return [[pod, '-', 'unknown', '-', 'unknown', printable(error ?? '')]];
  const config = configState(status.configDigest, installed);
  return status.engines.map(({ name, state, since, openRules }) => [
    pod,
    name,
    state,
    since,
    config,
    namesOf(openRules),
  ]);
}

function mirrorState({ standby, failover, problems }: SourceStatus): string {
  if (problems.stale) return 'stale';
  return standby ? 'standby' : failover ? 'failover' : 'current';
}

function sourceRow(source: SourceStatus): string[] {
  const { engine, name, exists, mirrored, route, problems } = source;
  const parking = problems.unparked ? 'not parked' : mirrored || problems.unmirrored ? 'parked' : 'empty';
  return [name, engine, exists ? parking : 'absent', mirrored ? mirrorState(source) : 'none', mirrored ? route : '-'];
}

function show({ replicas, sources, problems, warnings, configDigest, findings }: Survey): void {
  const rows = replicas.flatMap((replica) => replicaRows(replica, configDigest));
  if (rows.length > 0) printTable([['REPLICA', 'ENGINE', 'STATE', 'SINCE', 'CONFIG', 'OPEN RULES'], ...rows]);
  else print('The proxy has no pods.');
  print();
  printTable([['SOURCE', 'ENGINE', 'STATE', 'MIRROR', 'ROUTE'], ...sources.map(sourceRow)]);
  if (warnings.length > 0) print('\nWarnings:');
  for (const warning of warnings) print(`- ${printable(warning, 1000)}`);
  if (findings > 0) print(`\nFindings: ${count(findings, 'pod')} admitted unchecked. Run \`blackstart report\`.`);
  if (problems.length > 0) print('\nProblems:');
  else if (findings === 0)
    print('\nNo problems with the installation. `blackstart doctor` tells whether its rules cover a restart.');
  for (const problem of problems) print(`- ${printable(problem, 1000)}`);
}

export async function run(options: InstallationOptions & { output: Format }): Promise<void> {
  const { api, config } = await openInstallation(options);
  const found = await survey(api, config);
  if (options.output === 'json') printJson(found);
  else show(found);
  process.exitCode = Number(found.problems.length > 0);
}
