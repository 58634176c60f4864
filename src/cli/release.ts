import { loadConfig } from '../chart/load.ts';
import { KubeApi } from '../kube/api.ts';
import { configIfAny } from '../operations/installation.ts';
import { findEngine, release, whyNotReleased } from '../operations/release.ts';
import { installedIn } from '../plan/traces.ts';
import { type HandoverOptions, runHandover } from './handover.ts';

export function run(name: string, options: HandoverOptions): Promise<void> {
  return runHandover(name, 'released', options, async (basis) => {
    const api = await KubeApi.connect(options);
    const configurations = await api.configurations();
    const home = installedIn(configurations) ?? options.namespace;
    const config = options.config
      ? await loadConfig(options.config, home)
      : ((await configIfAny(api, options.namespace)) ?? (await configIfAny(api, home)));
    const { engine, configured } = await findEngine(api, name, configurations, config);
    const job = { ...basis, api, namespace: config?.namespace ?? home, engine };
    return { perform: () => release(job, configured), problems: () => whyNotReleased(job) };
  });
}
