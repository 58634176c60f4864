import { type Command, Option } from 'commander';
import { checking, output, run, withInstallation } from './flags.ts';

export function addHistory(program: Command): void {
  const history = withInstallation(program.command('history'))
    .description('show each outage as a timeline')
    .option('--since <duration>', 'only those that reach into this last period')
    .addOption(output());
  checking(
    history,
    run(() => import('./history.ts')),
  );
}

export function addAllow(program: Command): void {
  withInstallation(program.command('allow'))
    .description('admit writes to some namespaces unchecked for a while, whenever an engine is down')
    .argument('[namespaces...]', 'the namespaces to open')
    .option('--for <duration>', 'how long, such as 15m')
    .option('--reason <text>', 'why; it is kept in the history, with your user name')
    .addOption(new Option('--list', 'list the allowances').conflicts(['for', 'reason', 'revoke']))
    .addOption(new Option('--revoke <id>', 'end an allowance now').conflicts(['for', 'reason']))
    .option('--timeout <duration>', 'how long to wait for the replicas and mirrors to follow', '10s')
    .addOption(output())
    .action(run(() => import('./allow.ts')));
}
