import { failedWebhook, ranOutOfTime } from '../admission/refusal.ts';
import { conditionOf, isReady, type KubeObject } from '../objects/kinds.ts';
import type { Raw } from '../objects/schema.ts';

type RawWorkload = Raw<'replicasets'>;

/** Why a workload lacks pods. Every field is absent if the outage also kept the cause from being recorded. */
export interface Stall {
  message?: string;
  /** Set if the cause is a webhook that could not be called, or the proxy's refusal on its behalf. */
  webhook?: string;
  /** Set if the write ran out of time, which names no webhook. */
  timedOut?: true;
  /** Milliseconds. */
  failedAt?: number;
}

interface Failure {
  message: string;
  at: number;
}

interface Pods {
  live: number;
  failed: number;
  /** When the newest was created, in milliseconds. */
  newestAt: number;
}

const timeOf = (text: string | undefined): number => Date.parse(text ?? '') || 0;

function stallFrom({ message, at }: Failure): Stall {
  return { message, webhook: failedWebhook(message), ...(ranOutOfTime(message) && { timedOut: true }), failedAt: at };
}

/** Whether a retry is likely to get past this error once the webhooks answer. */
export function isPassing(message: string): boolean {
  return failedWebhook(message) !== undefined || ranOutOfTime(message);
}

function jobWants({ spec = {}, status }: RawWorkload): number {
  const ended = status?.conditions?.some(({ type, status: holds }) => holds === 'True' && type !== 'Suspended');
  if (ended || spec.suspend) return 0;
  const succeeded = status?.succeeded ?? 0;
  const left =
    spec.completions === undefined ? (succeeded > 0 ? 0 : Number.POSITIVE_INFINITY) : spec.completions - succeeded;
  return Math.min(spec.parallelism ?? 1, left);
}

/** What a workload says of itself. */
export function countsOf(workload: RawWorkload): { wanted: number; created: number; ready: number } {
  const { kind, spec = {}, status = {} } = workload;
  if (kind === 'DaemonSet') {
    const { desiredNumberScheduled = 0, currentNumberScheduled = 0, numberReady = 0 } = status;
    return { wanted: desiredNumberScheduled, created: currentNumberScheduled, ready: numberReady };
  }
  if (kind === 'Job') return { wanted: jobWants(workload), created: status.active ?? 0, ready: status.active ?? 0 };
  return { wanted: spec.replicas ?? 1, created: status.replicas ?? 0, ready: status.readyReplicas ?? 0 };
}

/** Whether it has a reason of its own to be short of pods. */
function holdsBack(workload: RawWorkload, { live, failed }: Pods): boolean {
  if (workload.kind === 'Job') return failed > 0;
  const ordered = workload.kind === 'StatefulSet' && workload.spec?.podManagementPolicy !== 'Parallel';
  return ordered && countsOf(workload).ready < live;
}

/** ReplicaSets have this condition, and their Deployments a copy of it. */
function replicaFailure(workload: RawWorkload): Failure | undefined {
  const { status, reason, message = '', lastTransitionTime } = conditionOf(workload, 'ReplicaFailure') ?? {};
  return status === 'True' && reason !== 'FailedDelete' ? { message, at: timeOf(lastTransitionTime) } : undefined;
}

function keyOf({ kind, namespace, name, uid }: Record<string, string | undefined>): string {
  return `${kind} ${namespace}/${name} ${uid ?? ''}`;
}

/** What pods and Events tell of their workloads. It keeps a few numbers for each workload, so it can be fed a stream. */
export class Evidence {
  readonly #pods = new Map<string, Pods>();
  readonly #failures = new Map<string, Failure>();

  /** Pods that have succeeded are of no account, and are not to be added. */
  addPod({ metadata }: KubeObject, state: 'live' | 'failed'): void {
    for (const { kind, name, uid } of metadata.ownerReferences ?? []) {
      const key = keyOf({ kind, namespace: metadata.namespace, name, uid });
      const pods = this.#pods.get(key) ?? { live: 0, failed: 0, newestAt: 0 };
      if (!metadata.deletionTimestamp) pods[state]++;
      pods.newestAt = Math.max(pods.newestAt, timeOf(metadata.creationTimestamp));
      this.#pods.set(key, pods);
    }
  }

