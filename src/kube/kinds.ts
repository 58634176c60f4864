import { apiPath, KIND_NAMES } from './objects.ts';
import type { Resource } from './schema.ts';
import { scopeOf } from './scope.ts';

export const KINDS: Record<Resource, { kind: string; groupVersion: string }> = {
  mutatingwebhookconfigurations: { kind: KIND_NAMES.mutating, groupVersion: 'admissionregistration.k8s.io/v1' },
  validatingwebhookconfigurations: { kind: KIND_NAMES.validating, groupVersion: 'admissionregistration.k8s.io/v1' },
  validatingadmissionpolicies: { kind: 'ValidatingAdmissionPolicy', groupVersion: 'admissionregistration.k8s.io/v1' },
  customresourcedefinitions: { kind: 'CustomResourceDefinition', groupVersion: 'apiextensions.k8s.io/v1' },
  clusterroles: { kind: 'ClusterRole', groupVersion: 'rbac.authorization.k8s.io/v1' },
  clusterrolebindings: { kind: 'ClusterRoleBinding', groupVersion: 'rbac.authorization.k8s.io/v1' },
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
  configmaps: { kind: 'ConfigMap', groupVersion: 'v1' },
  secrets: { kind: 'Secret', groupVersion: 'v1' },
  leases: { kind: 'Lease', groupVersion: 'coordination.k8s.io/v1' },
  apiservices: { kind: 'APIService', groupVersion: 'apiregistration.k8s.io/v1' },
  kustomizations: { kind: 'Kustomization', groupVersion: 'kustomize.toolkit.fluxcd.io/v1' },
  helmreleases: { kind: 'HelmRelease', groupVersion: 'helm.toolkit.fluxcd.io/v2' },
};

export function resourcePath(resource: Resource, namespace?: string, name?: string): string {
  return apiPath(KINDS[resource].groupVersion, resource, namespace, name);
}

export function groupOf(groupVersion: string): string {
  return groupVersion.includes('/') ? (groupVersion.split('/')[0] as string) : '';
}

export function isNamespaced(resource: Resource): boolean {
  return scopeOf(groupOf(KINDS[resource].groupVersion), resource) !== 'Cluster';
}
