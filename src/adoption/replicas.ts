import type { Config } from '../config/config.ts';
import { ApiError, type KubeApi } from '../kube/api.ts';
import { resourcePath } from '../kube/kinds.ts';
import { adminPortOf } from '../kube/proxy-pods.ts';
import type { Raw } from '../kube/schema.ts';
import type { ProxyStatus } from '../proxy/status.ts';

export interface Replica {
  pod: string;
  status?: ProxyStatus;
  /** Why its status could not be read. A firewall may close the admin port while the proxy works. */
  error?: string;
}

async function readReplica(
  api: KubeApi,
  { namespace, admin }: Config,
  object: Raw<'pods'>,
  secret?: string,
): Promise<Replica> {
  const pod = object.metadata.name;
  if (object.status?.phase !== 'Running') return { pod, error: `the pod is ${object.status?.phase}` };
  const path = `${resourcePath('pods', namespace, pod)}:${adminPortOf(object, admin.port)}/proxy/status`;
  try {
    return {
      pod,
      status: (await api.request<ProxyStatus>('GET', path, { timeoutMs: 5000, query: secret ? { secret } : {} })).body,
    };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return { pod, error: `its admin port does not answer through the API server: ${error.message}` };
  }
}

/** Asks each of these pods of the proxy, through the API server. Without the secret, they name nothing that they admitted. */
export function readReplicas(
  api: KubeApi,
  config: Config,
  pods: readonly Raw<'pods'>[],
  secret?: string,
): Promise<Replica[]> {
  return Promise.all(pods.map((pod) => readReplica(api, config, pod, secret)));
}
