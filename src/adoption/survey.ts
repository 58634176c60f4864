import { type Config, ownRules } from '../config/config.ts';
import { digestOf } from '../config/reload.ts';
import { namespaceWarnings } from '../config/warnings.ts';
import { type ControllerStatus, STATUS_HEARTBEAT_MS } from '../controller/term.ts';
import { formatDuration } from '../durations.ts';
import { UserError } from '../errors.ts';
import { ApiError, hasStatus, type KubeApi, METADATA_ONLY } from '../kube/api.ts';
import { Configurations } from '../kube/configurations.ts';
import { resourcePath } from '../kube/kinds.ts';
import type { KubeObject } from '../kube/objects.ts';
import { isListed, listProxyPods } from '../kube/proxy-pods.ts';
import { CONFIG_KEY, CONFIG_MAP, readKey, readRecord } from '../kube/records.ts';
import type { Raw } from '../kube/schema.ts';
import { assess, type SourceStatus } from '../mirror/assess.ts';
import { keptByController, planMirrors } from '../mirror/build.ts';
import { PARKED_KEY } from '../mirror/names.ts';
import { type AdmissionPolicy, parkedPolicies } from '../mirror/parking.ts';
import { allPairs } from '../mirror/source.ts';
import { adminSecret } from '../mirror/target.ts';
import type { SweepRecord } from '../recovery/findings.ts';
import { whyNoLeader } from './leader.ts';
import { type Replica, readReplicas } from './replicas.ts';

/** The state of an installation, as `blackstart status` shows it. */
export interface Survey {
  replicas: Replica[];
  sources: SourceStatus[];
  controller?: ControllerStatus;
  /** Of the installed config, to compare with each replica's. */
  configDigest?: string;
  /** How many pods that were admitted unchecked need attention. */
  findings: number;
  /** Empty when all is well. */
  problems: string[];
  /** Worth knowing, but no reason to fail. */
  warnings: string[];
}

function ageOf({ updatedAt }: ControllerStatus): string {
  return formatDuration(Math.max(Math.round((Date.now() - Date.parse(updatedAt)) / 1000), 1) * 1000);
}

/** A leader publishes each change within a second, so its report is current for as long as it leads. */
function controllerProblems(
  controller: ControllerStatus | undefined,
  noLeader: string | undefined,
  { namespace, engines }: Config,
  told: Map<string, string>,
): string[] {
  const look = `See kubectl -n ${namespace} logs deployment/blackstart-controller.`;
  if (!controller) return [`the controller has never reported. ${look}`];
  if (noLeader || Date.now() - Date.parse(controller.updatedAt) > 3 * STATUS_HEARTBEAT_MS) {
    const report = `The last report is ${ageOf(controller)} old, so mirrors may not follow their sources, nor fail over`;
    return [`${noLeader ?? 'the controller has stopped reporting'}. ${report}. ${look}`];
  }
  const untested = engines.filter(({ name }) => !Object.hasOwn(controller.engines, name));
  const news = Object.entries(controller.engines).filter(([name, { reached }]) => !(reached && told.has(name)));
  return [
    ...untested.map(({ name }) => `the controller has not tested engine "${name}" yet`),
    ...news.flatMap(([, { cause }]) => cause ?? []),
    ...controller.warnings,
  ];
}

function podProblems(pods: readonly Raw<'pods'>[], { namespace }: Config): string[] {
  if (pods.some(isListed)) return [];
  const what = pods.length === 0 ? 'the proxy has no pods' : 'no pod of the proxy is ready';
  return [`${what}. See kubectl -n ${namespace} describe deployment blackstart.`];
}

/** One line for an engine's outage, however many replicas see it. By the engine's name. */
function outages(replicas: readonly Replica[]): Map<string, string> {
  const views = replicas.flatMap(({ pod, status }) => status?.engines.map((engine) => ({ pod, ...engine })) ?? []);
  const lines = new Map<string, string>();
  for (const { name, state, cause } of views) {
    if (state === 'healthy' || lines.has(name)) continue;
    const all = views.filter((each) => each.name === name);
    const away = all.filter((each) => each.state !== 'healthy').map(({ pod }) => pod);
    const who = away.length < all.length ? ` for ${away.join(', ')}` : '';
    lines.set(name, `engine "${name}" is ${state}${who}: ${cause}`);
  }
  return lines;
}

function replicaProblems({ pod, status }: Replica): string[] {
  const engines = (status?.engines ?? [])
    .filter(({ state, canaryMissed }) => state === 'healthy' && canaryMissed)
    .map(({ name }) => `${pod} sends traffic to an endpoint of engine "${name}" that has not denied the canary`);
  return [...engines, ...(status?.reloadError ? [`${pod} could not reload: ${status.reloadError}`] : [])];
}

