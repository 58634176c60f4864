import type { KubeApi } from '../kube/api.ts';
import type { Configurations } from '../kube/configurations.ts';
import { type EndpointSlice, hasReadyEndpoint, slicesOf } from '../kube/endpoints.ts';
import type { Webhook, WebhookConfiguration } from '../kube/objects.ts';
import { rulesMatch, type Write } from '../kube/webhook-match.ts';
import { isDirect } from '../mirror/names.ts';

export const POD_CREATION: Write = {
  operation: 'CREATE',
  group: '',
  version: 'v1',
  resource: 'pods',
  subresource: '',
  namespaced: true,
};

export interface ServiceName {
  namespace: string;
  name: string;
}

/** Where a mirror sends tenants' pods straight to the engine, they need not wait for the proxy. */
function webhooksOnTenantPods({ webhooks = [] }: WebhookConfiguration): Webhook[] {
  const direct = webhooks.filter((entry) => isDirect(entry) && rulesMatch(entry.rules, POD_CREATION));
  return direct.length > 0 ? direct : webhooks;
}

/** The Services of the webhooks that would change a tenant's new pod, or refuse it by being away. */
export function podWebhookServices(configurations: Configurations): ServiceName[] {
  const services = configurations.all.flatMap(({ kind, object }) =>
    webhooksOnTenantPods(object)
      .filter(
        ({ rules, failurePolicy }) =>
          rulesMatch(rules, POD_CREATION) && (kind === 'mutating' || failurePolicy !== 'Ignore'),
      )
      .flatMap(({ clientConfig }) => clientConfig.service ?? []),
  );
  return [...new Map(services.map(({ namespace, name }) => [`${namespace}/${name}`, { namespace, name }])).values()];
}

export async function withoutReadyEndpoints(api: KubeApi, services: readonly ServiceName[]): Promise<string[]> {
  const unready: string[] = [];
  for (const service of services) {
    const { path, query } = slicesOf(service);
    if (!hasReadyEndpoint(await api.listAll<EndpointSlice>(path, { query })))
      unready.push(`${service.namespace}/${service.name}`);
  }
  return unready;
}
