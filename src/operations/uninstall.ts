import type { EngineConfig } from '../config/config.ts';
import { ENGINE_KINDS } from '../engines/kinds.ts';
import { anyParked } from '../engines/parking.ts';
import { UserError } from '../errors.ts';
import { CONFIG_MAP, configMapPath } from '../installation/records.ts';
import type { KubeApi } from '../kube/api.ts';
import { unlessStatus } from '../kube/errors.ts';
import { configurationsPath, resourcePath } from '../objects/kinds.ts';
import type { Configurations } from '../objects/webhooks.ts';
import { CONTROLLER_NAME, isOnStandby, REACH_CONFIGURATION } from '../plan/names.ts';
import { mirrorOf, mirrorsIn, type Pair, pairsOf } from '../plan/source.ts';
import { adoptedSourcesIn } from '../plan/traces.ts';
import { until } from './parking.ts';

const STOP_TIMEOUT_MS = 90_000;
const CLEAN_UP =
  'kubectl delete clusterrolebindings,clusterroles,validatingadmissionpolicybindings,validatingadmissionpolicies --selector app.kubernetes.io/name=blackstart';

/** An engine with no policies has no webhook to show that its first policy would be parked. */
async function parkedUnseen(api: KubeApi, engine: EngineConfig, pairs: Pair[]): Promise<string | undefined> {
  if (!pairs.some(({ source }) => source) || pairs.some(({ source }) => source?.webhooks?.length)) return undefined;
  const { settings } = ENGINE_KINDS[engine.type];
  const changes = settings ? await unlessStatus(settings.changes(api, engine, false), 403) : [];
  if (changes) return changes.map(({ what }) => `${what} is parked`)[0];
  // Helm runs the hook of its last revision, even of a failed one that named other engines.
  return pairs.some(({ mirror }) => mirror) ? `engine "${engine.name}" may be parked` : undefined;
}

/** A source that is gone may come back parked, as Kyverno's do after a scale to zero. */
async function refuseWhileNeeded(api: KubeApi, engines: readonly EngineConfig[]): Promise<Configurations> {
  const configurations = await api.configurations();
  const { find } = configurations;
  const refuse = (why: string, engine: string): never => {
    throw new UserError(
      `${why}, so without Blackstart nothing would enforce its policies. Run \`blackstart release ${engine}\` first.`,
    );
  };
  for (const { engine, kind, name } of adoptedSourcesIn(configurations)) {
    const [source, mirror] = [find(kind, name), mirrorOf(kind, name, find)];
    if (anyParked(source)) refuse(`${name} is parked`, engine);
    if (!source && mirror && !isOnStandby(mirror)) refuse(`the source of ${mirror.metadata.name} is gone`, engine);
  }
  for (const engine of engines) {
    const why = await parkedUnseen(api, engine, pairsOf(engine, find));
    if (why) refuse(why, engine.name);
  }
  return configurations;
}

/** Or it would write the mirrors again. */
async function stopController(api: KubeApi, namespace: string): Promise<void> {
  const scale = `${resourcePath('deployments', namespace, CONTROLLER_NAME)}/scale`;
  await unlessStatus(api.patch(scale, { spec: { replicas: 0 } }), 404);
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
export async function uninstall(
  api: KubeApi,
  namespace: string,
  engines: EngineConfig[],
  say: (line: string) => void,
): Promise<void> {
  await refuseWhileNeeded(api, engines);
  await stopController(api, namespace);
  const configurations = await refuseWhileNeeded(api, engines);
  for (const { kind, object } of mirrorsIn(configurations)) {
    await api.delete(configurationsPath(kind, object.metadata.name));
    say(`Removed the mirror ${object.metadata.name}.`);
  }
  await api.delete(configurationsPath('mutating', REACH_CONFIGURATION));
  for (const name of [CONFIG_MAP.status, CONFIG_MAP.released]) await api.delete(configMapPath(namespace, name));
  say('No webhook calls the proxy any more.');
  // The chart's hook may not read namespaces, and never runs without its own.
  const isGone = api.get(resourcePath('namespaces', undefined, namespace)).then((found) => !found);
  if (await unlessStatus(isGone, 403))
    say(`Helm's record went with the namespace. To remove the chart's rights and policies, run:\n  ${CLEAN_UP}`);
}
