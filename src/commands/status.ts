import { type Replica, type Survey, survey } from '../adoption/survey.ts';
import type { SourceStatus } from '../mirror/assess.ts';
import { printable } from '../text.ts';
import { type InstallationOptions, openInstallation } from './installation.ts';
import { type Format, print, printJson, printTable } from './output.ts';

function replicaRows({ pod, status, error }: Replica): string[][] {
  if (!status) return [[pod, '-', 'unknown', '-', printable(error ?? '')]];
  return status.engines.map(({ name, state, since, openRules }) => [
    pod,
    name,
    state,
    since,
    openRules.length > 0 ? `${openRules.length} rules open` : '',
  ]);
}

function sourceRow({ engine, name, exists, mirrored, standby, route, problems }: SourceStatus): string[] {
  const mirror = mirrored ? (problems.stale ? 'stale' : standby ? 'standby' : 'current') : 'none';
  const parking = problems.unparked ? 'not parked' : mirrored || problems.unmirrored ? 'parked' : 'empty';
  return [name, engine, exists ? parking : 'absent', mirror, mirrored ? route : '-'];
}

function show({ replicas, sources, problems, warnings }: Survey): void {
  if (replicas.length > 0) printTable([['REPLICA', 'ENGINE', 'STATE', 'SINCE', ''], ...replicas.flatMap(replicaRows)]);
  else print('The proxy has no pods.');
  print();
  printTable([['SOURCE', 'ENGINE', 'STATE', 'MIRROR', 'ROUTE'], ...sources.map(sourceRow)]);
  if (warnings.length > 0) print('\nWarnings:');
  for (const warning of warnings) print(`- ${printable(warning, 1000)}`);
  print(problems.length > 0 ? '\nProblems:' : '\nNo problems.');
  for (const problem of problems) print(`- ${printable(problem, 1000)}`);
}

export async function run(options: InstallationOptions & { output: Format }): Promise<void> {
  const { api, config } = await openInstallation(options);
  const found = await survey(api, config);
  if (options.output === 'json') printJson(found);
  else show(found);
  process.exitCode = Number(found.problems.length > 0);
}
