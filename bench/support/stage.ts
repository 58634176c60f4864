import type { Cluster } from '../../test/cluster/support/cluster.ts';
import { hostAddress } from '../../test/cluster/support/network.ts';
import { localService } from '../../test/cluster/support/objects.ts';
import { registerPaths } from './registrations.ts';
import type { Engine, Rig } from './rig.ts';

/** Puts the engine's replicas behind a Service, registers the paths of a proxy in front of it, and returns its config. */
export async function configInCluster(rig: Rig, cluster: Cluster, engines: Engine[]): ReturnType<Rig['config']> {
  await cluster.createNamespace('policy');
  const service = { namespace: 'policy', name: 'policy' };
  await cluster.apply(localService({ ...service, targetPorts: engines.map(({ port }) => port) }));
  const configurations = { validating: ['policy'], mutating: ['policy'] };
  const more = {
    engines: [{ name: 'policy', service, configurations, caFile: 'ca.crt' }],
    kubernetes: { kubeconfig: cluster.kubeconfig },
  };
  const config = await rig.config(0, more, hostAddress);
  const base = `https://${hostAddress}:${config.listen.port}/policy/fail`;
  await registerPaths(cluster.api, [`${base}/validate`, `${base}/echo`]);
  return config;
}
