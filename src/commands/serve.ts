import type { Config } from '../config/config.ts';
import { Reloader } from '../config/reload.ts';
import { requireServingCertificate, settingsOf } from '../config/settings.ts';
import type { ClusterOptions } from '../kube/credentials.ts';
import type { Discover } from '../proxy/lanes.ts';
import { AdmissionProxy } from '../proxy/proxy.ts';
import { Daemon, stopSignal } from './daemon.ts';
import { tuneV8ForProxy } from './v8-settings.ts';

/** Reads credentials but makes no call, so the proxy starts whether or not the API server is there. */
async function discoveryFor(config: Config, flags: ClusterOptions): Promise<Discover | undefined> {
  if (!config.engines.some((engine) => engine.service)) return undefined;
  const [{ KubeApi }, { Discovery }] = await Promise.all([import('../kube/api.ts'), import('../proxy/discovery.ts')]);
  const api = await KubeApi.connect({ ...config.kubernetes, ...flags });
  return (engineConfig, material, engine) => new Discovery(api, engineConfig, material, engine);
}

export async function run({ config: file, ...flags }: ClusterOptions & { config: string }): Promise<void> {
  tuneV8ForProxy();
  const reloader = new Reloader(file, (config, read) => requireServingCertificate(settingsOf(config, read)));
  const { config } = reloader.initial;
  const discover = await discoveryFor(config, flags);
  const daemon = new Daemon(config);
  const proxy = new AdmissionProxy(reloader.initial, { log: daemon.log, registry: daemon.registry, discover });
  const stopped = stopSignal();
  await proxy.start();
  daemon.follow(
    reloader,
    (settings) => proxy.reload(settings),
    (cause) => {
      proxy.reloadError = cause;
    },
  );
  await stopped;
  reloader.stop();
  await proxy.stop();
  await daemon.exit();
}
