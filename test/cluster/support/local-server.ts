import { json } from 'node:stream/consumers';
import { type Listener, listen } from '../engine/listener.ts';
import { judge, type Policy } from '../engine/policies.ts';
import type { Json } from './api.ts';
import type { Cluster } from './cluster.ts';
import { hostAddress } from './network.ts';
import { localService, namespace } from './objects.ts';
import { createAuthority } from './pki.ts';

/** A webhook server in this process, which registers nothing by itself. */
export interface LocalServer {
  service: { namespace: string; name: string };
  caBundle: string;
  /** Issues a new CA, and gives a function that makes the server present its certificate. */
  renew(): Promise<() => void>;
  dropConnections(): void;
  stop(): Promise<void>;
}

export async function startLocalServer(
  cluster: Cluster,
  service: LocalServer['service'],
  policy: Policy,
): Promise<LocalServer> {
  let authorities = 0;
  const issue = async () => {
    const ca = await createAuthority(cluster.folder, `${service.name}-ca-${++authorities}`);
    const { cert, key } = await ca.issue(service.name, { hosts: [`${service.name}.${service.namespace}.svc`] });
    return { caBundle: ca.caBundle, cert, key };
  };
  const first = await issue();
  const listener: Listener = await listen({ ...first, host: hostAddress }, async (_path, incoming) => {
    const review: Json = await json(incoming).catch(() => undefined);
    if (!review?.request) return [400, 'this is no review'];
    const response = judge(review.request, [[service.name, policy]]);
    return [200, { apiVersion: review.apiVersion, kind: review.kind, response }];
  });
  cluster.onStop(() => void listener.close());
  const server: LocalServer = {
    service,
    caBundle: first.caBundle,
    async renew() {
      const { caBundle, ...pair } = await issue();
      server.caBundle = caBundle;
      return () => listener.usePair(pair);
    },
    dropConnections: () => listener.dropConnections(),
    stop: () => listener.close(),
  };
  await cluster.apply(namespace(service.namespace), localService({ ...service, targetPorts: [listener.port] }));
  return server;
}
