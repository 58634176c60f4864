import { accountsIn, clusterWide, inside } from './preset-parts.ts';
import type { Rule } from './rule.ts';

const ALWAYS = { during: 'any-outage', maxDuration: Number.POSITIVE_INFINITY, lifeline: true } as const;

/** What Blackstart needs in order to start, to be asked and to be deleted. No config turns these off. */
export function ownNamespaceRules(namespace: string): Rule[] {
  return [
    { name: 'blackstart/namespace', ...inside(namespace), ...ALWAYS },
    {
      name: 'blackstart/namespace-object',
      ...clusterWide(['namespaces/*'], { names: [namespace], operations: ['UPDATE', 'DELETE'] }),
      ...ALWAYS,
    },
    // `status` and `allow` read the replicas this way, and are needed most while the engine is down.
    {
      name: 'blackstart/status',
      namespaces: [namespace],
      resources: ['pods/proxy'],
      operations: ['CONNECT'],
      ...ALWAYS,
    },
  ];
}

export const CONTROLLER_WRITES_RULE = 'own-namespace';

/**
 * The only writes that meet no entry. The controller must keep its Lease and its records while the proxy hangs, and
 * whatever policy says of them. The chart's RBAC and admission policies confine it to its own objects.
 */
export function controllerWrites(namespace: string): Rule {
  return {
    name: CONTROLLER_WRITES_RULE,
    namespaces: [namespace],
    users: accountsIn(namespace, 'blackstart-controller'),
    operations: ['CREATE', 'UPDATE'],
    resources: ['leases.coordination.k8s.io', 'configmaps', 'secrets', 'podtemplates'],
    ...ALWAYS,
  };
}
