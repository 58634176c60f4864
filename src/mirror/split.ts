import type { Requirement, WebhookRule } from '../kube/objects.ts';
import type { Rule } from '../verdict/rule.ts';
import { resourcesToCel, rulesToCel } from './cel.ts';
import { NAMESPACE_NAME_LABEL } from './names.ts';
import type { FullWebhook } from './source.ts';
import { LEASES, onlyLeases, partition, touches, withinScope } from './webhook-rules.ts';

/** One of the parts of a source webhook. Every request that met the source meets exactly one. */
export interface Entry {
  /** Goes before the source's name. */
  prefix: string;
  role: 'ordinary' | 'lifeline' | 'lease';
  namespaces: Requirement;
  rules: WebhookRule[];
  condition?: string;
}

/** Requests that selectors and scope alone can tell from all others. */
interface Zone {
  name: 'system' | 'shared' | 'cluster';
  namespaces: Requirement;
  rules: WebhookRule[];
  lifelines: Rule[];
}

const MOST_CONDITIONS = 64;

function named(operator: 'In' | 'NotIn', namespaces: readonly string[]): Requirement {
  return { key: NAMESPACE_NAME_LABEL, operator, values: [...new Set(namespaces)].sort() };
}

function splitZone({ name, namespaces, rules, lifelines }: Zone): Entry[] {
  const infix = name === 'system' ? '' : `${name}.`;
  const { touched, untouched } = partition(rules, lifelines);
  const leaseRules = lifelines.filter((rule) => touches(rule, onlyLeases(touched)));
  const leases = name !== 'cluster' && leaseRules.length > 0 ? onlyLeases(touched) : [];
  const matches = rulesToCel(lifelines);
  const notLease = leases.length > 0 ? `!(${resourcesToCel([LEASES])}) && ` : '';
  const entries: Entry[] = [
    { prefix: `lifeline.${infix}leases.`, role: 'lease', namespaces, rules: leases, condition: rulesToCel(leaseRules) },
    { prefix: `lifeline.${infix}`, role: 'lifeline', namespaces, rules: touched, condition: notLease + matches },
  ];
  const guard = { prefix: `${name}.`, role: 'ordinary', namespaces, condition: `!(${matches})` } as const;
  // Tenants run pods in a shared namespace such as `default`, so what no lifeline can match is kept clear of conditions.
  if (name === 'shared')
    entries.push({ ...guard, rules: touched }, { prefix: 'rest.', role: 'ordinary', namespaces, rules: untouched });
  else entries.push({ ...guard, rules, condition: touched.length > 0 ? guard.condition : undefined });
  return entries;
}

/**
 * Splits by namespaceSelector and scope first, and by matchConditions only inside lifeline namespaces and cluster scope:
 * each condition that the API server evaluates costs more than the whole trip through the proxy.
 */
export function splitWebhook(webhook: FullWebhook, lifelineRules: readonly Rule[], ownNamespace: string): Entry[] {
  const namespaced = withinScope(webhook.rules, 'Namespaced');
  const clusterScoped = withinScope(webhook.rules, 'Cluster');
  const inNamespaces = lifelineRules.filter((rule) => rule.scope !== 'cluster' && touches(rule, namespaced));
  const inCluster = lifelineRules.filter(
    (rule) => !rule.namespaces && rule.scope !== 'namespaced' && touches(rule, clusterScoped),
  );
  const namespacesOf = (rules: Rule[]): string[] =>
    rules.flatMap((rule) => rule.namespaces ?? []).filter((each) => each !== ownNamespace);
  const covered = namespacesOf(inNamespaces);

  const everywhere = named('NotIn', [ownNamespace]);
  const full = (webhook.matchConditions?.length ?? 0) >= MOST_CONDITIONS;
  if (full || (covered.length === 0 && inCluster.length === 0)) {
    return [{ prefix: '', role: 'ordinary', namespaces: everywhere, rules: webhook.rules }];
  }

  const system = namespacesOf(inNamespaces.filter((rule) => !rule.resources || rule.resources.includes('pods')));
  const shared = covered.filter((each) => !system.includes(each));
  const zoneOf = (name: Zone['name'], members: string[]): Zone => ({
    name,
    namespaces: named('In', members),
    rules: members.length > 0 ? namespaced : [],
    lifelines: inNamespaces.filter((rule) => rule.namespaces?.some((each) => members.includes(each)) ?? true),
  });
  const zones: Zone[] = [
    zoneOf('system', system),
    zoneOf('shared', shared),
    { name: 'cluster', namespaces: everywhere, rules: clusterScoped, lifelines: inCluster },
  ];
  const tenants: Entry = {
    prefix: '',
    role: 'ordinary',
    namespaces: named('NotIn', [ownNamespace, ...covered]),
    rules: namespaced,
  };
  return [tenants, ...zones.flatMap(splitZone)].filter((entry) => entry.rules.length > 0);
}
