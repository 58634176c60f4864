import { isDeepStrictEqual } from 'node:util';
import { unique } from '../collections.ts';
import type { KubeApi } from '../kube/api.ts';
import { apiPath } from '../objects/kinds.ts';
import type { Raw } from '../objects/schema.ts';
import { isRecord } from '../wire/json.ts';

export type WholePod = Raw<'pods'>;

/** The pod as it was submitted, as nearly as can be told. */
export function asSubmitted({ metadata, spec = {} }: WholePod): WholePod {
  const { name, generateName, namespace, labels, annotations, ownerReferences, managedFields } = metadata;
  const { nodeName, ephemeralContainers: _added, ...authored } = spec;
  // The scheduler's binding leaves no manager behind, so a managed nodeName was set by the pod's author.
  const pinned = managedFields?.some(({ fieldsV1 }) => Object.hasOwn(fieldsV1?.['f:spec'] ?? {}, 'f:nodeName'));
  // Blocking an owner's deletion takes a right over the owner.
  const owners = ownerReferences?.map((owner) => ({ ...owner, blockOwnerDeletion: false }));
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, generateName, namespace, labels, annotations, ownerReferences: owners },
    spec: pinned ? { ...authored, nodeName } : authored,
  };
}

/** The API server refuses even a dry run under a name that is taken. */
export function underFreeName(pod: WholePod): WholePod {
  const { name, generateName = `${name.slice(0, 200)}-`.replace(/\.-$/, '-') } = pod.metadata;
  return { ...pod, metadata: { ...pod.metadata, name: '', generateName } };
}

/** A pod with nothing of note in it, to submit beside one that failed. Pod Security lets it through to the webhooks. */
export function plainPodBeside({ metadata, spec }: WholePod): WholePod {
  const securityContext = {
    runAsNonRoot: true,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ['ALL'] },
    seccompProfile: { type: 'RuntimeDefault' },
  };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'blackstart-plain', namespace: metadata.namespace },
    spec: {
      serviceAccountName: spec?.serviceAccountName,
      containers: [{ name: 'main', image: 'registry.k8s.io/pause:3.10', securityContext }],
    },
  };
}

/** Containers, volumes and variables are compared by name, so that an inserted one does not seem to change the rest. */
function membersOf(value: unknown): Map<string, unknown> | undefined {
  if (isRecord(value)) return new Map(Object.entries(value).map(([key, member]) => [`.${key}`, member]));
  if (!Array.isArray(value) || !value.every((item) => isRecord(item) && typeof item.name === 'string'))
    return undefined;
  const named = new Map(value.map((item) => [`[${item.name}]`, item]));
  return named.size === value.length ? named : undefined;
}

function differences(before: unknown, after: unknown, path: string): string[] {
  if (isDeepStrictEqual(before, after)) return [];
  if (after === undefined) return [`remove ${path}`];
  const [old, next] = [before === undefined ? undefined : membersOf(before), membersOf(after)];
  if (!old || !next) return [`${before === undefined ? 'add' : 'change'} ${path}`];
  return unique([...old.keys(), ...next.keys()]).flatMap((key) => differences(old.get(key), next.get(key), path + key));
}

/** What admission did to a pod. Paths only, since values can be secret. */
export function mutationsBetween(submitted: WholePod, admitted: WholePod): string[] {
  const [before, after] = [submitted.metadata, admitted.metadata];
  return [
    ...differences(submitted.spec, admitted.spec, 'spec'),
    ...differences(before.labels ?? {}, after.labels ?? {}, 'metadata.labels'),
    // Webhooks stamp annotations with times and counters, which differ at every call.
    ...differences(before.annotations ?? {}, after.annotations ?? {}, 'metadata.annotations').filter((each) =>
      each.startsWith('add'),
    ),
  ];
}

type Container = {
  name: string;
  volumeMounts?: { name: string }[];
  resources?: { limits?: object; requests?: object };
};

/**
 * A patched pod as the API server would store it, so that a patch which restates a default is no mutation. A dry run
 * of a PodTemplate fills in, drops and validates the same fields, and nothing runs one.
 */
export async function withDefaults(api: KubeApi, home: string, pod: WholePod): Promise<WholePod> {
  const { labels, annotations } = pod.metadata;
  const template = { metadata: { labels, annotations }, spec: pod.spec };
  const { body } = await api.request<{ template: WholePod }>('POST', apiPath('v1', 'podtemplates', home), {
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
export function comparable(pod: WholePod): WholePod {
  const { containers = [], initContainers } = (pod.spec ?? {}) as Record<string, Container[] | undefined>;
  const spec = {
    ...pod.spec,
    containers: containers.map(comparableContainer),
    initContainers: initContainers?.map(comparableContainer),
  };
  return { ...pod, spec };
}
