import type { Command } from 'commander';
import { checking, output, run, withInstallation } from './flags.ts';

export function addReport(program: Command): void {
  const report = withInstallation(program.command('report'))
    .description('list pods that were admitted unchecked and need attention')
    .option('--since <duration>', "check the pods of this last period now, in place of reading the controller's record")
    .addOption(output());
  checking(
    report,
    run(() => import('./report.ts')),
  );
}
