import { Command } from 'commander';
import { VERSION } from '../version.ts';
import { addClusterCommands } from './cluster-commands.ts';
import { addExaminations } from './examination-commands.ts';
import { checking, collect, output, run, withCluster } from './flags.ts';

const FORMS = 'a config, chart values, a ConfigMap, a HelmRelease or an Application; - for standard input';
const SOURCES = "the engine's webhook configurations, which can decide the route; may be repeated";

function addLocalCommands(program: Command): void {
  program
    .command('demo')
    .description('run the proxy with an example engine on loopback, through a cold start')
    .action(run(() => import('./demo.ts')));
  withCluster(program.command('check'))
    .description('validate a config and the files that it names, and warn about rules that open too much')
    .requiredOption('-c, --config <file>', FORMS)
    .option('--skip-files', 'do not open the certificates and keys')
    .option('--cluster', "also refuse a config that would strand one of the cluster's mirrors")
    .option(
      '-f, --filename <file>',
      "the chart's manifests: with --cluster, also refuse them if their pods could not start",
    )
    .action(run(() => import('./check.ts')));
  withCluster(program.command('explain'))
    .description("show a request's verdict and rule in each engine state")
    .argument('[file]', 'an AdmissionReview or manifests; - for standard input')
    .option('-c, --config <file>', `${FORMS} (default: the installed config)`)
    .option('--engine <name>', 'only this engine')
    .option('--resource <name>', 'resource[.group][/subresource]')
    .option('-n, --namespace <name>', "the object's namespace")
    .option('--name <name>', "the object's name")
    .option('--operation <name>', 'CREATE (default), UPDATE, DELETE or CONNECT')
    .option('--user <name>', "the requester's user name")
    .option('--group <name>', 'a group of the requester; may be repeated', collect)
    .option('--sources <path>', SOURCES, collect)
    .addOption(output())
    .action(run(() => import('./explain.ts')));
  checking(
    program
      .command('test')
      .description('compare the verdicts of a list of requests with those expected; needs no cluster')
      .argument('<cases...>', 'files of cases; - for standard input')
      .option('-c, --config <file>', `${FORMS} (default: the one that each file names)`)
      .option('--sources <path>', SOURCES, collect)
      .addOption(output()),
    run(() => import('./test.ts')),
  );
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
    .requiredOption('-c, --config <file>', FORMS)
    .requiredOption('-f, --filename <path>', 'a file, a folder or - for standard input; may be repeated', collect)
    .requiredOption('--ca-file <file>', "the CA of the proxy's serving certificate")
    .option('--engine <name>', 'the engine that the configurations belong to')
    .option('--url <url>', 'call the proxy at this URL in place of its Service')
    .action(run(() => import('./mirror.ts')));
}

export function createProgram(name = 'blackstart'): Command {
  const program = new Command(name)
    .description('An admission webhook safety proxy: a restarted cluster cannot deadlock on its policy engine.')
    .version(VERSION)
    .exitOverride();
  addExaminations(program);
  addClusterCommands(program);
  addLocalCommands(program);
  return program;
}
