import { z } from 'zod';

// These schemas check what comes from files, and drop every field that no check reads, which keeps a big cluster small.

/** Charts leave keys empty, and the API server writes null for some. Both mean absent. */
function optional<Schema extends z.ZodType>(schema: Schema) {
  return schema.nullish().transform((value) => value ?? undefined);
}

function list<Schema extends z.ZodType>(schema: Schema) {
  return z
    .array(schema)
    .nullish()
    .transform((value) => value ?? []);
}

/** An absent section reads as an empty one. */
function section<Shape extends z.ZodRawShape>(shape: Shape) {
  return z.preprocess((value) => value ?? {}, z.object(shape));
}

const text = optional(z.string());
const whole = optional(z.number());
const flag = optional(z.boolean());
const labels = z.preprocess(
  (value) => value ?? {},
  z.record(
    z.string(),
    text.transform((value) => value ?? ''),
  ),
);
const conditions = list(
  z.object({ type: z.string(), status: z.string(), reason: text, message: text, lastTransitionTime: text }),
);
const metadata = z.object({
  name: z.string(),
  namespace: text.transform((value) => value ?? ''),
  uid: text,
  generation: whole,
  creationTimestamp: text,
  deletionTimestamp: text,
  labels,
  ownerReferences: list(z.object({ kind: z.string(), name: z.string() })),
});
const containers = list(z.object({ name: text, image: text }));

const template = section({
  metadata: section({ labels, annotations: labels }),
  spec: section({
    hostNetwork: flag,
    serviceAccountName: text,
    priorityClassName: text,
    containers,
    tolerations: list(z.object({ key: text, operator: text, effect: text })),
    volumes: list(z.object({ hostPath: optional(z.object({ path: text })) })),
  }),
});
const workloadStatus = section({
  conditions,
  replicas: whole,
  readyReplicas: whole,
  updatedReplicas: whole,
  desiredNumberScheduled: whole,
  currentNumberScheduled: whole,
  numberReady: whole,
  active: whole,
});
const workload = z.object({
  kind: z.string(),
  metadata,
  spec: section({ replicas: whole, suspend: flag, template }),
  status: workloadStatus,
});

const containerState = section({
  waiting: optional(z.object({ reason: text, message: text })),
  terminated: optional(z.object({ reason: text, message: text })),
});
const containerStatuses = list(
  z.object({ name: z.string(), ready: flag, restartCount: whole, state: containerState, lastState: containerState }),
);

export const SCHEMAS = {
  namespaces: z.object({ metadata }),
  nodes: z.object({ metadata, status: section({ conditions, nodeInfo: section({ kubeletVersion: text }) }) }),
  services: z.object({
    metadata,
    spec: section({ type: text, clusterIP: text, selector: labels, ports: list(z.object({ port: whole })) }),
  }),
  endpointslices: z.object({
    metadata,
    endpoints: list(z.object({ addresses: list(z.string()), conditions: section({ ready: flag }) })),
  }),
  deployments: workload,
  daemonsets: workload,
  statefulsets: workload,
  replicasets: workload,
  jobs: workload,
  pods: z.object({
    metadata,
    spec: section({ nodeName: text, hostNetwork: flag, containers }),
    status: section({
      phase: text,
      conditions: conditions.transform((all) => all.filter(({ type }) => type === 'Ready' || type === 'PodScheduled')),
      containerStatuses,
      initContainerStatuses: containerStatuses,
    }),
  }),
  events: z.object({
    metadata,
    involvedObject: section({ kind: text, namespace: text, name: text, uid: text }),
    reason: text,
    message: text,
    lastTimestamp: text,
    eventTime: text,
  }),
  apiservices: z.object({
    metadata,
    spec: section({ service: optional(z.object({ namespace: text, name: text })) }),
    status: section({ conditions }),
  }),
  kustomizations: z.object({
    metadata,
    spec: section({ suspend: flag, interval: text, timeout: text }),
    status: section({
      conditions,
      observedGeneration: whole,
      inventory: section({ entries: list(z.object({ id: z.string() })) }),
    }),
  }),
};

export type Resource = keyof typeof SCHEMAS;
export type Slim<Name extends Resource> = z.output<(typeof SCHEMAS)[Name]>;
export type Workload = Slim<'deployments'>;
export type Pod = Slim<'pods'>;
export type Condition = z.output<typeof conditions>[number];

export const KINDS: Record<Resource, { kind: string; groupVersion: string }> = {
  namespaces: { kind: 'Namespace', groupVersion: 'v1' },
  nodes: { kind: 'Node', groupVersion: 'v1' },
  services: { kind: 'Service', groupVersion: 'v1' },
  endpointslices: { kind: 'EndpointSlice', groupVersion: 'discovery.k8s.io/v1' },
  deployments: { kind: 'Deployment', groupVersion: 'apps/v1' },
  daemonsets: { kind: 'DaemonSet', groupVersion: 'apps/v1' },
  statefulsets: { kind: 'StatefulSet', groupVersion: 'apps/v1' },
  replicasets: { kind: 'ReplicaSet', groupVersion: 'apps/v1' },
  jobs: { kind: 'Job', groupVersion: 'batch/v1' },
  pods: { kind: 'Pod', groupVersion: 'v1' },
  events: { kind: 'Event', groupVersion: 'v1' },
  apiservices: { kind: 'APIService', groupVersion: 'apiregistration.k8s.io/v1' },
  kustomizations: { kind: 'Kustomization', groupVersion: 'kustomize.toolkit.fluxcd.io/v1' },
};

export const RESOURCES = Object.keys(KINDS) as Resource[];

export function groupOf(groupVersion: string): string {
  return groupVersion.includes('/') ? (groupVersion.split('/')[0] as string) : '';
}
