import type { V1Endpoint, V1EndpointSlice, V1Service } from '@kubernetes/client-node';
import type { Query } from './api.ts';
import { apiPath, type KubeObject } from './objects.ts';

export type EndpointSlice = KubeObject & Omit<V1EndpointSlice, 'metadata'>;
export type Service = KubeObject & Omit<V1Service, 'metadata'>;

export function slicesOf(service: { namespace: string; name: string }): { path: string; query: Query } {
  const path = apiPath('discovery.k8s.io/v1', 'endpointslices', service.namespace);
  return { path, query: { labelSelector: `kubernetes.io/service-name=${service.name}` } };
}

/** An unknown condition counts as ready, as it does for the API server. */
export function isReady(endpoint: V1Endpoint): boolean {
  return endpoint.conditions?.ready !== false;
}

export function hasReadyEndpoint(slices: readonly EndpointSlice[]): boolean {
  return slices.some((slice) => slice.endpoints?.some(isReady));
}

/** Ready endpoints, or failing those the ones that still serve while they terminate, as kube-proxy chooses. */
export function endpointUrls(slices: readonly EndpointSlice[], portName: string): string[] {
  const urlsWhere = (usable: (endpoint: V1Endpoint) => boolean): string[] =>
    slices.flatMap(({ addressType, ports, endpoints }) => {
      const port = ports?.find((each) => (each.name ?? '') === portName)?.port;
      if (port === undefined || addressType === 'FQDN') return [];
      const addresses = (endpoints ?? []).filter(usable).flatMap((endpoint) => endpoint.addresses[0] ?? []);
      return addresses.map((address) => `https://${addressType === 'IPv6' ? `[${address}]` : address}:${port}`);
    });
  const ready = urlsWhere(isReady);
  return [...new Set(ready.length > 0 ? ready : urlsWhere((endpoint) => endpoint.conditions?.serving === true))].sort();
}
