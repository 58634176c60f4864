import type { KubeApi } from '../kube/api.ts';
import { apiPath } from '../kube/objects.ts';
import type { Pod } from './replay.ts';

type Container = {
  name: string;
  volumeMounts?: { name: string }[];
  resources?: { limits?: object; requests?: object };
};

/**
 * A patched pod as the API server would store it, so that a patch which restates a default is no mutation. A dry run
 * of a PodTemplate fills in, drops and validates the same fields, and nothing runs one.
 */
export async function withDefaults(api: KubeApi, home: string, pod: Pod): Promise<Pod> {
  const { labels, annotations } = pod.metadata;
  const template = { metadata: { labels, annotations }, spec: pod.spec };
  const { body } = await api.request<{ template: Pod }>('POST', apiPath('v1', 'podtemplates', home), {
    body: { metadata: { name: 'blackstart-sweep' }, template },
    query: { dryRun: 'All' },
  });
  return { ...pod, spec: body.template.spec };
}

function comparableContainer({ volumeMounts = [], resources, ...rest }: Container): Container {
  const mounts = volumeMounts.filter(({ name }) => !name.startsWith('kube-api-access-'));
  const requests = { ...resources?.limits, ...resources?.requests };
  return {
    ...rest,
    ...(mounts.length > 0 ? { volumeMounts: mounts } : {}),
    resources: { ...resources, ...(Object.keys(requests).length > 0 ? { requests } : {}) },
  };
}

/** Evens out what only a real pod is given: the mount of its token, and requests where it has only limits. */
export function comparable(pod: Pod): Pod {
  const { containers = [], initContainers } = (pod.spec ?? {}) as Record<string, Container[] | undefined>;
  const spec = {
    ...pod.spec,
    containers: containers.map(comparableContainer),
    initContainers: initContainers?.map(comparableContainer),
  };
  return { ...pod, spec };
}
