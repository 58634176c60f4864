import { partlyKnown, type Variables } from '../../kube/conditions.ts';
import type { Write } from '../../kube/webhook-match.ts';
import { parseResource } from '../../verdict/rule.ts';
import type { Attributes } from '../../wire/review.ts';

export interface Requester {
  user: string;
  groups: string[];
}

/** A request that a cluster will make as it starts or is drained, as far as it can be known in advance. */
export interface BootWrite extends Attributes, Write {
  /** `resource[.group][/subresource]` */
  target: string;
  labels: Record<string, string>;
  /** Names the object, if it may have more labels than these. */
  unseen?: string;
  variables: Variables;
}

export interface Details {
  namespace?: string;
  /** Left out where it is generated. */
  name?: string;
  labels?: Record<string, string>;
  unseen?: string;
  annotations?: Record<string, string>;
  spec?: Record<string, unknown>;
}

export function user(name: string, ...groups: string[]): Requester {
  return { user: name, groups: [...groups, 'system:authenticated'] };
}

export function account(namespace: string, name: string): Requester {
  const groups = ['system:serviceaccounts', `system:serviceaccounts:${namespace}`];
  return user(`system:serviceaccount:${namespace}:${name}`, ...groups);
}

export function controller(name: string): Requester {
  return account('kube-system', `${name}-controller`);
}

const KINDS: Record<string, string> = {
  pods: 'Pod',
  'pods/status': 'Pod',
  'pods/binding': 'Binding',
  'pods/eviction': 'Eviction',
  'jobs.batch/status': 'Job',
  namespaces: 'Namespace',
  secrets: 'Secret',
  nodes: 'Node',
  'nodes/status': 'Node',
  'serviceaccounts/token': 'TokenRequest',
  'leases.coordination.k8s.io': 'Lease',
  'endpointslices.discovery.k8s.io': 'EndpointSlice',
};

/** The kinds that are not in the group of their resource. */
const KIND_GROUPS: Record<string, string> = { TokenRequest: 'authentication.k8s.io', Eviction: 'policy' };

function unlessEmpty(map: Record<string, string>): Record<string, string> | undefined {
  return Object.keys(map).length > 0 ? map : undefined;
}

/** What matchConditions can read. The API server leaves empty fields out. */
function variablesOf(write: Omit<BootWrite, 'variables'>, { annotations, spec }: Details): Variables {
  const { group, version, resource, operation, name, groups } = write;
  const [namespace, subResource] = [write.namespace || undefined, write.subresource || undefined];
  const kind = KINDS[write.target];
  const kinds = kind && { group: KIND_GROUPS[kind] ?? group, version, kind };
  const metadata = partlyKnown('object.metadata', {
    namespace,
    ...(name && { name }),
    ...(!write.unseen && { labels: unlessEmpty(write.labels) }),
    ...(annotations && { annotations: unlessEmpty(annotations) }),
  });
  const object = partlyKnown('object', {
    metadata,
    ...(kind && { kind }),
    ...(spec && { spec: partlyKnown('object.spec', spec) }),
  });
  const request = partlyKnown('request', {
    operation,
    namespace: selectedNamespace(write) || undefined,
    subResource,
    requestSubResource: subResource,
    resource: { group, version, resource },
    requestResource: { group, version, resource },
    userInfo: partlyKnown('request.userInfo', { username: write.user, groups }),
    dryRun: false,
    ...(name && { name }),
    ...(kinds && { kind: kinds, requestKind: kinds }),
  });
  if (operation === 'DELETE') return { request, object: null, oldObject: object };
  return { request, object, oldObject: operation === 'CREATE' ? null : partlyKnown('oldObject', {}) };
}

export function bootWrite(
  operation: 'CREATE' | 'UPDATE' | 'DELETE',
  target: string,
  requester: Requester,
  details: Details & { version?: string } = {},
): BootWrite {
  const { namespace = '', name = '', labels = {}, version = 'v1', unseen } = details;
  const where = { namespace, name, namespaced: namespace !== '' };
  const write = { ...parseResource(target), ...requester, ...where, operation, target, version, labels, unseen };
  return { ...write, variables: variablesOf(write, details) };
}

/** The namespace whose labels a namespaceSelector reads: for a Namespace, its own. Empty if it is not consulted. */
export function selectedNamespace({ group, resource, namespace, name }: Attributes): string {
  return group === '' && resource === 'namespaces' ? name : namespace;
}

export function describeWrite(write: BootWrite): string {
  const { operation, target, namespace } = write;
  return [operation, target, namespace && 'in', selectedNamespace(write)].filter(Boolean).join(' ');
}
