import type { Labels } from '../objects/webhooks.ts';
import { type Attributes, resourceName } from '../wire/review.ts';
import { partlyKnown, type Variables } from './conditions.ts';

/** A write on its way through admission, as far as it is known. */
export interface AdmissionRequest extends Attributes {
  /** Absent if it is not known, and then a rule for any version matches. */
  version?: string;
  /** Of the object, and of the old one. A CONNECT has no object. */
  labels: Labels[];
  /** The object may have more labels than these. */
  moreLabels: boolean;
  /** What matchConditions read. */
  variables(): Variables;
}

/** What is known of a request's object. What is left out is unknown, except that it has no other labels. */
export interface KnownObject {
  version?: string;
  labels?: Labels;
  /** For an update that changes them. */
  oldLabels?: Labels;
  moreLabels?: boolean;
  annotations?: Labels;
  spec?: Record<string, unknown>;
}

const OBJECT_KINDS: Record<string, string> = {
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

const unlessEmpty = (map: Labels): Labels | undefined => (Object.keys(map).length > 0 ? map : undefined);

/** The namespace whose labels a namespaceSelector reads: for a Namespace, its own. Empty if it is not consulted. */
export function selectedNamespace({ group, resource, namespace, name }: Attributes): string {
  return group === '' && resource === 'namespaces' ? name : namespace;
}

/** The API server leaves empty fields out. */
function variablesOf(request: Attributes, known: KnownObject, isNamed: boolean): Variables {
  const { group, resource, operation, user, groups } = request;
  const { version = 'v1', labels = {}, annotations, spec } = known;
  const subResource = request.subresource || undefined;
  const name = isNamed && { name: request.name || undefined };
  const kind = OBJECT_KINDS[resourceName(request)];
  const kinds = kind && { group: KIND_GROUPS[kind] ?? group, version, kind };
  const metadata = partlyKnown('object.metadata', {
    namespace: request.namespace || undefined,
    ...name,
    ...(!known.moreLabels && { labels: unlessEmpty(labels) }),
    ...(annotations && { annotations: unlessEmpty(annotations) }),
  });
  const object = partlyKnown('object', {
    metadata,
    ...(kind && { kind }),
    ...(spec && { spec: partlyKnown('object.spec', spec) }),
  });
  const fields = partlyKnown('request', {
    operation,
    namespace: selectedNamespace(request) || undefined,
    subResource,
    requestSubResource: subResource,
    resource: { group, version, resource },
    requestResource: { group, version, resource },
    userInfo: partlyKnown('request.userInfo', { username: user, groups }),
    dryRun: false,
    ...name,
    ...(kinds && { kind: kinds, requestKind: kinds }),
  });
  if (operation === 'DELETE') return { request: fields, object: null, oldObject: object };
  return { request: fields, object, oldObject: operation === 'UPDATE' ? partlyKnown('oldObject', {}) : null };
}

/** Leave `name` out where it is not known. */
export function requestOf(
  given: Omit<Attributes, 'name'> & { name?: string },
  known: KnownObject = {},
): AdmissionRequest {
  const attributes = { ...given, name: given.name ?? '' };
  const { version, labels = {}, oldLabels, moreLabels = false } = known;
  let variables: Variables | undefined;
  return {
    ...attributes,
    version,
    labels: given.operation === 'CONNECT' ? [] : [labels, ...(oldLabels ? [oldLabels] : [])],
    moreLabels,
    variables: () => (variables ??= variablesOf(attributes, known, given.name !== undefined)),
  };
}
