import { hostAndPort } from '../addresses.ts';
import type { KubeApi } from '../kube/api.ts';
import { isReady, resourcePath } from '../objects/kinds.ts';
import type { Raw } from '../objects/schema.ts';
import { PROXY_PODS } from './records.ts';

export function listProxyPods(api: KubeApi, namespace: string): Promise<Raw<'pods'>[]> {
  return api.listAll<Raw<'pods'>>(resourcePath('pods', namespace), { query: PROXY_PODS });
}

/** While a change of the port rolls out, pods differ from the config and from each other. */
export function adminPortOf({ spec }: Raw<'pods'>, configured: number): number {
  const ports = (spec?.containers ?? []).flatMap((each) => (each.ports ?? []) as Record<string, unknown>[]);
  return Number(ports.find(({ name }) => name === 'admin')?.containerPort ?? configured);
}

/** Undefined if the pod has no address. One that has ended keeps it in its status, and another pod may have it now. */
export function adminAddressOf(pod: Raw<'pods'>, configured: number): string | undefined {
  const { phase, podIP } = pod.status ?? {};
  return podIP && phase !== 'Failed' && phase !== 'Succeeded'
    ? hostAndPort(podIP, adminPortOf(pod, configured))
    : undefined;
}

/** Whether its Service lists it as ready. */
export function isListed(pod: Raw<'pods'>): boolean {
  return isReady(pod) && !pod.metadata.deletionTimestamp;
}
