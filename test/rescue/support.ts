import { entriesFor, planRescue } from '../../src/advice/rescue/plan.ts';
import { RESOURCES } from '../../src/model/snapshot.ts';
import { Configurations } from '../../src/objects/webhooks.ts';
import { withRescue } from '../../src/plan/rescue.ts';
import { deployment, namespace, pod } from '../cluster/support/objects.ts';
import { dumped, network, server } from '../doctor/support.ts';
import { meeting } from '../plan/support.ts';
import { attributes } from '../support/reviews.ts';
import { snapshotOf } from '../support/snapshot.ts';

export const SINCE = Date.parse('2026-03-02T07:00:00Z');

const ready = (isReady) => [{ type: 'Ready', status: isReady ? 'True' : 'False' }];

export const node = (name = 'a', spec = {}) =>
  dumped({ apiVersion: 'v1', kind: 'Node', metadata: { name }, spec }, { conditions: ready(true) });

export const RUNNING = { phase: 'Running', conditions: ready(true) };

export const waiting = (reason) => ({
  phase: 'Pending',
  conditions: ready(false),
  containerStatuses: [{ name: 'main', ready: false, state: { waiting: { reason } } }],
});

/** A workload as a cluster shows it, with one pod in this state, or with none. */
export function withPod(workload, status, nodeName = 'a') {
  const { kind, metadata, spec } = workload;
  const [created, available] = [Number(status !== undefined), Number(status === RUNNING)];
  const counts =
    kind === 'DaemonSet'
      ? { desiredNumberScheduled: 1, currentNumberScheduled: created, numberReady: available }
      : { replicas: created, readyReplicas: available };
  if (!status) return [dumped(workload, counts)];
  const labels = { ...spec.template.metadata.labels, 'pod-template-hash': 'x' };
  const own = pod(metadata.namespace, `${metadata.name}-x-1`, { labels, spec: { nodeName } });
  const owner =
    kind === 'Deployment' ? { kind: 'ReplicaSet', name: `${metadata.name}-x` } : { kind, name: metadata.name };
  own.metadata.ownerReferences = [owner];
  return [dumped(workload, counts), dumped(own, status)];
}

export function endpointsOf({ metadata: { namespace, name } }) {
  return {
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: { namespace, name, labels: { 'kubernetes.io/service-name': name } },
    endpoints: [{ addresses: ['127.0.0.1'], conditions: { ready: true } }],
  };
}

/** Gives each workload one pod in this state, and each Service an endpoint if that pod is ready. */
export function inState(objects, status, nodeName = 'a') {
  return objects.flat(2).flatMap((object) => {
    if (object.spec?.template) return withPod(object, status, nodeName);
    return object.kind === 'Service' && status === RUNNING ? [object, endpointsOf(object)] : [object];
  });
}

export const healthy = (...objects) => inState(objects, RUNNING);
export const podless = (...objects) => inState(objects, undefined);

/** A server whose pod waits for the pod network. */
export const starting = (name) => inState(server(name), waiting('ContainerCreating'));

export const tenant = (status = undefined) => [namespace('shop'), ...withPod(deployment('shop', 'web'), status)];

/** A node that has just joined, and has no pod of the CNI or of kube-proxy. */
export const morning = () => [node(), ...podless(network()), ...tenant()];

/** A node on which pods can start. */
export const day = () => [node(), ...healthy(network()), ...tenant()];

/** What sets a cluster's snapshot apart from that of files. */
export const live = (more = {}) => ({ server: 'https://127.0.0.1:1', complete: new Set(RESOURCES), ...more });

export const clusterOf = (objects, more) => snapshotOf(objects, live(more));

/** The plan, and the cluster once its webhooks are split. By default, each of their servers is still down. */
export function split(snapshot, isDown = () => true) {
  const plan = planRescue(snapshot);
  const entries = entriesFor(plan, snapshot.configurations, isDown, SINCE);
  const stored = snapshot.configurations.all.map((each) => ({ ...each, object: withRescue(each, entries) }));
  return { plan, entries: [...entries.values()].flat(), configurations: new Configurations(stored) };
}

/** The webhooks that the API server would call for a request whose object has no labels. */
export function called(webhooks, request) {
  const needsLabel = ({ objectSelector }) =>
    objectSelector?.matchExpressions?.some((each) => each.operator === 'Exists');
  return meeting(webhooks, request).filter((each) => !needsLabel(each));
}

/** Whether a request gets through while no webhook answers. */
export function getsThrough({ stored }, request) {
  const webhooks = stored.flatMap(({ object }) => object.webhooks ?? []);
  return called(webhooks, attributes(request)).every(({ failurePolicy }) => failurePolicy === 'Ignore');
}

export const podIn = (namespace, controller = 'daemon-set') => ({
  namespace,
  user: `system:serviceaccount:kube-system:${controller}-controller`,
});
