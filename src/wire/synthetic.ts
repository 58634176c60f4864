export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata?: { name?: string; namespace?: string };
}

export interface ObjectKind {
  apiVersion: string;
  kind: string;
  resource: string;
}

export interface ReviewFields {
  uid: string;
  user: string;
  groups?: readonly string[];
  operation?: string;
  /** The plural name, where it does not follow from the kind. */
  resource?: string;
}

/** Kubernetes derives resource names from kinds in this way, and nearly every custom resource follows it. */
export function resourceOfKind(kind: string): string {
  const singular = kind.toLowerCase();
  // Endpoints and SecurityContextConstraints are plural already. Ingress, Status, Redis, Alias and DNS are not.
  if (/[^aiosuA-Z]s$/.test(kind)) return singular;
  if (/[^aeiou]y$/.test(singular)) return `${singular.slice(0, -1)}ies`;
  return /(s|x|ch|sh)$/.test(singular) ? `${singular}es` : `${singular}s`;
}

/** Those whose capitals cannot be told from their resource's name. */
const COMPOUND_KINDS = `ConfigMap ServiceAccount PersistentVolume PersistentVolumeClaim ReplicaSet DaemonSet StatefulSet
  CronJob NetworkPolicy RoleBinding ClusterRole ClusterRoleBinding EndpointSlice Endpoints Ingress`.split(/\s+/);

/** A guess: only discovery knows, and the proxy must work without it. */
export function kindOfResource(resource: string): string {
  const singular = resource
    .replace(/ies$/, 'y')
    .replace(/(ss|x|ch|sh)es$/, '$1')
    .replace(/(?<!s)s$/, '');
  return (
    COMPOUND_KINDS.find((kind) => resourceOfKind(kind) === resource) ??
    singular.replace(/^./, (first) => first.toUpperCase())
  );
}

/** The dry-run review that the API server would send for a write of this object. */
export function reviewOfManifest(object: Manifest, requester: ReviewFields): string {
  const [version = '', group = ''] = object.apiVersion.split('/').reverse();
  const kind = { group, version, kind: object.kind };
  const resource = { group, version, resource: requester.resource ?? resourceOfKind(object.kind) };
  const request = {
    uid: requester.uid,
    kind,
    resource,
    requestKind: kind,
    requestResource: resource,
    name: object.metadata?.name,
    namespace: object.metadata?.namespace,
    operation: requester.operation ?? 'CREATE',
    userInfo: { username: requester.user, groups: requester.groups ?? ['system:authenticated'] },
    object,
    oldObject: null,
    dryRun: true,
    options: { kind: 'CreateOptions', apiVersion: 'meta.k8s.io/v1', dryRun: ['All'] },
  };
  return JSON.stringify({ kind: 'AdmissionReview', apiVersion: 'admission.k8s.io/v1', request });
}
