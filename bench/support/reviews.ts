import { randomUUID } from 'node:crypto';
import { isRecord } from '../../src/wire/json.ts';

export const SIZES = { '1 KB': 1200, '7 KB': 7000, '18 KB': 18_000, '1 MB': 1_000_000 } as const;
export type Size = keyof typeof SIZES;
export const HEADLINE_SIZE: Size = '7 KB';

export interface Subject {
  uid?: string;
  namespace?: string;
  lease?: boolean;
}

function container(index: number): object {
  const probe = (path: string): object => ({ httpGet: { path, port: 8080, scheme: 'HTTP' }, periodSeconds: 10 });
  return {
    name: `worker-${index}`,
    image: `registry.example/orders/worker:2.${index}.0`,
    args: ['--queue=orders', '--format={"level":"info"}'],
    ports: [{ containerPort: 8080 + index, protocol: 'TCP' }],
    env: ['REGION', 'QUEUE_URL', 'BATCH_SIZE', 'TRACE_RATIO'].map((name) => ({ name, value: name.toLowerCase() })),
    resources: { limits: { memory: '256Mi' }, requests: { cpu: '100m', memory: '128Mi' } },
    livenessProbe: probe('/livez'),
    readinessProbe: probe('/readyz'),
    securityContext: { allowPrivilegeEscalation: false, runAsNonRoot: true, capabilities: { drop: ['ALL'] } },
  };
}

export function pod(namespace: string, containers: number): { metadata: object; spec: object; [key: string]: unknown } {
  return {
    kind: 'Pod',
    apiVersion: 'v1',
    metadata: { name: 'orders', namespace, labels: { 'app.kubernetes.io/name': 'orders' } },
    spec: { containers: Array.from({ length: containers }, (_, index) => container(index)) },
  };
}

/** Managed fields are nearly half of a real review, and its densest JSON. */
function fieldsOf(value: unknown): object {
  if (isRecord(value)) return Object.fromEntries(Object.entries(value).map(([key, v]) => [`f:${key}`, fieldsOf(v)]));
  const named = Array.isArray(value) ? value.filter((item) => item.name) : [];
  return Object.fromEntries(named.map((item) => [`k:{"name":"${item.name}"}`, { '.': {}, ...fieldsOf(item) }]));
}

/** Framed as the API server frames it, around an object that is given as text. */
export function reviewAround(object: string, { uid = randomUUID(), namespace = 'shop', lease }: Subject = {}): Buffer {
  const group = lease ? 'coordination.k8s.io' : '';
  const kind = { group, version: 'v1', kind: lease ? 'Lease' : 'Pod' };
  const resource = { group, version: 'v1', resource: lease ? 'leases' : 'pods' };
  const request = {
    uid,
    kind,
    resource,
    requestKind: kind,
    requestResource: resource,
    name: 'orders',
    namespace,
    operation: lease ? 'UPDATE' : 'CREATE',
    userInfo: {
      username: 'system:serviceaccount:kube-system:replicaset-controller',
      groups: ['system:serviceaccounts', 'system:serviceaccounts:kube-system', 'system:authenticated'],
    },
    object: 0,
    oldObject: null,
    dryRun: false,
    options: { kind: 'CreateOptions', apiVersion: 'meta.k8s.io/v1' },
  };
  const text = JSON.stringify({ kind: 'AdmissionReview', apiVersion: 'admission.k8s.io/v1', request });
  return Buffer.from(`${text.replace('"object":0', () => `"object":${object}`)}\n`);
}

function managedPod(containers: number, padding: number): string {
  const { metadata, ...rest } = pod('shop', containers);
  const managedFields = [{ manager: 'kube-controller-manager', operation: 'Update', fieldsV1: fieldsOf(rest) }];
  return JSON.stringify({
    ...rest,
    metadata: { ...metadata, annotations: { note: 'x'.repeat(padding) }, managedFields },
  });
}

/** A pod with as many containers as fit, padded so that its review has this many bytes. */
export function podOfSize(bytes: number): string {
  const sizeWith = (containers: number): number => reviewAround(managedPod(containers, 0)).length;
  // Names and ports grow longer with the count.
  const each = sizeWith(2) - sizeWith(1) + 20;
  const containers = Math.max(Math.floor((bytes - sizeWith(0)) / each), 0);
  return managedPod(containers, Math.max(bytes - sizeWith(containers), 0));
}

export function reviewOfSize(size: Size, subject?: Subject): Buffer {
  return reviewAround(podOfSize(SIZES[size]), subject);
}

export function uidOf(review: Buffer): string {
  return /"uid":"([^"]*)"/.exec(review.toString('latin1', 0, 200))?.[1] ?? '';
}

/** The stand-in engine's reply, in parts. An echo is the review with a response added, as Kyverno's is. */
export function replyTo(review: Buffer[], echo: boolean, verdict: object = { allowed: true }): Buffer[] {
  const response = `,"response":${JSON.stringify({ uid: uidOf(review[0] as Buffer), ...verdict })}}`;
  if (!echo) return [Buffer.from(`{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1"${response}`)];
  const end = Buffer.concat(review.slice(-2));
  return [...review.slice(0, -2), end.subarray(0, end.lastIndexOf('}')), Buffer.from(response)];
}
