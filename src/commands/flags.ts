import { type Command, Option } from 'commander';
import { UserError } from '../errors.ts';

export function collect(value: string, previous: string[] = []): string[] {
  return [...previous, value];
}

/** Each command is imported when it runs, so that `serve` starts without loading the others. */
export function run<Args extends unknown[]>(
  load: () => Promise<{ run(...args: Args): unknown }>,
): (...args: Args) => Promise<void> {
  return async (...args) => {
    await (await load()).run(...args);
  };
}

/** For commands whose exit code 1 means that they found something. Failing to run at all is 2. */
export function checking<Args extends unknown[]>(command: Command, action: (...args: Args) => Promise<void>): void {
  command.exitOverride((error) => {
    throw Object.assign(error, { exitCode: error.exitCode && 2 });
  });
  command.action((...args) =>
    action(...(args as Args)).catch((error: unknown) => {
      if (!(error instanceof UserError)) console.error(error);
      throw new UserError(error instanceof UserError ? error.message : 'stopped by the unexpected error above', 2);
    }),
  );
}

export const output = (...more: string[]): Option =>
  new Option('-o, --output <format>', 'output format').choices(['text', 'json', ...more]).default('text');
export const config = (): Option => new Option('-c, --config <file>', 'the config file').makeOptionMandatory();

export function withCluster(command: Command): Command {
  return command
    .option('--kubeconfig <file>', 'the kubeconfig to use (default: KUBECONFIG, then ~/.kube/config)')
    .option('--context <name>', 'the kubeconfig context to use');
}

export function withInstallation(command: Command): Command {
  return withCluster(command)
    .option('-n, --namespace <name>', 'where Blackstart is installed', 'blackstart')
    .option('-c, --config <file>', 'a config file to use in place of the installed one');
}
