import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { addClusterCommands } from './cluster-commands.ts';
import { checking, collect, config, output, run, withCluster } from './flags.ts';

function addLocalCommands(program: Command): void {
  program
    .command('demo')
    .description('run the proxy with an example engine on loopback, through a cold start')
    .action(run(() => import('./demo.ts')));
  withCluster(program.command('check'))
    .description('validate a config and the files that it names')
    .addOption(config())
    .option('--skip-files', 'do not open the certificates and keys')
    .option('--cluster', "also refuse a config that would strand one of the cluster's mirrors")
    .action(run(() => import('./check.ts')));
  program
    .command('explain')
    .description("show a request's verdict and rule in each engine state")
    .argument('[file]', 'an AdmissionReview or manifests; - for standard input')
    .addOption(config())
    .option('--engine <name>', 'only this engine')
    .option('--resource <name>', 'resource[.group][/subresource]')
    .option('-n, --namespace <name>', "the object's namespace")
    .option('--name <name>', "the object's name")
    .option('--operation <name>', 'CREATE (default), UPDATE, DELETE or CONNECT')
    .option('--user <name>', "the requester's user name")
    .option('--group <name>', 'a group of the requester; may be repeated', collect)
    .option(
      '--sources <path>',
      "the engine's webhook configurations, which can decide the route; may be repeated",
      collect,
    )
    .addOption(output())
    .action(run(() => import('./explain.ts')));
  program
    .command('certs')
    .description('write a CA and a serving certificate')
    .option('--out <folder>', 'where to write them', 'certs')
    .option('--host <name>', 'a DNS name or IP address to serve; may be repeated', collect)
    .option('--days <number>', "the serving certificate's lifetime", '365')
    .option('--force', 'replace an existing serving certificate')
    .action(run(() => import('./certs.ts')));
  program
    .command('mirror')
    .description('print the mirrors of static webhook configurations; needs no cluster')
    .addOption(config())
    .requiredOption('-f, --filename <path>', 'a file, a folder or - for standard input; may be repeated', collect)
    .requiredOption('--ca-file <file>', "the CA of the proxy's serving certificate")
    .option('--engine <name>', 'the engine that the configurations belong to')
    .option('--url <url>', 'call the proxy at this URL in place of its Service')
    .action(run(() => import('./mirror.ts')));
}

function addDoctor(program: Command): void {
  checking(
    withCluster(program.command('doctor'))
      .description('tell whether a cluster would survive a restart, and if it is stuck now, why')
      .option('-f, --filename <path>', 'read a file, a folder or - in place of a cluster; may be repeated', collect)
      .option('-n, --namespace <name>', 'with -f, the namespace of objects that name none (default: "default")')
      .option('-c, --config <file>', 'a Blackstart config to use in place of the installed one')
      .addOption(output()),
    run(() => import('./doctor.ts')),
  );
}

export function createProgram(): Command {
  const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
  const program = new Command('blackstart')
    .description('An admission webhook safety proxy: a restarted cluster cannot deadlock on its policy engine.')
    .version(version)
    .exitOverride();
  addClusterCommands(program);
  addDoctor(program);
  addLocalCommands(program);
  return program;
}
