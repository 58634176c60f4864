import { hostAndPort } from '../addresses.ts';
import type { KubeApi } from './api.ts';
import { resourcePath } from './kinds.ts';
import { PROXY_PODS } from './records.ts';
import type { Raw } from './schema.ts';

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
export function isListed({ metadata, status }: Raw<'pods'>): boolean {
  const ready = status?.conditions?.some(({ type, status: holds }) => type === 'Ready' && holds === 'True') ?? false;
  return ready && !metadata.deletionTimestamp;
}
