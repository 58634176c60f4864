import { randomUUID } from 'node:crypto';
import { parseResource } from '../../src/verdict/rule.ts';

export const REPLICASET_CONTROLLER = 'system:serviceaccount:kube-system:replicaset-controller';

/** A review with its members in the API server's order, and the empty ones left out as it leaves them out. */
export function review({
  apiVersion = 'admission.k8s.io/v1',
  uid = randomUUID(),
  resource: spelled = 'pods',
  name = 'web',
  namespace = 'shop',
  operation = 'CREATE',
  user = REPLICASET_CONTROLLER,
  groups = ['system:serviceaccounts', 'system:authenticated'],
  object = { kind: 'Pod', apiVersion: 'v1', metadata: { name, namespace }, spec: { containers: [{ image: 'web:1' }] } },
  oldObject = null,
  dryRun = false,
} = {}) {
  const { group, resource: plural, subresource } = parseResource(spelled);
  const kind = { group, version: 'v1', kind: object?.kind ?? 'Pod' };
  const resource = { group, version: 'v1', resource: plural };
  const request = {
    uid,
    kind,
    resource,
    subResource: subresource || undefined,
    requestKind: kind,
    requestResource: resource,
    name: name || undefined,
    namespace: namespace || undefined,
    operation,
    userInfo: { username: user, groups },
    object,
    oldObject,
    dryRun,
    options: { kind: 'CreateOptions', apiVersion: 'meta.k8s.io/v1' },
  };
  return { kind: 'AdmissionReview', apiVersion, request };
}

export const bytesOf = (value) => Buffer.from(`${JSON.stringify(value)}\n`);

export const systemPod = (more) => review({ namespace: 'kube-system', ...more });
export const systemLease = (more) =>
  review({ namespace: 'kube-system', resource: 'leases.coordination.k8s.io', operation: 'UPDATE', ...more });

/** A review of exactly `size` bytes. */
export function reviewOfSize(size, more) {
  const padded = review({ ...more, object: { data: '' } });
  padded.request.object.data = 'x'.repeat(size - bytesOf(padded).length);
  return padded;
}

export function replyTo({ apiVersion, request }, response = {}) {
  return { kind: 'AdmissionReview', apiVersion, response: { uid: request.uid, allowed: true, ...response } };
}

/** What rules see of a request. */
export function attributes({ resource = 'pods', ...rest } = {}) {
  return {
    operation: 'CREATE',
    namespace: '',
    name: 'web',
    user: 'alice',
    groups: [],
    ...parseResource(resource),
    ...rest,
  };
}
