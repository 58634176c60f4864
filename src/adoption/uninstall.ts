import { UserError } from '../errors.ts';
import { hasStatus, type KubeApi } from '../kube/api.ts';
import { Configurations } from '../kube/configurations.ts';
import { resourcePath } from '../kube/kinds.ts';
import { configurationsPath } from '../kube/objects.ts';
import { CONFIG_MAP, configMapPath } from '../kube/records.ts';
import { REACH_CONFIGURATION } from '../mirror/names.ts';
import { isParked } from '../mirror/parking.ts';
import { mirrorsIn } from '../mirror/source.ts';
import { until } from './steps.ts';

const STOP_TIMEOUT_MS = 90_000;

/** A source that is gone may come back parked, as Kyverno's do after a scale to zero. */
function refuseWhileNeeded(configurations: Configurations): void {
  const parked = configurations.all.find(({ object }) => object.webhooks?.some(isParked))?.object;
  const bereft = mirrorsIn(configurations).find(({ source }) => !source)?.object;
  const why = parked ? `${parked.metadata.name} is parked` : bereft && `the source of ${bereft.metadata.name} is gone`;
  if (why)
    throw new UserError(
      `${why}, so without Blackstart nothing would enforce its policies. Run \`blackstart release ENGINE\` first.`,
    );
}

/** Or it would write the mirrors again. */
async function stopController(api: KubeApi, namespace: string): Promise<void> {
  try {
    await api.patch(`${resourcePath('deployments', namespace, 'blackstart-controller')}/scale`, {
      spec: { replicas: 0 },
    });
  } catch (error) {
    if (!hasStatus(error, 404)) throw error;
  }
  const query = {
    labelSelector: 'app.kubernetes.io/name=blackstart,app.kubernetes.io/component=controller',
    fieldSelector: 'status.phase=Running',
  };
  await until(STOP_TIMEOUT_MS, 'Run this again once it has stopped.', async () =>
    (await api.listAll(resourcePath('pods', namespace), { query })).length > 0
      ? 'the controller is still running'
      : undefined,
  );
}

/** Takes the proxy out of the API server's path, so that its own objects can be deleted. */
export async function uninstall(api: KubeApi, namespace: string, say: (line: string) => void): Promise<void> {
  refuseWhileNeeded(await Configurations.read(api));
  await stopController(api, namespace);
  const configurations = await Configurations.read(api);
  refuseWhileNeeded(configurations);
  for (const { kind, object } of mirrorsIn(configurations)) {
    await api.delete(configurationsPath(kind, object.metadata.name));
    say(`Removed the mirror ${object.metadata.name}.`);
  }
  await api.delete(configurationsPath('mutating', REACH_CONFIGURATION));
  for (const name of [CONFIG_MAP.status, CONFIG_MAP.released]) await api.delete(configMapPath(namespace, name));
  say('No webhook calls the proxy any more.');
}
