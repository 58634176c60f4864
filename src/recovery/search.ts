import { hasStatus, type KubeApi, METADATA_ONLY } from '../kube/api.ts';
import { KINDS, resourcePath } from '../kube/kinds.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Raw, Resource } from '../kube/schema.ts';
import { Evidence, fluxStallOf, isPassing, type Stall } from './stalled.ts';

export const WOKEN_ANNOTATION = 'blackstart.io/woken-at';

const WORKLOADS = ['daemonsets', 'replicasets', 'statefulsets', 'jobs'] as const;
const FLUX = ['kustomizations', 'helmreleases'] as const;
export const FLUX_KINDS = FLUX.map((resource) => KINDS[resource].kind);
export const WAKE_KINDS = [...WORKLOADS.map((resource) => KINDS[resource].kind), ...FLUX_KINDS];

/** Something that a nudge would set going again. */
export interface Stalled extends Stall {
  kind: string;
  namespace: string;
  name: string;
  path: string;
  /** Milliseconds; 0 if it never was. */
  wokenAt: number;
}

function stalled(resource: Resource, { metadata }: KubeObject, stall: Stall): Stalled {
  const { namespace = '', name, annotations } = metadata;
  const wokenAt = Date.parse(annotations?.[WOKEN_ANNOTATION] ?? '') || 0;
  return {
    ...stall,
    kind: KINDS[resource].kind,
    namespace,
    name,
    path: resourcePath(resource, namespace, name),
    wokenAt,
  };
}

async function gatherEvidence(api: KubeApi): Promise<Evidence> {
  const evidence = new Evidence();
  // A list of metadata holds no phase, so the API server sorts the pods.
  const addPods = async (state: 'live' | 'failed', fieldSelector: string): Promise<void> => {
    const options = { query: { fieldSelector }, accept: METADATA_ONLY };
    for await (const pod of api.list<KubeObject>(resourcePath('pods'), options)) evidence.addPod(pod, state);
  };
  const addEvents = async (): Promise<void> => {
    const query = { fieldSelector: 'reason=FailedCreate' };
    for await (const event of api.list<Raw<'events'>>(resourcePath('events'), { query })) evidence.addEvent(event);
  };
  await Promise.all([
    addPods('live', 'status.phase!=Succeeded,status.phase!=Failed'),
    addPods('failed', 'status.phase=Failed'),
    addEvents(),
  ]);
  return evidence;
}

/** Workloads that lack pods, except those known to lack them for some reason other than a webhook. */
export async function findStalledWorkloads(api: KubeApi): Promise<Stalled[]> {
  const evidence = await gatherEvidence(api);
  const found: Stalled[] = [];
  for (const resource of WORKLOADS) {
    for await (const workload of api.list<Raw<typeof resource>>(resourcePath(resource))) {
      const typed = { ...workload, kind: KINDS[resource].kind };
      const stall = evidence.stallOf(typed, true) ?? evidence.suspicionOf(typed);
      if (stall && (!stall.message || isPassing(stall.message))) found.push(stalled(resource, workload, stall));
    }
  }
  return found;
}

export async function findStalledFlux(api: KubeApi): Promise<Stalled[]> {
  const found: Stalled[] = [];
  for (const resource of FLUX) {
    try {
      for await (const object of api.list<Raw<typeof resource>>(resourcePath(resource))) {
        const stall = fluxStallOf(object);
        if (stall) found.push(stalled(resource, object, stall));
      }
    } catch (error) {
      // The cluster does not have this part of Flux.
      if (!hasStatus(error, 404)) throw error;
    }
  }
  return found;
}
