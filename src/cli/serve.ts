import { Reloader } from '../config/reload.ts';
import { requireServingCertificate, settingsOf } from '../config/settings.ts';
import { AdmissionProxy } from '../proxy/proxy.ts';
import { Daemon, type DaemonOptions, stopSignal } from '../telemetry/daemon.ts';
import { tuneForReviews } from './v8.ts';

export async function run({ config: file, configMap, ...flags }: DaemonOptions): Promise<void> {
  const reloader = await Reloader.open(file, (config, read) => requireServingCertificate(settingsOf(config, read)));
  const { config } = reloader.initial;
  const clustered = configMap !== undefined || config.engines.some((engine) => engine.service);
  const cluster = clustered ? await (await import('../proxy/cluster.ts')).openCluster(config, flags) : undefined;
  if (configMap) reloader.live = cluster?.followConfigMap(configMap);
  const daemon = new Daemon(config);
  const proxy = new AdmissionProxy(reloader.initial, { log: daemon.log, registry: daemon.registry, ...cluster });
  proxy.configDigest = reloader.initialDigest;
  const stopped = stopSignal();
  await proxy.start();
  tuneForReviews();
  daemon.follow(reloader, proxy);
  await stopped;
  reloader.stop();
  await proxy.stop();
  await daemon.exit();
}
