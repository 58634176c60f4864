import { groupBy } from '../collections.ts';
import { conditionOf, idOf } from '../objects/kinds.ts';
import type { Slim } from '../objects/schema.ts';
import { failingContainers, isAiling, type Pod, type Snapshot, type Workload, within } from './snapshot.ts';
import { countsOf, Evidence, type Stall } from './stalled.ts';

export function nameOf(workload: Slim<'replicasets'>): string {
  return `${workload.kind} ${idOf(workload)}`;
}

export function podsOf({ kind, metadata }: Workload, pods: readonly Pod[]): Pod[] {
  // A Deployment's ReplicaSets are named after it and the hash of their template.
  const ownerName = (pod: Pod): string =>
    kind === 'Deployment' ? `${metadata.name}-${pod.metadata.labels['pod-template-hash']}` : metadata.name;
  return within(pods, metadata.namespace).filter((pod) =>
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

export type PlacedStall = Stall & { namespace: string };

/** The stalls whose cause is on record, by the name of the workload. A ReplicaSet goes by its Deployment's. */
export type Stalls = ReadonlyMap<string, PlacedStall>;

function evidenceIn({ pods, events }: Snapshot): Evidence {
  const evidence = new Evidence();
  for (const pod of pods)
    if (pod.status.phase !== 'Succeeded') evidence.addPod(pod, pod.status.phase === 'Failed' ? 'failed' : 'live');
  for (const event of events) evidence.addEvent(event);
  return evidence;
}

/**
 * Files only seem to hold every pod, and a workload whose pods were left out must not look stalled. That risk is taken
 * for DaemonSets alone, where a missed stall would hide why a node has no network.
 */
function showsAllPods({ server, complete }: Snapshot, kind: string): boolean {
  return complete.has('pods') && (server !== undefined || kind === 'DaemonSet');
}

function knownAs(workload: Slim<'replicasets'>): string {
  const { namespace, ownerReferences } = workload.metadata;
  const owner = ownerReferences.find(({ kind }) => kind === 'Deployment');
  return owner ? `Deployment ${namespace}/${owner.name}` : nameOf(workload);
}

export function stallsOf(snapshot: Snapshot): Stalls {
  const { deployments, replicasets, daemonsets, statefulsets, jobs } = snapshot;
  const evidence = evidenceIn(snapshot);
  const spokenFor = new Set(replicasets.map(knownAs));
  const alone = deployments.filter((each) => !spokenFor.has(nameOf(each)));
  const refusals = new Map<string, PlacedStall>();
  for (const workload of [...alone, ...replicasets, ...daemonsets, ...statefulsets, ...jobs]) {
    const stall = evidence.stallOf(workload, showsAllPods(snapshot, workload.kind));
    const name = knownAs(workload);
    // Of a Deployment's ReplicaSets, one that a webhook stops matters most.
    if (stall?.message && !refusals.get(name)?.webhook)
      refusals.set(name, { ...stall, namespace: workload.metadata.namespace });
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
export function troubleOf(workload: Workload, snapshot: Snapshot, refusals: Stalls): string | undefined {
  const refusal = refusals.get(nameOf(workload));
  if (refusal) return `${nameOf(workload)} cannot create pods: ${refusal.message}`;
  const { wanted, ready } = countsOf(workload);
  if (!workload.metadata.uid || ready >= wanted) return undefined;
  const pod = podsOf(workload, snapshot.pods).find(isAiling);
  const cause = pod ? `; pod ${pod.metadata.name} ${whyAiling(pod)}` : '';
  return `${nameOf(workload)} has ${ready} of ${wanted} pods ready${cause}`;
}
