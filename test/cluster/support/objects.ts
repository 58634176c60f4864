import type { Json } from './api.ts';
import { hostAddress } from './network.ts';

type Labels = Record<string, string>;

/** Every node has these. The product's image is built from the repository's Dockerfile. */
export const images = {
  pause: 'localhost/pause:test',
  node: 'localhost/node:test',
  runtime: 'localhost/runtime:test',
  kubeProxy: 'localhost/kube-proxy:test',
  engine: 'localhost/engine:test',
  blackstart: 'localhost/blackstart:test',
};

/** For what serves traffic. With no request, a pod gets next to no processor while another starts, and fails its probes. */
export const serverResources = { requests: { cpu: '100m' } };

export const imageOfRelease = (commit: string): string => `localhost/blackstart:${commit}`;

export function namespace(name: string, labels: Labels = {}): Json {
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } };
}

export function serviceAccount(namespace: string, name: string): Json {
  return { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace, name } };
}

/** A service account with an existing ClusterRole. */
export function accountWithRole(namespace: string, name: string, clusterRole: string): Json[] {
  const binding = {
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'ClusterRoleBinding',
    metadata: { name: `${namespace}:${name}` },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: clusterRole },
    subjects: [{ kind: 'ServiceAccount', namespace, name }],
  };
  return [serviceAccount(namespace, name), binding];
}

function idleSpec(overrides: Json): Json {
  return { terminationGracePeriodSeconds: 0, containers: [{ name: 'main', image: images.pause }], ...overrides };
}

/** By default its one container idles. `spec` replaces fields of the pod's spec. */
export function pod(namespace: string, name: string, { labels = {}, spec = {} }: Json = {}): Json {
  return { apiVersion: 'v1', kind: 'Pod', metadata: { namespace, name, labels }, spec: idleSpec(spec) };
}

function workload(kind: string, namespace: string, name: string, { labels, spec, ...rest }: Json): Json {
  const template = { metadata: { labels: { app: name, ...labels } }, spec: idleSpec(spec) };
  return {
    apiVersion: 'apps/v1',
    kind,
    metadata: { namespace, name },
    spec: { selector: { matchLabels: { app: name } }, template, ...rest },
  };
}

/** Its pods are labelled `app=<name>`. `labels` and `spec` are the pods'; other options go in the Deployment's spec. */
export function deployment(namespace: string, name: string, options: Json = {}): Json {
  return workload('Deployment', namespace, name, options);
}

export function daemonSet(namespace: string, name: string, options: Json = {}): Json {
  return workload('DaemonSet', namespace, name, options);
}

export function statefulSet(namespace: string, name: string, options: Json = {}): Json {
  return workload('StatefulSet', namespace, name, options);
}

export function replicaSet(namespace: string, name: string, options: Json = {}): Json {
  return workload('ReplicaSet', namespace, name, options);
}

/** It never finishes. */
export function job(namespace: string, name: string, options: Json = {}): Json {
  const { metadata, spec } = workload('Job', namespace, name, { ...options, spec: { restartPolicy: 'Never' } });
  return { apiVersion: 'batch/v1', kind: 'Job', metadata, spec: { ...spec, manualSelector: true } };
}

export interface LocalService {
  namespace: string;
  name: string;
  /** Where the processes listen on `hostAddress`. Each becomes an endpoint, in a slice `<name>-<index>`. */
  targetPorts: number[];
  port?: number;
  portName?: string;
  ready?: boolean;
}

/** Puts processes of the test behind a Service. Apply it again to change their ports or readiness. */
export function localService(service: LocalService): Json[] {
  const { namespace, name, targetPorts, port = 443, portName = 'https', ready = true } = service;
  const slices = targetPorts.map((targetPort, index) => ({
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: { namespace, name: `${name}-${index}`, labels: { 'kubernetes.io/service-name': name } },
    addressType: 'IPv4',
    ports: [{ name: portName, port: targetPort }],
    endpoints: [{ addresses: [hostAddress], conditions: { ready } }],
  }));
  const spec = { ports: [{ name: portName, port }] };
  return [{ apiVersion: 'v1', kind: 'Service', metadata: { namespace, name }, spec }, ...slices];
}
