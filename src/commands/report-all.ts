import type { Config } from '../config/config.ts';
import { loadConfig, parseConfig } from '../config/load.ts';
import { UserError } from '../errors.ts';
import { toCsv } from '../history/csv.ts';
import type { Line } from '../history/line.ts';
import { type FullReport, fullReport } from '../history/report.ts';
import { type History, readHistory } from '../history/store.ts';
import { NAMESPACE_NAME } from '../kube/allowances.ts';
import { ApiError, hasStatus, KubeApi } from '../kube/api.ts';
import { Configurations } from '../kube/configurations.ts';
import { CONFIG_KEY, CONFIG_MAP, readKey } from '../kube/records.ts';
import { mirrorsIn } from '../mirror/source.ts';
import { installedIn } from '../mirror/traces.ts';
import { printable } from '../text.ts';
import { configIfAny, durationFlag, type InstallationOptions } from './installation.ts';
import { print, printJson, printTable, type ReportFormat } from './output.ts';

export interface ReportAllOptions extends Omit<InstallationOptions, 'namespace'> {
  /** Of the objects. Undefined for all. */
  namespace?: string;
  since?: string;
  auditLog?: string[];
  output: ReportFormat;
}

const DEFAULT_NAMESPACE = 'blackstart';

async function readConfigurations(api: KubeApi, notes: string[]): Promise<Configurations> {
  try {
    return await Configurations.read(api);
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    notes.push(
      'You may not list webhook configurations, so what a failurePolicy of Ignore let through may be missing.',
    );
    return new Configurations([]);
  }
}

/** Here `--namespace` is a filter, and says where Blackstart is only if no mirror does. */
async function findConfig(api: KubeApi, configurations: Configurations, given: string | undefined): Promise<Config> {
  const mirrored = installedIn(configurations);
  const beside = !mirrored && given ? await configIfAny(api, given) : undefined;
  if (beside) return beside;
  const home = mirrored ?? DEFAULT_NAMESPACE;
  const name = `${home}/${CONFIG_MAP.config}`;
  const text = await readKey(api, home, CONFIG_MAP.config, CONFIG_KEY);
  if (text !== undefined) return parseConfig(text, name);
  const advice = mirrored ? '--config' : '--config, or --namespace if Blackstart is installed elsewhere';
  throw new UserError(`found no ConfigMap ${name}. Pass ${advice}.`);
}

/** An audit log is worth reading with no history beside it. */
async function historyIfAny(api: KubeApi, { namespace }: Config, notes: string[]): Promise<History> {
  try {
    return await readHistory(api, namespace);
  } catch (error) {
    if (!(error instanceof UserError) || (error instanceof ApiError && error.status !== 403)) throw error;
    notes.push(`Only the audit log was read: ${printable(error.message, 1000)}`);
    return { outages: [], forgotten: 0, unreadable: [] };
  }
}

function toSeconds(time: string): string {
  return time.replace(/\.\d+/, '');
}

function rowOf(line: Line): string[] {
  const { at, lastAt = '', user, manager, operation, resource, namespace, name, rule, reason, source, count } = line;
  return [
    toSeconds(at),
    user || (manager ? `? (${manager})` : '?'),
    operation,
    `${resource} ${namespace && `${namespace}/`}${name || '*'}`,
    rule,
    reason,
    source,
    ...(count > 1 ? [`${count}`, toSeconds(lastAt)] : []),
  ];
}

function show({ admissions, counted, notes }: FullReport): void {
  const repeats = admissions.some(({ count }) => count > 1) ? ['COUNT', 'LAST'] : [];
  const header = ['TIME', 'USER', 'OPERATION', 'OBJECT', 'RULE', 'REASON', 'SOURCE', ...repeats];
  if (admissions.length > 0) printTable([header, ...admissions.map(rowOf)]);
  else print(`Found nothing ${counted.length > 0 ? 'to list ' : ''}that was admitted unchecked.`);
  if (counted.length > 0) {
    print('\nCounted, and not listed:');
    printTable(
      counted.map(({ count, unlisted = '', rule, reason, source }) => [`${count}`, unlisted, rule, reason, source]),
      '  ',
    );
  }
  if (notes.length > 0) print('\nNotes:');
  for (const note of notes) print(`  ${note}`);
}

/** Standard output holds nothing but the rows. */
function showCsv({ admissions, counted, notes }: FullReport): void {
  process.stdout.write(toCsv(admissions));
  const counts = counted.map(
    ({ count, unlisted, rule, reason, source }) =>
      `Counted, and not listed: ${count} ${unlisted} (${rule}, ${reason}, ${source}).`,
  );
  for (const note of [...counts, ...notes]) process.stderr.write(`${note}\n`);
}

export async function run(options: ReportAllOptions): Promise<void> {
  const { namespace, auditLog: auditLogs = [] } = options;
  const since = options.since === undefined ? 0 : Date.now() - durationFlag('--since', options.since);
  // A name that cannot exist would give an empty report, which reads as good news.
  if (namespace !== undefined && !NAMESPACE_NAME.test(namespace))
    throw new UserError(`--namespace must be the name of one namespace, not "${printable(namespace)}"`);
  if (options.config === '-' && auditLogs.includes('-'))
    throw new UserError('--config and --audit-log cannot both read standard input. Pass one of them as a file.');

  const notes: string[] = [];
  const api = await KubeApi.connect(options);
  const configurations = await readConfigurations(api, notes);
  const config = options.config
    ? await loadConfig(options.config, installedIn(configurations) ?? namespace)
    : await findConfig(api, configurations, namespace);
  const history = await (auditLogs.length > 0 ? historyIfAny(api, config, notes) : readHistory(api, config.namespace));
  // As with the other commands, naming the installation's own namespace says where Blackstart is.
  const filter = { since, namespace: namespace === config.namespace ? undefined : namespace };
  const found = await fullReport(api, { config, mirrors: mirrorsIn(configurations), history, filter, auditLogs });

  const report = { ...found, notes: [...notes, ...found.notes] };
  if (options.output === 'json') printJson(report);
  else if (options.output === 'csv') showCsv(report);
  else show(report);
}
