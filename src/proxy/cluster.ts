import type { TlsMaterial } from '../certificates/read.ts';
import type { Config, EngineConfig } from '../config/config.ts';
import { allowancesIn, watchAllowances } from '../installation/allowances.ts';
import { followConfigMap } from '../installation/records.ts';
import { KubeApi } from '../kube/api.ts';
import type { ClusterOptions } from '../kube/credentials.ts';
import type { Callers } from '../verdict/callers.ts';
import { Discovery } from './discovery.ts';
import type { Engine } from './engine.ts';
import { Registrations } from './registrations.ts';

/** Reads credentials but makes no call, so the proxy starts whether or not the API server is there. */
export async function openCluster({ kubernetes, namespace }: Config, flags: ClusterOptions) {
  const api = await KubeApi.connect({ ...kubernetes, ...flags });
  return {
    discover: (config: EngineConfig, material: TlsMaterial, engine: Engine) =>
      new Discovery(api, config, material, engine),
    followAllowances(changed: () => void) {
      const watch = watchAllowances(api, namespace, changed);
      return { under: (config: Config) => allowancesIn(watch.items, config), stop: () => watch.stop() };
    },
    followRegistrations: (callers: Callers) => new Registrations(api, callers),
    followConfigMap: (name: string) => followConfigMap(api, namespace, name),
  };
}

/** All that the proxy reads from a cluster. With no cluster it has none of them, and serves every caller. */
export type ClusterSources = Partial<Awaited<ReturnType<typeof openCluster>>>;
