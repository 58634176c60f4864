import { setFlagsFromString } from 'node:v8';
import { Reloader } from '../config/reload.ts';
import { requireServingCertificate, settingsOf } from '../config/settings.ts';
import { AdmissionProxy } from '../proxy/proxy.ts';
import { Daemon, type DaemonOptions, stopSignal } from '../telemetry/daemon.ts';

const V8_MAJOR = Number.parseInt(process.versions.v8, 10);

/** Must come before the first connection to an engine. */
export function tuneV8ForProxy(): void {
  // Otherwise buffers count against the small heap's own limit, and every third 1 MB review sets off a full collection.
  // V8 complains of a flag that it does not know, so this one is kept to the version that it was measured on.
  if (V8_MAJOR === 13) setFlagsFromString('--external-memory-accounted-in-global-limit');
}

export async function run({ config: file, configMap, ...flags }: DaemonOptions): Promise<void> {
  tuneV8ForProxy();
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
  daemon.follow(reloader, proxy);
  await stopped;
  reloader.stop();
  await proxy.stop();
  await daemon.exit();
}
