import { Reloader } from '../config/reload.ts';
import { Controller } from '../controller/controller.ts';
import { followConfigMap } from '../installation/records.ts';
import { KubeApi } from '../kube/api.ts';
import { startAdmin } from '../telemetry/admin.ts';
import { Daemon, type DaemonOptions, stopSignal } from '../telemetry/daemon.ts';

export async function run({ config: file, configMap, ...flags }: DaemonOptions): Promise<void> {
  // The serving certificate is this command's to issue, and an engine's files are read at each sweep.
  const reloader = await Reloader.open(file, (config) => ({ config }));
  const { config } = reloader.initial;
  const api = await KubeApi.connect({ ...config.kubernetes, ...flags });
  const daemon = new Daemon(config);
  const stopped = stopSignal();
  const controller = new Controller(api, config, daemon.log, daemon.registry);
  if (configMap) {
    reloader.live = followConfigMap(api, config.namespace, configMap);
    controller.configDigest = reloader.initialDigest;
  }
  try {
    const admin = await startAdmin(config.admin, daemon.registry, controller);
    daemon.log.info({ adminPort: admin.port }, 'listening');
    daemon.follow(reloader, { reload: (next, digest) => controller.reload(next.config, configMap && digest) });
    await stopped;
  } finally {
    reloader.stop();
    await controller.stop();
  }
  await daemon.exit();
}
