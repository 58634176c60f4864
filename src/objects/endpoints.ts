import { unique } from '../collections.ts';
import { resourcePath } from './kinds.ts';
import type { Raw, Slim } from './schema.ts';

export type EndpointSlice = Raw<'endpointslices'>;
export type Service = Raw<'services'>;
type SliceEndpoint = NonNullable<EndpointSlice['endpoints']>[number];

export const SERVICE_NAME_LABEL = 'kubernetes.io/service-name';

export function slicesOf({ namespace, name }: ServiceName): { path: string; query: Record<string, string> } {
  return { path: resourcePath('endpointslices', namespace), query: { labelSelector: `${SERVICE_NAME_LABEL}=${name}` } };
}

/** An unknown condition counts as ready, as it does for the API server. */
function isReady(endpoint: Pick<SliceEndpoint, 'conditions'>): boolean {
  return endpoint.conditions?.ready !== false;
}

export function hasReadyEndpoint(slices: readonly (EndpointSlice | Slim<'endpointslices'>)[]): boolean {
  return slices.some((slice) => slice.endpoints?.some(isReady));
}

/** Ready endpoints, or failing those the ones that still serve while they terminate, as kube-proxy chooses. */
export function endpointUrls(slices: readonly EndpointSlice[], portName: string): string[] {
  const urlsWhere = (usable: (endpoint: SliceEndpoint) => boolean): string[] =>
    slices.flatMap(({ addressType, ports, endpoints }) => {
      const port = ports?.find((each) => (each.name ?? '') === portName)?.port;
      if (port === undefined || addressType === 'FQDN') return [];
      const addresses = (endpoints ?? []).filter(usable).flatMap((endpoint) => endpoint.addresses[0] ?? []);
      return addresses.map((address) => `https://${addressType === 'IPv6' ? `[${address}]` : address}:${port}`);
    });
  const ready = urlsWhere(isReady);
  return unique(ready.length > 0 ? ready : urlsWhere((endpoint) => endpoint.conditions?.serving === true)).sort();
}

/** Where a Service's port leads. A Service with one port is taken to mean that one. */
export function serviceUrls(service: Service | undefined, port: number, slices: readonly EndpointSlice[]): string[] {
  const ports = service?.spec?.ports ?? [];
  const servicePort = ports.find((each) => each.port === port) ?? (ports.length === 1 ? ports[0] : undefined);
  return servicePort ? endpointUrls(slices, servicePort.name ?? '') : [];
}

export interface ServiceName {
  namespace: string;
  name: string;
}
