import type { Config } from '../config/config.ts';
import { ApiError, type KubeApi } from '../kube/api.ts';
import { resourcePath } from '../kube/kinds.ts';
import { adminPortOf, listProxyPods } from '../kube/proxy-pods.ts';
import type { Raw } from '../kube/schema.ts';
import type { ProxyStatus } from '../proxy/status.ts';

export interface Replica {
  pod: string;
  status?: ProxyStatus;
  /** Why its status could not be read. A firewall may close the admin port while the proxy works. */
  error?: string;
}

async function readReplica(api: KubeApi, { namespace, admin }: Config, object: Raw<'pods'>): Promise<Replica> {
  const pod = object.metadata.name;
  if (object.status?.phase !== 'Running') return { pod, error: `the pod is ${object.status?.phase}` };
  const path = `${resourcePath('pods', namespace, pod)}:${adminPortOf(object, admin.port)}/proxy/status`;
  try {
    return { pod, status: (await api.request<ProxyStatus>('GET', path, { timeoutMs: 5000 })).body };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return { pod, error: `its admin port does not answer through the API server: ${error.message}` };
  }
}

/** Asks each of the proxy's pods, through the API server. */
export async function readReplicas(
  api: KubeApi,
  config: Config,
  wanted: (pod: Raw<'pods'>) => boolean = () => true,
): Promise<Replica[]> {
  const pods = await listProxyPods(api, config.namespace);
  return Promise.all(pods.filter(wanted).map((pod) => readReplica(api, config, pod)));
}
