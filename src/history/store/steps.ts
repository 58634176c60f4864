import type { KubeApi, Query } from '../../kube/api.ts';
import { conditionOf, isReady, resourcePath } from '../../objects/kinds.ts';
import type { Raw } from '../../objects/schema.ts';

const WORKERS = { labelSelector: '!node-role.kubernetes.io/control-plane' };

/** Milliseconds. Undefined unless it is Ready. */
export function readySince(object: Raw<'pods' | 'nodes'>): number | undefined {
  return isReady(object) ? Date.parse(conditionOf(object, 'Ready')?.lastTransitionTime ?? '') || 0 : undefined;
}

/** When the first of several came up, unless one of them has been up since before `start`. */
export function firstBack(upSince: readonly number[], start: number): string | undefined {
  const first = Math.min(...upSince);
  return first > start && upSince.length > 0 ? new Date(first).toISOString() : undefined;
}

/** A new node counts from its registration, since it may turn Ready only through what the outage admits. */
async function nodesUpSince(api: KubeApi, start: number, query: Query): Promise<number[]> {
  const times: number[] = [];
  for await (const node of api.list<Raw<'nodes'>>(resourcePath('nodes'), { query })) {
    const createdAt = Date.parse(node.metadata.creationTimestamp ?? '');
    const since = createdAt > start ? createdAt : readySince(node);
    if (since === undefined) continue;
    if (since <= start) return [since];
    times.push(since);
  }
  return times;
}

/** Undefined unless the cluster went without nodes after `start`. Those of a control plane count only if it has no others. */
export async function firstNodeBack(api: KubeApi, start: number): Promise<string | undefined> {
  const workers = await nodesUpSince(api, start, WORKERS);
  return firstBack(workers.length > 0 ? workers : await nodesUpSince(api, start, {}), start);
}
