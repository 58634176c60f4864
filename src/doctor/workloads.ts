import type { Slim } from '../kube/schema.ts';
import { failedWebhook } from '../kube/webhook-failure.ts';
import { groupBy } from './finding.ts';
import { conditionOf, failingContainers, idOf, isAiling, type Pod, type Snapshot, type Workload } from './snapshot.ts';

export function nameOf(workload: Slim<'replicasets'>): string {
  return `${workload.kind} ${idOf(workload)}`;
}

export function countsOf({ kind, spec, status }: Slim<'replicasets'>): {
  wanted: number;
  created: number;
  ready: number;
} {
  if (kind === 'DaemonSet') {
    const { desiredNumberScheduled = 0, currentNumberScheduled = 0, numberReady = 0 } = status;
    return { wanted: desiredNumberScheduled, created: currentNumberScheduled, ready: numberReady };
  }
  if (kind === 'Job') {
    const over = spec.suspend || status.conditions.some((each) => each.status === 'True');
    return { wanted: over ? 0 : 1, created: status.active ?? 0, ready: status.active ?? 0 };
  }
  return { wanted: spec.replicas ?? 1, created: status.replicas ?? 0, ready: status.readyReplicas ?? 0 };
}

/** A DaemonSet whose status is itself refused by the webhook goes on saying that it wants no pods. */
function lacksPods(workload: Slim<'replicasets'>, { pods, complete }: Snapshot): boolean {
  const { wanted, created } = countsOf(workload);
  if (created < wanted) return true;
  return workload.kind === 'DaemonSet' && complete.has('pods') && podsOf(workload, pods).length < Math.max(wanted, 1);
}

export function podsOf({ kind, metadata }: Slim<'replicasets'>, pods: readonly Pod[]): Pod[] {
  // A Deployment's ReplicaSets are named after it and the hash of their template.
  const ownerName = (pod: Pod): string =>
    kind === 'Deployment' ? `${metadata.name}-${pod.metadata.labels['pod-template-hash']}` : metadata.name;
  return pods.filter(
    (pod) =>
      pod.metadata.namespace === metadata.namespace &&
      pod.metadata.ownerReferences.some(({ name }) => name === ownerName(pod)),
  );
}

/** By `Kind namespace/name`, newest first. */
export function eventsByObject({ events }: Snapshot): Map<string, Slim<'events'>[]> {
  const timeOf = (event: Slim<'events'>): number => Date.parse(event.lastTimestamp ?? event.eventTime ?? '') || 0;
  return groupBy(
    events.toSorted((a, b) => timeOf(b) - timeOf(a)),
    ({ involvedObject: { kind, namespace, name } }) => `${kind} ${namespace}/${name}`,
  );
}

export interface Refusal {
  message: string;
  /** Set if the cause is a webhook that could not be called. */
  webhook?: string;
}

export type Refusals = ReadonlyMap<string, Refusal>;

/** Why workloads cannot create pods right now, by their names. Events outlive their cause, so one alone is not enough. */
export function refusalsOf(snapshot: Snapshot): Refusals {
  const { deployments, replicasets, daemonsets, statefulsets, jobs } = snapshot;
  const events = eventsByObject(snapshot);
  const refusals = new Map<string, Refusal>();
  for (const workload of [...deployments, ...replicasets, ...daemonsets, ...statefulsets, ...jobs]) {
    const { namespace, ownerReferences, uid } = workload.metadata;
    const condition = conditionOf(workload, 'ReplicaFailure');
    const event = events
      .get(nameOf(workload))
      ?.find(({ reason, involvedObject }) => reason === 'FailedCreate' && (involvedObject.uid ?? uid) === uid);
    const message =
      condition?.status === 'True' ? condition.message : event && lacksPods(workload, snapshot) && event.message;
    const owner = ownerReferences.find(({ kind }) => kind === 'Deployment');
    const name = owner ? `Deployment ${namespace}/${owner.name}` : nameOf(workload);
    if (message && !refusals.has(name)) refusals.set(name, { message, webhook: failedWebhook(message) });
  }
  return refusals;
}

export function whyAiling(pod: Pod): string {
  const scheduled = conditionOf(pod, 'PodScheduled');
  if (scheduled?.status === 'False') return `is not scheduled: ${scheduled.message ?? scheduled.reason}`;
  const [container] = failingContainers(pod);
  const state = container?.state.waiting ?? container?.state.terminated;
  const message = container?.lastState.terminated?.message ?? state?.message;
  return state ? `is in ${state.reason}${message ? `: ${message}` : ''}` : 'is not ready';
}

/** What keeps a workload from being ready, or undefined if nothing does. A manifest has no state to judge. */
export function troubleOf(workload: Workload, snapshot: Snapshot, refusals: Refusals): string | undefined {
  const refusal = refusals.get(nameOf(workload));
  if (refusal) return `${nameOf(workload)} cannot create pods: ${refusal.message}`;
  const { wanted, ready } = countsOf(workload);
  if (!workload.metadata.uid || ready >= wanted) return undefined;
  const pod = podsOf(workload, snapshot.pods).find(isAiling);
  const cause = pod ? `; pod ${pod.metadata.name} ${whyAiling(pod)}` : '';
  return `${nameOf(workload)} has ${ready} of ${wanted} pods ready${cause}`;
}
