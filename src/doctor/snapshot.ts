import type { Config } from '../config/config.ts';
import { Configurations } from '../kube/configurations.ts';
import type { Slim } from '../kube/schema.ts';
import type { Skipped } from './finding.ts';

/** What doctor reads besides webhook configurations. */
export const RESOURCES = [
  'namespaces',
  'nodes',
  'services',
  'endpointslices',
  'deployments',
  'daemonsets',
  'statefulsets',
  'replicasets',
  'jobs',
  'pods',
  'events',
  'apiservices',
  'validatingadmissionpolicies',
  'kustomizations',
  'customresourcedefinitions',
  'clusterroles',
  'clusterrolebindings',
] as const;
export type Resource = (typeof RESOURCES)[number];

/** They tell what will register webhooks once it runs. A cluster shows the webhooks themselves. */
export const FROM_MANIFESTS_ONLY: readonly Resource[] = ['clusterroles', 'clusterrolebindings'];

export type Workload = Slim<'deployments'>;
export type Pod = Slim<'pods'>;
type Condition = Workload['status']['conditions'][number];

export interface ApiFailure {
  /** 0 if there was no HTTP answer. */
  status: number;
  code?: string;
  message: string;
}

/** Something in the input that may hold or change webhooks, and cannot be read as it is. */
export interface Unread {
  /** A clause, such as "chart/ is a Helm chart, which must be rendered first". */
  what: string;
  fix: string;
  /** `file:line` */
  at?: string;
}

type Objects = { [Name in Resource]: Slim<Name>[] };

/** All that the checks may look at. */
export interface Snapshot extends Objects {
  now: number;
  /** The API server's URL. Absent for files. */
  server?: string;
  unreachable?: ApiFailure;
  configurations: Configurations;
  /** Set if there may be webhooks that were not seen. */
  blind?: boolean;
  /** The resources of which a missing object really is missing from the cluster. */
  complete: Set<Resource>;
  /** Blackstart's own config, or why the installed one is invalid. */
  config?: Config;
  configProblem?: string;
  versions: { server?: string; kubectl?: string };
  /** What is wrong with the discovery document of each group version. */
  discovery: Map<string, ApiFailure | 'empty'>;
  /** The addresses of the API's host names. */
  addresses: Map<string, string[]>;
  /** The last lines of failing pods, by `namespace/name`. */
  logs: Map<string, string>;
  skipped: Skipped[];
  unread: Unread[];
  /** The `file:line` of each object from a file, pods and events aside, by `Kind name` or `Kind namespace/name`. */
  places: Map<string, string>;
}

export function emptySnapshot(now: number): Snapshot {
  return {
    ...(Object.fromEntries(RESOURCES.map((resource) => [resource, []])) as unknown as Objects),
    now,
    configurations: new Configurations([]),
    complete: new Set(),
    versions: {},
    discovery: new Map(),
    addresses: new Map(),
    logs: new Map(),
    skipped: [],
    unread: [],
    places: new Map(),
  };
}

export function hasNamespace({ namespaces }: Snapshot, name: string): boolean {
  return namespaces.some(({ metadata }) => metadata.name === name);
}

export function idOf({ metadata }: { metadata: { namespace?: string; name: string } }): string {
  return metadata.namespace ? `${metadata.namespace}/${metadata.name}` : metadata.name;
}

export function conditionOf({ status }: { status: { conditions: Condition[] } }, type: string): Condition | undefined {
  return status.conditions.find((condition) => condition.type === type);
}

export function isReady(object: { status: { conditions: Condition[] } }): boolean {
  return conditionOf(object, 'Ready')?.status === 'True';
}

/** Should be running, and is not ready. A pod from a manifest has no phase. */
export function isAiling(pod: Pod): boolean {
  return ['Pending', 'Running'].includes(pod.status.phase ?? '') && !pod.metadata.deletionTimestamp && !isReady(pod);
}

export function failingContainers({ status }: Pod): Pod['status']['containerStatuses'] {
  return [...status.initContainerStatuses, ...status.containerStatuses].filter(({ ready }) => !ready);
}
