import { hasStatus, type KubeApi, METADATA_ONLY } from '../kube/api.ts';
import { resourcePath } from '../kube/kinds.ts';
import { apiPath, type KubeObject } from '../kube/objects.ts';
import { failedWebhook } from '../kube/webhook-failure.ts';

export const WOKEN_ANNOTATION = 'blackstart.io/woken-at';

/** Something that a nudge would set going again. */
export interface Stalled {
  kind: string;
  namespace: string;
  name: string;
  /** The webhook that stopped it. Absent if the outage also kept that from being recorded. */
  webhook?: string;
  path: string;
  /** Milliseconds; 0 if there is no record. */
  failedAt: number;
  wokenAt: number;
}

interface Condition {
  type: string;
  status: string;
  message?: string;
  lastTransitionTime?: string;
}

interface Workload extends KubeObject {
  spec: {
    replicas?: number;
    podManagementPolicy?: string;
    parallelism?: number;
    completions?: number;
    suspend?: boolean;
  };
  status?: {
    conditions?: Condition[];
    readyReplicas?: number;
    desiredNumberScheduled?: number;
    succeeded?: number;
  };
}

interface Failure {
  message: string;
  at: number;
}

interface Kind {
  groupVersion: string;
  wanted(workload: Workload): number;
  /** Whether it has a reason of its own to be short of pods. */
  holdingBack?(workload: Workload, pods: { live: number; failed: number }): boolean;
}

function jobWants({ spec, status }: Workload): number {
  const ended = status?.conditions?.some(({ type, status: holds }) => holds === 'True' && type !== 'Suspended');
  if (ended || spec.suspend) return 0;
  const succeeded = status?.succeeded ?? 0;
  const left =
    spec.completions === undefined ? (succeeded > 0 ? 0 : Number.POSITIVE_INFINITY) : spec.completions - succeeded;
  return Math.min(spec.parallelism ?? 1, left);
}

const KINDS: Record<string, Kind> = {
  DaemonSet: { groupVersion: 'apps/v1', wanted: ({ status }) => status?.desiredNumberScheduled ?? 0 },
  ReplicaSet: { groupVersion: 'apps/v1', wanted: ({ spec }) => spec.replicas ?? 1 },
  StatefulSet: {
    groupVersion: 'apps/v1',
    wanted: ({ spec }) => spec.replicas ?? 1,
    holdingBack: ({ spec, status }, { live }) =>
      spec.podManagementPolicy !== 'Parallel' && (status?.readyReplicas ?? 0) < live,
  },
  // A Job's status also counts pods that were lost with their node. Only those that ran and failed are kept.
  Job: { groupVersion: 'batch/v1', wanted: jobWants, holdingBack: (_job, { failed }) => failed > 0 },
};
export const FLUX_KINDS = { Kustomization: 'kustomize.toolkit.fluxcd.io/v1', HelmRelease: 'helm.toolkit.fluxcd.io/v2' };
export const WAKE_KINDS = [...Object.keys(KINDS), ...Object.keys(FLUX_KINDS)];

const plural = (kind: string): string => `${kind.toLowerCase()}s`;
const timeOf = (text: string | undefined): number => Date.parse(text ?? '') || 0;

/** Pods are counted, since a wildcard webhook also blocks the status updates that would report them missing. */
async function podsByOwner(api: KubeApi, fieldSelector: string): Promise<Map<string, number>> {
  const counts = new Map<string, number>();
  const query = { fieldSelector };
  for await (const { metadata } of api.list<KubeObject>(resourcePath('pods'), { query, accept: METADATA_ONLY })) {
    const owner = metadata.ownerReferences?.find((each) => each.controller)?.uid;
    if (owner && !metadata.deletionTimestamp) counts.set(owner, (counts.get(owner) ?? 0) + 1);
  }
  return counts;
}

async function lastFailures(api: KubeApi): Promise<Map<string, Failure>> {
  type Event = { involvedObject: { uid?: string }; message?: string; lastTimestamp?: string; eventTime?: string };
  const failures = new Map<string, Failure>();
  for await (const event of api.list<Event>(resourcePath('events'), {
    query: { fieldSelector: 'reason=FailedCreate' },
  })) {
    const { uid = '' } = event.involvedObject;
    const at = timeOf(event.lastTimestamp ?? event.eventTime);
    if (at >= (failures.get(uid)?.at ?? 0)) failures.set(uid, { message: event.message ?? '', at });
  }
  return failures;
}

/** A ReplicaSet's condition keeps its first message when the cause changes, so a later event counts for more. */
function latestFailure({ status }: Workload, event: Failure | undefined): Failure | undefined {
  const condition = status?.conditions?.find(
    ({ type, status: holds }) => type === 'ReplicaFailure' && holds === 'True',
  );
  const at = timeOf(condition?.lastTransitionTime);
  return condition && at > (event?.at ?? -1) ? { message: condition.message ?? '', at } : event;
}

function stalled(kind: string, groupVersion: string, { metadata }: KubeObject, failure: Failure | undefined): Stalled {
  const { namespace = '', name, annotations } = metadata;
  return {
    kind,
    namespace,
    name,
    webhook: failure && failedWebhook(failure.message),
    path: apiPath(groupVersion, plural(kind), namespace, name),
    failedAt: failure?.at ?? 0,
    wokenAt: timeOf(annotations?.[WOKEN_ANNOTATION]),
  };
}

/** Workloads that lack pods, except those known to lack them for some reason other than a webhook. */
export async function findStalledWorkloads(api: KubeApi): Promise<Stalled[]> {
  const [live, failed, failures] = await Promise.all([
    podsByOwner(api, 'status.phase!=Succeeded,status.phase!=Failed'),
    podsByOwner(api, 'status.phase=Failed'),
    lastFailures(api),
  ]);
  const found: Stalled[] = [];
  for (const [kind, { groupVersion, wanted, holdingBack }] of Object.entries(KINDS)) {
    for await (const workload of api.list<Workload>(apiPath(groupVersion, plural(kind)))) {
      const { uid = '', deletionTimestamp } = workload.metadata;
      const pods = { live: live.get(uid) ?? 0, failed: failed.get(uid) ?? 0 };
      if (deletionTimestamp || pods.live >= wanted(workload)) continue;
      const failure = latestFailure(workload, failures.get(uid));
      const blamesWebhook = failure ? failedWebhook(failure.message) !== undefined : !holdingBack?.(workload, pods);
      if (blamesWebhook) found.push(stalled(kind, groupVersion, workload, failure));
    }
  }
  return found;
}

/** A HelmRelease that was rolled back names its error in a condition other than Ready. */
function fluxFailure({ spec, status }: Workload): Failure | undefined {
  const conditions = status?.conditions ?? [];
  if (spec.suspend || conditions.some(({ type, status: holds }) => type === 'Ready' && holds === 'True'))
    return undefined;
  const blamed = conditions.find(({ message }) => failedWebhook(message ?? ''));
  return blamed && { message: blamed.message ?? '', at: timeOf(blamed.lastTransitionTime) };
}

export async function findStalledFlux(api: KubeApi): Promise<Stalled[]> {
  const found: Stalled[] = [];
  for (const [kind, groupVersion] of Object.entries(FLUX_KINDS)) {
    try {
      for await (const object of api.list<Workload>(apiPath(groupVersion, plural(kind)))) {
        const failure = fluxFailure(object);
        if (failure) found.push(stalled(kind, groupVersion, object, failure));
      }
    } catch (error) {
      // The cluster does not have this part of Flux.
      if (!hasStatus(error, 404)) throw error;
    }
  }
  return found;
}
