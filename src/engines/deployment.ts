import type { KubeApi } from '../kube/api.ts';
import { type KubeObject, resourcePath } from '../objects/kinds.ts';
import type { Raw } from '../objects/schema.ts';
import type { EngineSettings } from './types.ts';

export type Deployment = Raw<'deployments'>;

/** An engine that is scaled to zero is still installed. */
export async function isUninstalled(
  api: KubeApi,
  { namespace, deployment, service }: EngineSettings,
): Promise<boolean> {
  if (!service) return true;
  const path = deployment
    ? resourcePath('deployments', namespace, deployment)
    : resourcePath('services', namespace, service.name);
  const found = await api.get<KubeObject>(path);
  return !found || found.metadata.deletionTimestamp !== undefined;
}

/** Every Deployment beside the engine, since a chart names them after its release. */
export async function deploymentsOf(api: KubeApi, { namespace }: EngineSettings): Promise<Deployment[]> {
  return namespace ? api.listAll<Deployment>(resourcePath('deployments', namespace)) : [];
}

/** What a Go program's flag is set to, once for each time that it is given. A flag on its own is `true`. */
export function flagValues({ spec }: Deployment, flag: string): string[] {
  return (spec?.template?.spec?.containers ?? [])
    .flatMap(({ args }) => args ?? [])
    .map((arg) => arg.replace(/^--?/, '').split('='))
    .filter(([name]) => name === flag)
    .map(([, value = 'true']) => value);
}

/** Undefined if the flag is not given. */
export function switchOf(deployment: Deployment, flag: string): boolean | undefined {
  const value = flagValues(deployment, flag).at(-1);
  return value === undefined ? undefined : !/^(false|f|0)$/i.test(value);
}

/** Whether no pod of an earlier template is left. A Deployment stops counting one that is still shutting down. */
export async function isRolledOut(api: KubeApi, { metadata, spec, status }: Deployment): Promise<boolean> {
  const { observedGeneration = 0, replicas = 0, updatedReplicas = 0 } = status ?? {};
  if (observedGeneration < (metadata.generation ?? 0) || replicas !== updatedReplicas) return false;
  const labels = Object.entries(spec?.template?.metadata?.labels ?? {}).map((label) => label.join('='));
  const query = { labelSelector: labels.join(), fieldSelector: 'status.phase=Running' };
  const pods = await api.listAll<KubeObject>(resourcePath('pods', metadata.namespace ?? ''), { query });
  return !pods.some((pod) => pod.metadata.deletionTimestamp);
}
