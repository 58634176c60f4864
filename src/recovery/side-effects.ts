import type { Config, EngineConfig } from '../config/config.ts';
import { hasStatus, type KubeApi } from '../kube/api.ts';
import type { Configurations } from '../kube/configurations.ts';
import { resourcePath } from '../kube/kinds.ts';
import type { Raw } from '../kube/schema.ts';
import { rulesMatch } from '../kube/webhook-match.ts';
import { enginePathOf, pathOf } from '../mirror/names.ts';
import { pairsOf } from '../mirror/source.ts';
import { printable } from '../text.ts';
import { makesUpdateRequests } from '../wire/engine-paths.ts';
import { POD_CREATION } from './webhooks.ts';

/** The paths came with 1.15, and 1.17.1 is the first release to spare a dry run at them. */
const ACTS_ON_DRY_RUNS = /^1\.(15\.\d+|16\.\d+|17\.0)$/;
const TAGGED_VERSION = /:v?(\d+\.\d+\.\d+)[^/:@]*(@|$)/;

/** The mirror counts too, since it can outlive its source's webhooks. */
function riskyPath(engine: EngineConfig, { find }: Configurations): string | undefined {
  return pairsOf(engine, find)
    .flatMap(({ source, mirror }) => [
      ...(source?.webhooks ?? []).map((webhook) => ({ rules: webhook.rules, path: pathOf(webhook) })),
      ...(mirror?.webhooks ?? []).map((entry) => ({ rules: entry.rules, path: enginePathOf(entry) })),
    ])
    .find(({ rules, path }) => makesUpdateRequests(path) && rulesMatch(rules, POD_CREATION))?.path;
}

/** The chart's label holds its own version, in which 3.7.0 installs 1.17.0. */
function labelledVersion({ metadata }: Raw<'deployments'>): string | undefined {
  const [, major, minor, patch] =
    /^v?([13])\.(\d+)\.(\d+)/.exec(metadata.labels?.['app.kubernetes.io/version'] ?? '') ?? [];
  return major && `1.${Number(minor) + (major === '3' ? 10 : 0)}.${patch}`;
}

/** The image's tag comes first, since a chart can be given another image. One that is pinned by digest may have none. */
async function versionOf(
  api: KubeApi,
  { namespace, deployment: name }: EngineConfig,
): Promise<{ version: string } | { unknown: string }> {
  const title = `Deployment ${namespace}/${name}`;
  try {
    const deployment = await api.get<Raw<'deployments'>>(resourcePath('deployments', namespace, name));
    if (!deployment) return { unknown: `there is no ${title}. Set the engine's deployment in the config` };
    const containers: { name?: string; image?: string | null }[] = deployment.spec?.template?.spec?.containers ?? [];
    const { image } = containers.find((each) => each.name === 'kyverno') ?? containers[0] ?? {};
    const version = TAGGED_VERSION.exec(image ?? '')?.[1] ?? labelledVersion(deployment);
    return version
      ? { version }
      : { unknown: `the image of ${title} has no version tag. Give it one, such as v1.19.0` };
  } catch (error) {
    if (hasStatus(error, 403)) return { unknown: `${title} may not be read. Grant get on it` };
    throw error;
  }
}

/** Why a dry-run create of a pod could change the cluster, if it could. */
export async function dryRunHazard(
  api: KubeApi,
  { engines }: Config,
  configurations: Configurations,
): Promise<string | undefined> {
  for (const engine of engines.filter(({ type }) => type === 'kyverno')) {
    const path = riskyPath(engine, configurations);
    if (!path) continue;
    const found = await versionOf(api, engine);
    const harm = `would generate or change real objects on a dry run to ${printable(path)}`;
    if ('unknown' in found)
      return `Kyverno 1.15 to 1.17.0 ${harm}, and the version of engine "${engine.name}" is unknown: ${found.unknown}.`;
    if (ACTS_ON_DRY_RUNS.test(found.version))
      return `engine "${engine.name}" is Kyverno ${found.version}, which ${harm}. Upgrade it to 1.17.1 or later, or set sweep.enabled to false.`;
  }
  return undefined;
}
