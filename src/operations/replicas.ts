import type { Config } from '../config/config.ts';
import { adminPortOf } from '../installation/pods.ts';
import type { KubeApi, RequestOptions } from '../kube/api.ts';
import { ApiError, orApiError } from '../kube/errors.ts';
import { resourcePath } from '../objects/kinds.ts';
import type { Raw } from '../objects/schema.ts';
import type { ProxyStatus } from '../proxy/status.ts';

export interface Replica {
  pod: string;
  status?: ProxyStatus;
  /** Why its status could not be read. A firewall may close the admin port while the proxy works. */
  error?: string;
}

async function readReplica(api: KubeApi, { namespace, admin }: Config, object: Raw<'pods'>, secret?: string) {
  const pod = object.metadata.name;
  if (object.status?.phase !== 'Running') return { pod, error: `the pod is ${object.status?.phase}` };
  const path = `${resourcePath('pods', namespace, pod)}:${adminPortOf(object, admin.port)}/proxy/status`;
  const options: RequestOptions = { timeoutMs: 5000, query: secret ? { secret } : {} };
  const reply = await orApiError(api.request<ProxyStatus>('GET', path, options));
  if (reply instanceof ApiError)
    return { pod, error: `its admin port does not answer through the API server: ${reply.message}` };
  return { pod, status: reply.body };
}

/** Asks each of these pods of the proxy, through the API server. Without the secret, they name nothing that they admitted. */
export function readReplicas(api: KubeApi, config: Config, pods: Raw<'pods'>[], secret?: string): Promise<Replica[]> {
  return Promise.all(pods.map((pod) => readReplica(api, config, pod, secret)));
}
