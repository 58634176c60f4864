import type { Command } from 'commander';
import { checking, collect, output, run, withInstallation } from './flags.ts';

export function addReport(program: Command): void {
  const report = withInstallation(program.command('report'))
    .description('list pods that were admitted unchecked and need attention, or with --all every unchecked write')
    .option('--all', "list everything that was admitted unchecked; --namespace then filters by the object's namespace")
    .option(
      '--since <duration>',
      "check the pods of this last period now, in place of reading the controller's record; with --all, list only this period",
    )
    .option(
      '--audit-log <file>',
      "with --all, also read the API server's audit log; .gz is unpacked, - is standard input; may be repeated",
      collect,
    )
    .addOption(output().choices(['text', 'table', 'json', 'csv']));
  checking(
    report,
    run(() => import('./report.ts')),
  );
}
