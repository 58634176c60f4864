import { names } from '../engine/configurations.ts';
import type { Policies } from '../engine/policies.ts';
import type { Json } from './api.ts';
import { accountWithRole, images, namespace, serverResources } from './objects.ts';
import type { KeyPair } from './pki.ts';

export const engineHost = `${names.service}.${names.namespace}.svc`;

const labels = {
  'app.kubernetes.io/component': 'admission-controller',
  'app.kubernetes.io/instance': 'kyverno',
  'app.kubernetes.io/part-of': 'kyverno',
};

function named(name: string): Json {
  return { namespace: names.namespace, name, labels };
}

export function engineAccount(): Json[] {
  const role = {
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'ClusterRole',
    metadata: { name: 'kyverno:admission-controller' },
    rules: [
      { apiGroups: ['admissionregistration.k8s.io', 'coordination.k8s.io'], resources: ['*'], verbs: ['*'] },
      { apiGroups: ['', 'apps'], resources: ['configmaps', 'secrets', 'deployments'], verbs: ['get', 'list', 'watch'] },
    ],
  };
  return [namespace(names.namespace), role, ...accountWithRole(names.namespace, names.deployment, role.metadata.name)];
}

export function engineSecret(suffix: 'ca' | 'pair', { cert, key }: KeyPair): Json {
  const metadata = named(`${engineHost}.kyverno-tls-${suffix}`);
  const data = { 'tls.crt': btoa(cert), 'tls.key': btoa(key) };
  return { apiVersion: 'v1', kind: 'Secret', type: 'kubernetes.io/tls', metadata, data };
}

export function engineSettings(excludeNamespaces: string[]): Json {
  const matchExpressions = [{ key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: excludeNamespaces }];
  const data = { webhooks: JSON.stringify({ namespaceSelector: { matchExpressions } }) };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: named(names.settings), data };
}

export function enginePolicies(policies: Policies): Json {
  const data = Object.fromEntries(Object.entries(policies).map(([name, policy]) => [name, JSON.stringify(policy)]));
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: named(names.policies), data };
}

export function engineService(): Json {
  const spec = { selector: labels, ports: [{ name: 'https', port: 443, targetPort: 'https' }] };
  return { apiVersion: 'v1', kind: 'Service', metadata: named(names.service), spec };
}

export function engineDeployment(replicas: number, args: string[], podSpec: Json = {}): Json {
  const container = {
    name: 'kyverno',
    image: images.engine,
    args,
    ports: [{ name: 'https', containerPort: 9443 }],
    resources: serverResources,
    readinessProbe: {
      httpGet: { scheme: 'HTTPS', path: '/health/readiness', port: 9443 },
      periodSeconds: 1,
      timeoutSeconds: 5,
    },
  };
  const podAffinityTerm = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: labels } };
  const affinity = {
    podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm }] },
  };
  const spec = { serviceAccountName: names.deployment, affinity, containers: [container], ...podSpec };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { ...named(names.deployment), labels: { ...labels, 'app.kubernetes.io/version': '3.9.0' } },
    spec: { replicas, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  };
}
