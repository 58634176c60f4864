import type { Configuration } from '../kube/configurations.ts';

/** A server that writes its webhook configurations when it runs, so that its chart has none. */
interface Registrar {
  title: string;
  /** The name of its workload, with or without a release's name in front. */
  workload: RegExp;
  /** The names of what it registers. */
  configurations: RegExp;
}

/** Any other is known by its right to create webhook configurations. */
export const REGISTRARS: Registrar[] = [
  { title: 'Kyverno', workload: /(^|-)kyverno(-admission-controller)?$/, configurations: /^kyverno-/ },
  { title: 'Kubewarden', workload: /(^|-)kubewarden-controller$/, configurations: /^(clusterwide|namespaced)-/ },
  { title: 'Capsule', workload: /(^|-)capsule-controller-manager$/, configurations: /capsule/ },
  { title: 'Longhorn', workload: /^longhorn-manager$/, configurations: /^longhorn-webhook-/ },
  { title: 'Rancher', workload: /^rancher(-webhook)?$/, configurations: /^rancher\.cattle\.io/ },
  { title: 'KubeVirt', workload: /^virt-operator$/, configurations: /^virt-api-/ },
];

/** Servers that write their own configurations whole, and have no setting through which to be parked. */
const UNPARKABLE: [title: string, test: (metadata: Configuration['object']['metadata']) => boolean][] = [
  ['Kubewarden', ({ labels }) => labels?.['app.kubernetes.io/part-of'] === 'kubewarden'],
  ['the add-on manager', ({ labels }) => labels?.['addonmanager.kubernetes.io/mode'] === 'Reconcile'],
  ["Rancher's webhook", ({ name }) => name === 'rancher.cattle.io'],
  ['Longhorn', ({ name }) => /^longhorn-webhook-(validator|mutator)$/.test(name)],
];

/** What would undo both parking and an edit by hand. */
export function rewriterOf({ object: { metadata } }: Configuration): string | undefined {
  const operator = metadata.ownerReferences?.find(({ controller }) => controller);
  const known = UNPARKABLE.find(([, test]) => test(metadata))?.[0];
  return known ?? (operator && `the operator of ${operator.kind} ${operator.name}`);
}
