import type { Command } from 'commander';
import { checking, collect, output, run, withCluster } from './flags.ts';

function examining(program: Command, name: string, description: string): Command {
  return withCluster(program.command(name))
    .description(description)
    .option('-f, --filename <path>', 'read a file, a folder or - in place of a cluster; may be repeated', collect)
    .option('--exclude <glob>', 'with -f, what to leave out of a folder, as in .gitignore; may be repeated', collect)
    .option('-n, --namespace <name>', 'with -f, the namespace of objects that name none (default: "default")');
}

function reporting(command: Command, ...formats: string[]): Command {
  return command
    .option('-c, --config <file>', 'a Blackstart config to use in place of the installed one')
    .addOption(output(...formats));
}

/** The commands that read a whole cluster, and change nothing in it. */
export function addExaminations(program: Command): void {
  checking(
    reporting(
      examining(program, 'doctor', 'tell whether a cluster would survive a restart, and if it is stuck now, why'),
      'sarif',
    ),
    run(() => import('./doctor.ts')),
  );
  checking(
    examining(program, 'init', "print the chart's values that a cluster needs")
      .option('--image <reference>', "Blackstart's image, as you have built and pushed it")
      .option('--release-namespace <name>', 'where Blackstart is to be installed (default: "blackstart")'),
    run(() => import('./init.ts')),
  );
  checking(
    reporting(examining(program, 'drill', 'rehearse an evening and a morning, with nothing restarted or stored')),
    run(() => import('./drill.ts')),
  );
}
