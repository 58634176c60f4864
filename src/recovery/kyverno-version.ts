import type { EngineConfig } from '../config/config.ts';
import { hasStatus, type KubeApi } from '../kube/api.ts';
import { resourcePath } from '../kube/kinds.ts';
import type { Raw } from '../kube/schema.ts';

const TAGGED_VERSION = /:v?(\d+\.\d+\.\d+)[^/:@]*(@|$)/;

/** The chart's label holds its own version, in which 3.7.0 installs 1.17.0. */
function labelledVersion({ metadata }: Raw<'deployments'>): string | undefined {
  const [, major, minor, patch] =
    /^v?([13])\.(\d+)\.(\d+)/.exec(metadata.labels?.['app.kubernetes.io/version'] ?? '') ?? [];
  return major && `1.${Number(minor) + (major === '3' ? 10 : 0)}.${patch}`;
}

/** The image's tag comes first, since a chart can be given another image. One that is pinned by digest may have none. */
export async function versionOf(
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
