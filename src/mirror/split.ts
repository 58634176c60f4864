import type { Requirement, WebhookRule } from '../kube/objects.ts';
import { controllerWrites } from '../verdict/own-namespace.ts';
import type { Rule } from '../verdict/rule.ts';
import { resourcesToCel, rulesToCel } from './cel.ts';
import type { Coverage, Lifeline } from './coverage.ts';
import { NAMESPACE_NAME_LABEL } from './names.ts';
import type { FullWebhook } from './source.ts';
import { onlyDrain, splitDrain } from './split-drain.ts';
import { LEASES, onlyLeases, partition, touches, withinScope, withoutOverlap } from './webhook-rules.ts';

/** One of the parts of a source webhook. Every request that met the source meets exactly one. */
export interface Entry {
  /** Goes before the source's name. */
  prefix: string;
  role: 'ordinary' | 'lifeline' | 'lease';
  /** It calls the engine, and not the proxy. */
  direct?: boolean;
  /** With no values, `NotIn` leaves out nothing. */
  namespaces: Requirement;
  objects?: Requirement;
  rules: WebhookRule[];
  condition?: string;
}

/** Requests that selectors and scope alone can tell from all others. */
interface Zone {
  name: 'system' | 'shared' | 'cluster';
  namespaces: Requirement;
  rules: WebhookRule[];
  lifelines: Rule[];
  /** Requests of its lifelines that meet no entry at all. */
  exempt?: Rule;
}

const MOST_CONDITIONS = 64;
/** Of the two entries that no lifeline rule can match, which therefore have no condition. */
export const TENANTS_PREFIX = '';
export const REST_PREFIX = 'rest.';

export function named(operator: 'In' | 'NotIn', namespaces: readonly string[]): Requirement {
  return { key: NAMESPACE_NAME_LABEL, operator, values: [...new Set(namespaces)].sort() };
}

const rulesOf = (lifelines: Lifeline[]): Rule[] => lifelines.map(({ rule }) => rule);
const namespacesOf = (lifelines: Lifeline[]): string[] => lifelines.flatMap(({ namespaces }) => namespaces);

/** A rule that opens the pods of the namespaces that it names shows that no tenant runs there. */
function coversPods({ namespaces, resources }: Rule): boolean {
  return namespaces !== undefined && (resources?.includes('pods') ?? true);
}

export function hasRoomForCondition({ matchConditions = [] }: Pick<FullWebhook, 'matchConditions'>): boolean {
  return matchConditions.length < MOST_CONDITIONS;
}

function splitZone({ name, namespaces, rules, lifelines, exempt }: Zone, drain: readonly Rule[]): Entry[] {
  const infix = name === 'system' ? '' : `${name}.`;
  const { touched, untouched } = partition(rules, lifelines);
  const leaseRules = lifelines.filter((rule) => touches(rule, onlyLeases(touched)));
  const leases = name !== 'cluster' && leaseRules.length > 0 ? onlyLeases(touched) : [];
  // Tenants run pods in a shared namespace such as `default`, so what no lifeline can match is kept clear of conditions.
  const parts = name === 'shared' ? withoutOverlap({ touched, untouched }) : { touched: rules, untouched: [] };
  // Where there is a condition anyway, a drain needs no entries of its own.
  const joining = name === 'cluster' ? [] : drain.filter((rule) => touches(rule, parts.touched));
  const opened = [...touched, ...onlyDrain(partition(parts.touched, lifelines).untouched, joining)];
  const matches = rulesToCel([...lifelines, ...joining]);
  const notLease = leases.length > 0 ? `!(${resourcesToCel([LEASES])}) && ` : '';
  const notExempt = exempt && touches(exempt, touched) ? `!(${rulesToCel([exempt])}) && ` : '';
  const [onLeases, onOthers] = [notExempt + rulesToCel(leaseRules), notExempt + notLease + matches];
  const entries: Entry[] = [
    { prefix: `lifeline.${infix}leases.`, role: 'lease', namespaces, rules: leases, condition: onLeases },
    { prefix: `lifeline.${infix}`, role: 'lifeline', namespaces, rules: opened, condition: onOthers },
  ];
  const guard = { prefix: `${name}.`, role: 'ordinary', namespaces, condition: `!(${matches})` } as const;
  if (name !== 'shared')
    return [...entries, { ...guard, rules, condition: opened.length > 0 ? guard.condition : undefined }];
  return [
    ...entries,
    { ...guard, rules: parts.touched },
    ...splitDrain({ prefix: REST_PREFIX, role: 'ordinary', namespaces, rules: parts.untouched }, drain),
  ];
}

/** With no room for a condition, only the proxy's own namespace gets a lifeline, for all of its requests. */
function splitBySelector(whole: Entry, ownNamespace: string): Entry[] {
  const rules = withinScope(whole.rules, 'Namespaced');
  const entries: Entry[] = [
    { ...whole, namespaces: named('NotIn', [ownNamespace]), rules },
    { prefix: 'lifeline.', role: 'lifeline', namespaces: named('In', [ownNamespace]), rules },
    { ...whole, prefix: 'cluster.', rules: withinScope(whole.rules, 'Cluster') },
  ];
  return entries.filter((entry) => entry.rules.length > 0);
}

/**
 * Splits by namespaceSelector, scope and rules first, and by matchConditions only where a lifeline rule may match: each
 * condition that the API server evaluates costs more than the whole trip through the proxy.
 */
export function splitWebhook(webhook: FullWebhook, { lifelines, drain, ownNamespace }: Coverage): Entry[] {
  const namespaced = withinScope(webhook.rules, 'Namespaced');
  const clusterScoped = withinScope(webhook.rules, 'Cluster');
  const inNamespaces = lifelines.filter(({ rule, namespaces }) => namespaces.length > 0 && touches(rule, namespaced));
  const inCluster = lifelines.filter((each) => each.clusterScoped && touches(each.rule, clusterScoped));
  const covered = namespacesOf(inNamespaces);

  const everywhere = named('NotIn', []);
  const hasLifeline = covered.length > 0 || inCluster.length > 0 || drain.some((rule) => touches(rule, namespaced));
  const whole: Entry = { prefix: TENANTS_PREFIX, role: 'ordinary', namespaces: everywhere, rules: webhook.rules };
  if (!hasLifeline) return [whole];
  if (!hasRoomForCondition(webhook)) return splitBySelector(whole, ownNamespace);

  const system = namespacesOf(inNamespaces.filter(({ rule }) => coversPods(rule)));
  const shared = covered.filter((each) => !system.includes(each));
  const zoneOf = (name: Zone['name'], members: string[]): Zone => ({
    name,
    namespaces: named('In', members),
    rules: members.length > 0 ? namespaced : [],
    lifelines: rulesOf(inNamespaces.filter(({ namespaces }) => namespaces.some((each) => members.includes(each)))),
  });
  const zones: Zone[] = [
    { ...zoneOf('system', system), exempt: controllerWrites(ownNamespace) },
    zoneOf('shared', shared),
    { name: 'cluster', namespaces: everywhere, rules: clusterScoped, lifelines: rulesOf(inCluster) },
  ];
  const tenants: Entry = {
    prefix: TENANTS_PREFIX,
    role: 'ordinary',
    namespaces: named('NotIn', covered),
    rules: namespaced,
  };
  return [...splitDrain(tenants, drain), ...zones.flatMap((zone) => splitZone(zone, drain))].filter(
    (entry) => entry.rules.length > 0,
  );
}
