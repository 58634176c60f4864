import type { Json } from './api.ts';
import type { Cluster } from './cluster.ts';
import { waitFor } from './processes.ts';

const VERSIONS = { Kustomization: 'kustomize.toolkit.fluxcd.io/v1', HelmRelease: 'helm.toolkit.fluxcd.io/v2' };

export function fluxObject(kind: keyof typeof VERSIONS, name: string, status: Json, spec: Json = {}): Json {
  return {
    apiVersion: VERSIONS[kind],
    kind,
    metadata: { namespace: 'default', name },
    spec: { interval: '10m', ...spec },
    status,
  };
}

/** Flux's two kinds with no schema and no status subresource, so that a test can write any state. */
export async function installFluxKinds(cluster: Cluster): Promise<void> {
  for (const [kind, apiVersion] of Object.entries(VERSIONS)) {
    const [group, name] = apiVersion.split('/');
    const plural = `${kind.toLowerCase()}s`;
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    await cluster.apply({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `${plural}.${group}` },
      spec: {
        group,
        scope: 'Namespaced',
        names: { kind, plural },
        versions: [{ name, served: true, storage: true, schema }],
      },
    });
    await waitFor(kind, () => cluster.api.read(`/apis/${apiVersion}`));
  }
}
