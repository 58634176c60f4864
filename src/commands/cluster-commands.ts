import type { Command } from 'commander';
import { config, run, withCluster } from './flags.ts';

export function addClusterCommands(program: Command): void {
  withCluster(program.command('serve'))
    .description('run the proxy')
    .addOption(config())
    .action(run(() => import('./serve.ts')));
}
