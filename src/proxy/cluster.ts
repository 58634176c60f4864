import type { Config } from '../config/config.ts';
import type { LiveText } from '../config/reload.ts';
import { allowancesIn, watchAllowances } from '../kube/allowances.ts';
import { KubeApi } from '../kube/api.ts';
import type { ClusterOptions } from '../kube/credentials.ts';
import { followConfigMap } from '../kube/live-config.ts';
import type { Callers } from '../verdict/callers.ts';
import { Discovery } from './discovery.ts';
import type { Discover, FollowAllowances } from './lanes.ts';
import { Registrations } from './registrations.ts';

/** All that the proxy reads from a cluster. */
export interface ClusterSources {
  discover: Discover;
  followAllowances: FollowAllowances;
  followRegistrations(callers: Callers): Registrations;
  followConfigMap(name: string): LiveText;
}

/** Reads credentials but makes no call, so the proxy starts whether or not the API server is there. */
export async function openCluster({ kubernetes, namespace }: Config, flags: ClusterOptions): Promise<ClusterSources> {
  const api = await KubeApi.connect({ ...kubernetes, ...flags });
  return {
    discover: (engineConfig, material, engine) => new Discovery(api, engineConfig, material, engine),
    followAllowances(changed) {
      const watch = watchAllowances(api, namespace, changed);
      return { under: (config) => allowancesIn(watch.items, config), stop: () => watch.stop() };
    },
    followRegistrations: (callers) => new Registrations(api, callers),
    followConfigMap: (name) => followConfigMap(api, namespace, name),
  };
}