function configWarnings({ replicas, controller, configDigest }: Omit<Survey, 'problems' | 'warnings'>): string[] {
  const digests = [
    ...replicas.map(({ pod, status }) => [pod, status?.configDigest]),
    ['the controller', controller?.configDigest],
  ];
  return digests
    .filter(([, digest]) => digest && configDigest && digest !== configDigest)
    .map(([who]) => `${who} does not have the installed config. A change normally arrives within 5 s.`);
}

function allowanceWarnings(replicas: readonly Replica[]): string[] {
  const ids = new Set(replicas.flatMap(({ status }) => status?.allowances ?? []));
  return [...ids].map((id) => `allowance ${id} is in force. See \`blackstart allow --list\`.`);
}

/** The hook of an earlier release's chart may not read it, and a damaged one is the controller's to report. */
async function unlessUnreadable<Value>(read: Promise<Value>): Promise<Value | undefined> {
  try {
    return await read;
  } catch (error) {
    if (error instanceof ApiError ? error.status !== 403 : !(error instanceof UserError)) throw error;
    return undefined;
  }
}

function sourceProblems({ name, exists, mirrored, failover, problems }: SourceStatus): string[] {
  return [
    ...(!exists && mirrored ? [`${name} is gone. Its mirror stays while the engine is installed.`] : []),
    ...(failover
      ? [`${name}: in failover, so the API server calls the engine itself, and only lifeline rules apply`]
      : []),
    ...Object.values(problems).map((problem) => `${name}: ${problem}`),
  ];
}

async function policyFindings(api: KubeApi): Promise<Pick<Survey, 'problems' | 'warnings'>> {
  try {
    const problems = parkedPolicies(
      await api.listAll<AdmissionPolicy>(resourcePath('validatingadmissionpolicies')),
    ).map(
      (name) =>
        `ValidatingAdmissionPolicy ${name} selects by ${PARKED_KEY}, so POLICY IS NOT ENFORCED. If Gatekeeper generated it, \`blackstart adopt\` prints the values that mend it.`,
    );
    return { problems, warnings: [] };
  } catch (error) {
    if (!hasStatus(error, 403, 404)) throw error;
    return { problems: [], warnings: [`admission policies were not checked for the parking key: ${error.message}`] };
  }
}

async function absentNamespaces(api: KubeApi, config: Config): Promise<string[]> {
  if (!ownRules(config).some(({ namespaces }) => namespaces)) return [];
  const found = await unlessUnreadable(api.listAll<KubeObject>(resourcePath('namespaces'), { accept: METADATA_ONLY }));
  const names = found?.map(({ metadata }) => metadata.name);
  return names ? namespaceWarnings(config, names) : [];
}

export async function survey(api: KubeApi, config: Config): Promise<Survey> {
  // First, since it may wait, and all else is then as new as can be.
  const noLeader = await whyNoLeader(api, config.namespace);
  const [configurations, pods, controller, policies, installed, sweep, typos] = await Promise.all([
    Configurations.read(api),
    listProxyPods(api, config.namespace),
    readRecord<ControllerStatus>(api, config.namespace, CONFIG_MAP.status),
    policyFindings(api),
    unlessUnreadable(readKey(api, config.namespace, CONFIG_MAP.config, CONFIG_KEY)),
    unlessUnreadable(readRecord<SweepRecord>(api, config.namespace, CONFIG_MAP.sweep)),
    absentNamespaces(api, config),
  ]);
  const replicas = await readReplicas(api, config, pods, adminSecret(configurations));
  const pairs = allPairs(config, configurations.find);
  const plan = planMirrors(pairs, config, keptByController);
  const sources = assess(pairs, config, plan);
  const absent = config.engines.filter(({ name }) => {
    const own = sources.filter(({ engine }) => engine === name);
    return own.length > 0 && !own.some(({ exists, mirrored }) => exists || mirrored);
  });
  const down = outages(replicas);
  const problems = [
    ...down.values(),
    ...podProblems(pods, config),
    ...controllerProblems(controller, noLeader, config, down),
    ...replicas.flatMap(replicaProblems),
    ...sources.flatMap(sourceProblems),
    ...policies.problems,
    ...absent.map(({ name }) => `none of the webhook configurations of engine "${name}" exists`),
  ];
  const configDigest = installed === undefined ? undefined : digestOf(installed);
  const findings = sweep ? sweep.findings.length + sweep.omitted : 0;
  const seen = { replicas, sources, controller, configDigest, findings };
  const warnings = [
    ...configWarnings({ ...seen, controller: noLeader ? undefined : controller }),
    ...allowanceWarnings(replicas),
    ...typos,
    ...(noLeader ? [] : (controller?.notes ?? [])),
    ...plan.warnings,
    ...plan.detours,
    ...policies.warnings,
  ];
  return { ...seen, problems: [...new Set(problems)], warnings };
}
