import { z } from 'zod';
import { configJsonSchema } from './config-schema.ts';

const names = z.record(z.string(), z.string());
const anyObject = z.looseObject({});
const objects = z.array(anyObject);
const pods = {
  replicas: z.int().min(0),
  priorityClassName: z.string(),
  resources: anyObject,
  tolerations: objects,
  nodeSelector: names,
  affinity: anyObject,
  podLabels: names,
  podAnnotations: names,
};
const optIn = { enabled: z.boolean(), labels: names };

const values = z.strictObject({
  image: z.strictObject({
    repository: z.string().min(1),
    tag: z.string(),
    digest: z.string(),
    pullPolicy: z.enum(['Always', 'IfNotPresent', 'Never']),
  }),
  imagePullSecrets: z.array(z.strictObject({ name: z.string() })),
  config: anyObject,
  checkConfig: z.boolean(),
  proxy: z.strictObject({
    ...pods,
    hostNetwork: z.boolean(),
    dnsPolicy: z.enum(['Default', 'ClusterFirst', 'ClusterFirstWithHostNet']),
    disruptionBudget: z.strictObject({
      maxUnavailable: z
        .int()
        .min(0)
        .or(z.string().regex(/^\d+%$/)),
    }),
    extraVolumes: objects,
    extraVolumeMounts: objects,
  }),
  controller: z.strictObject(pods),
  monitoring: z.strictObject({
    serviceMonitor: z.strictObject({ ...optIn, interval: z.string() }),
    prometheusRule: z.strictObject(optIn),
    dashboard: z.strictObject({ ...optIn, namespace: z.string() }),
  }),
  // Helm passes these to a chart that is a dependency of another.
  global: anyObject.optional(),
  enabled: z.boolean().optional(),
});

type Node = { properties: Record<string, unknown> };

/** The config file's schema, less what the chart sets itself. */
function chartConfig(): Node {
  const { $schema: _dialect, properties, ...config } = configJsonSchema();
  const { namespace: _namespace, tls, ...keys } = properties as Node['properties'];
  const { clientCaFile } = (tls as Node).properties;
  return { ...config, properties: { ...keys, tls: { ...(tls as Node), properties: { clientCaFile }, required: [] } } };
}

export function valuesSchema(): object {
  const schema = z.toJSONSchema(values, { target: 'draft-7' });
  return { ...schema, properties: { ...schema.properties, config: chartConfig() } };
}
