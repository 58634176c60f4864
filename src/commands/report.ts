import type { Command } from 'commander';
import { type Config, withAllowances } from '../config/config.ts';
import { testReach } from '../controller/reach.ts';
import { UserError } from '../errors.ts';
import { listAllowances } from '../kube/allowances.ts';
import { hasStatus, type KubeApi } from '../kube/api.ts';
import { Configurations } from '../kube/configurations.ts';
import { CONFIG_MAP, readRecord } from '../kube/records.ts';
import { REACH_CONFIGURATION } from '../mirror/names.ts';
import { dryRunTrial } from '../recovery/dry-run.ts';
import { type Finding, type SweepRecord, stillStanding } from '../recovery/findings.ts';
import { sweep } from '../recovery/sweep.ts';
import { cannotCheck } from '../recovery/trial.ts';
import { printable } from '../text.ts';
import { type Allowance, overlaps } from '../verdict/allowance.ts';
import { durationFlag, type InstallationOptions, openInstallation } from './installation.ts';
import { count, print, printJson, printTable, type ReportFormat } from './output.ts';

interface Options extends InstallationOptions {
  all?: boolean;
  since?: string;
  auditLog?: string[];
  output: ReportFormat;
}

type Report = Omit<SweepRecord, 'enforcingAt'>;

/** The controller's heartbeat is 30 s. */
const OVERDUE_MS = 120_000;

async function stored(api: KubeApi, { namespace }: Config): Promise<Report> {
  const record = await readRecord<SweepRecord>(api, namespace, CONFIG_MAP.sweep);
  if (!record)
    throw new UserError('the controller has recorded no sweep. Pass --since 24h to check the pods of that time now.');
  const overdue = Date.now() - Date.parse(record.enforcingAt) > OVERDUE_MS;
  const uncheckedSince = record.uncheckedSince ?? (overdue ? record.enforcingAt : undefined);
  return { findings: await stillStanding(api, record.findings), omitted: record.omitted, uncheckedSince };
}

async function allowancesBetween(api: KubeApi, config: Config, from: number, until: number): Promise<Allowance[]> {
  try {
    return (await listAllowances(api, config)).filter((each) => overlaps(each, from, until));
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    process.stderr.write(`Pods that only an allowance admitted are not checked: ${printable(error.message, 1000)}\n`);
    return [];
  }
}

async function checkNow(api: KubeApi, config: Config, backMs: number): Promise<Report> {
  const configurations = await Configurations.read(api);
  const test = configurations.find('mutating', REACH_CONFIGURATION);
  const outage = async (): Promise<string | undefined> => {
    if (!test) return undefined;
    const reaches = await Promise.all(config.engines.map(({ name }) => testReach(api, config.namespace, test, name)));
    return reaches.find(({ cause }) => cause)?.cause;
  };
  const refuseInOutage = async (): Promise<void> => {
    const cause = await outage();
    if (cause) throw cannotCheck(cause);
  };
  await refuseInOutage();
  const findings: Finding[] = [];
  const until = Date.now();
  const from = until - backMs;
  const trial = dryRunTrial(api, configurations);
  const opened = withAllowances(config, await allowancesBetween(api, config, from, until), until);
  for await (const finding of sweep(api, { config: opened, configurations, from, until, trial, outage }))
    findings.push(finding);
  // Had the proxy become unreachable meanwhile, the API server would have passed the dry runs unchecked.
  await refuseInOutage();
  return { findings, omitted: 0 };
}

function show({ findings, omitted, uncheckedSince }: Report): void {
  if (findings.length > 0) {
    printTable([
      ['NAMESPACE', 'POD', 'CREATED', 'RULE', 'VERDICT'],
      ...findings.map((f) => [f.namespace, f.pod, f.createdAt, f.rule, f.verdict]),
    ]);
    for (const { namespace, pod, detail, fix } of findings)
      print(`\n${namespace}/${pod}: ${printable(detail, 1000)}\n  ${fix}`);
  } else if (!uncheckedSince) {
    print('No pod that was admitted unchecked needs attention.');
  }
  if (omitted > 0)
    print(`\n${count(omitted, 'more finding')} did not fit in the record. Pass --since to list them all.`);
  if (uncheckedSince)
    print(`\nPods created since ${uncheckedSince} have not been checked yet. \`blackstart status\` may say why.`);
}

export async function run(options: Options, command: Command): Promise<void> {
  if (options.all) {
    // The default says where Blackstart is installed, and must not become a filter.
    const namespace = command.getOptionValueSource('namespace') === 'default' ? undefined : options.namespace;
    return (await import('./report-all.ts')).run({ ...options, namespace });
  }
  if (options.auditLog) throw new UserError('--audit-log works only with --all. Add that flag.');
  if (options.output === 'csv') throw new UserError('--output csv works only with --all. Add that flag, or use json.');
  const backMs = options.since === undefined ? undefined : durationFlag('--since', options.since);
  const { api, config } = await openInstallation(options);
  const report = backMs === undefined ? await stored(api, config) : await checkNow(api, config, backMs);
  if (options.output === 'json') printJson(report);
  else show(report);
  process.exitCode = Number(report.findings.length > 0 || report.uncheckedSince !== undefined);
}
