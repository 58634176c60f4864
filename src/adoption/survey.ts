import type { Config } from '../config/config.ts';
import { type ControllerStatus, STATUS_HEARTBEAT_MS } from '../controller/term.ts';
import { ApiError, hasStatus, type KubeApi } from '../kube/api.ts';
import { Configurations } from '../kube/configurations.ts';
import { resourcePath } from '../kube/kinds.ts';
import { CONFIG_MAP, readRecord } from '../kube/records.ts';
import type { Raw } from '../kube/schema.ts';
import { assess, type SourceStatus } from '../mirror/assess.ts';
import { keptByController, planMirrors } from '../mirror/build.ts';
import { PARKED_KEY } from '../mirror/names.ts';
import { type AdmissionPolicy, parkedPolicies } from '../mirror/parking.ts';
import { allPairs } from '../mirror/source.ts';
import type { ProxyStatus } from '../proxy/status.ts';

export interface Replica {
  pod: string;
  status?: ProxyStatus;
  /** Why its status could not be read. A firewall may close the admin port while the proxy works. */
  error?: string;
}

/** The state of an installation, as `blackstart status` shows it. */
export interface Survey {
  replicas: Replica[];
  sources: SourceStatus[];
  controller?: ControllerStatus;
  /** Empty when all is well. */
  problems: string[];
  /** Worth knowing, but no reason to fail. */
  warnings: string[];
}

async function readReplicas(api: KubeApi, { namespace, admin }: Config): Promise<Replica[]> {
  const path = resourcePath('pods', namespace);
  const query = { labelSelector: 'app.kubernetes.io/name=blackstart,app.kubernetes.io/component=proxy' };
  const pods = await api.listAll<Raw<'pods'>>(path, { query });
  return Promise.all(
    pods.map(async ({ metadata: { name: pod }, status }) => {
      if (status?.phase !== 'Running') return { pod, error: `the pod is ${status?.phase}` };
      try {
        return {
          pod,
          status: (
            await api.request<ProxyStatus>('GET', `${path}/${pod}:${admin.port}/proxy/status`, { timeoutMs: 5000 })
          ).body,
        };
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        return { pod, error: `its admin port does not answer through the API server: ${error.message}` };
      }
    }),
  );
}

function controllerProblems(controller: ControllerStatus | undefined, namespace: string): string[] {
  const look = `See kubectl -n ${namespace} logs deployment/blackstart-controller.`;
  if (!controller) return [`the controller has never reported. ${look}`];
  if (Date.now() - Date.parse(controller.updatedAt) > 3 * STATUS_HEARTBEAT_MS) {
    return [
      `the controller last reported at ${controller.updatedAt}, so mirrors may not follow their sources. ${look}`,
    ];
  }
  return [...Object.values(controller.engines).flatMap(({ cause }) => cause ?? []), ...controller.warnings];
}

function replicaProblems({ pod, status }: Replica): string[] {
  const engines = (status?.engines ?? []).flatMap(({ name, state, cause, canaryMissed }) => {
    if (state !== 'healthy') return `${pod} finds engine "${name}" ${state}: ${cause}`;
    return canaryMissed ? `${pod} sends traffic to an endpoint of engine "${name}" that has not denied the canary` : [];
  });
  return [...engines, ...(status?.reloadError ? [`${pod} could not reload: ${status.reloadError}`] : [])];
}

function sourceProblems({ name, exists, mirrored, problems }: SourceStatus): string[] {
  if (!exists && mirrored) return [`${name} is gone. Its mirror stays while the engine is installed.`];
  return Object.values(problems).map((problem) => `${name}: ${problem}`);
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

export async function survey(api: KubeApi, config: Config): Promise<Survey> {
  const [{ find }, replicas, controller, policies] = await Promise.all([
    Configurations.read(api),
    readReplicas(api, config),
    readRecord<ControllerStatus>(api, config.namespace, CONFIG_MAP.status),
    policyFindings(api),
  ]);
  const pairs = allPairs(config, find);
  const plan = planMirrors(pairs, config, keptByController);
  const sources = assess(pairs, config, plan);
  const absent = config.engines.filter(({ name }) => {
    const own = sources.filter(({ engine }) => engine === name);
    return own.length > 0 && !own.some(({ exists, mirrored }) => exists || mirrored);
  });
  const problems = [
    ...controllerProblems(controller, config.namespace),
    ...replicas.flatMap(replicaProblems),
    ...sources.flatMap(sourceProblems),
    ...policies.problems,
    ...absent.map(({ name }) => `none of the webhook configurations of engine "${name}" exists`),
  ];
  const warnings = [...plan.warnings, ...plan.detours, ...policies.warnings];
  return { replicas, sources, controller, problems: [...new Set(problems)], warnings };
}