  addEvent({ involvedObject = {}, reason, message = '', lastTimestamp, eventTime }: Raw<'events'>): void {
    if (reason !== 'FailedCreate') return;
    const key = keyOf(involvedObject);
    const at = timeOf(lastTimestamp ?? eventTime);
    if (at >= (this.#failures.get(key)?.at ?? 0)) this.#failures.set(key, { message, at });
  }

  /**
   * Undefined unless the workload lacks pods that it is trying to create. Where `allPods` says that every one of its pods
   * was added, they count and its status does not, since a wildcard webhook also blocks status updates.
   */
  stallOf(workload: RawWorkload, allPods: boolean): Stall | undefined {
    if (workload.metadata.deletionTimestamp) return undefined;
    const condition = replicaFailure(workload);
    // A Deployment makes no pods itself, and in a rollout its counts include those of the old ReplicaSet.
    if (workload.kind === 'Deployment') return condition && stallFrom(condition);

    const pods = this.#podsOf(workload, allPods);
    const failure = this.#latestFailure(workload, condition, pods);
    // A DaemonSet whose status is refused too goes on saying that it wants no pods.
    const least = workload.kind === 'DaemonSet' && failure && allPods ? 1 : 0;
    if (pods.live >= Math.max(countsOf(workload).wanted, least)) return undefined;
    // A pod that was not added may be newer than the failure.
    const certain = failure && (allPods || pods.live === 0);
    if (!certain && holdsBack(workload, pods)) return undefined;
    return failure ? stallFrom(failure) : {};
  }

  /**
   * A DaemonSet's pods outlast their nodes by a minute, or for as long as a webhook refuses their deletion, so it can have
   * enough of them and none on a new node. Its last refusal is then worth a nudge, but proves no stall.
   */
  suspicionOf(workload: RawWorkload): Stall | undefined {
    if (workload.kind !== 'DaemonSet' || workload.metadata.deletionTimestamp) return undefined;
    const failure = this.#latestFailure(workload, undefined, this.#podsOf(workload, true));
    return failure && isPassing(failure.message) ? { failedAt: failure.at } : undefined;
  }

  #podsOf(workload: RawWorkload, allPods: boolean): Pods {
    const seen = lookUp(this.#pods, workload) ?? { live: 0, failed: 0, newestAt: 0 };
    if (allPods) return seen;
    const live = Math.max(seen.live, countsOf(workload).created);
    return { ...seen, live, failed: Math.max(seen.failed, workload.status?.failed ?? 0) };
  }

  #latestFailure(workload: RawWorkload, condition: Failure | undefined, { newestAt }: Pods): Failure | undefined {
    const event = lookUp(this.#failures, workload);
    // An Event outlives its cause, and a pod that was created after it shows that the cause has gone.
    if (!event || event.at < newestAt) return condition;
    // The condition keeps its first message when the cause changes, so a later Event counts for more.
    return condition && condition.at > event.at ? condition : event;
  }
}

/** A reference with no uid means whatever has the name. */
function lookUp<Value>(byKey: Map<string, Value>, { kind, metadata: { namespace, name, uid } }: RawWorkload) {
  return byKey.get(keyOf({ kind, namespace, name, uid })) ?? byKey.get(keyOf({ kind, namespace, name }));
}

/** Set only if a webhook may be to blame. A HelmRelease that was rolled back names its error in a condition other than Ready. */
export function fluxStallOf(object: Raw<'kustomizations' | 'helmreleases'>): Stall | undefined {
  if (object.spec?.suspend || isReady(object)) return undefined;
  const blamed = object.status?.conditions?.find(({ message }) => isPassing(message ?? ''));
  return blamed && stallFrom({ message: blamed.message ?? '', at: timeOf(blamed.lastTransitionTime) });
}
