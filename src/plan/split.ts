import type { Coverage, Lifeline } from '../admission/coverage.ts';
import { unique } from '../collections.ts';
import { named, type Requirement, type Webhook, type WebhookRule } from '../objects/webhooks.ts';
import { controllerWrites } from '../verdict/own-namespace.ts';
import { parseResource, type Rule } from '../verdict/rule.ts';
import { OPERATIONS } from '../wire/review.ts';
import { resourcesToCel, rulesToCel } from './cel.ts';
import { CONDITION_NAME } from './names.ts';
import type { FullWebhook } from './source.ts';
import {
  asRule,
  type Cell,
  cellsOf,
  intersect,
  LEASES,
  onlyLeases,
  partition,
  rulesOf,
  touches,
  withinScope,
  withoutOverlap,
} from './webhook-rules.ts';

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

const rulesIn = (lifelines: Lifeline[]): Rule[] => lifelines.map(({ rule }) => rule);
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
    lifelines: rulesIn(inNamespaces.filter(({ namespaces }) => namespaces.some((each) => members.includes(each)))),
  });
  const zones: Zone[] = [
    { ...zoneOf('system', system), exempt: controllerWrites(ownNamespace) },
    zoneOf('shared', shared),
    { name: 'cluster', namespaces: everywhere, rules: clusterScoped, lifelines: rulesIn(inCluster) },
  ];
  const tenants = splitDrain({ ...whole, namespaces: named('NotIn', covered), rules: namespaced }, drain);
  return [...tenants, ...zones.flatMap((zone) => splitZone(zone, drain))].filter(({ rules }) => rules.length > 0);
}

type MatchCondition = NonNullable<Webhook['matchConditions']>[number];

/**
 * A source's condition that gives an error refuses the write under `Fail`, but a lifeline entry would skip the engine.
 * So the entry beside it gives that error too. A list is the one construct in CEL that no other operand can silence.
 */
function orErrorOf(conditions: readonly MatchCondition[]): string {
  return `\n|| size([${conditions.map(({ expression }) => `(${expression}\n)`).join(', ')}]) < 0`;
}

/** The source's matchConditions, and the entry's own. */
export function conditionsFor({ condition, role }: Entry, source: FullWebhook): MatchCondition[] {
  const { matchConditions = [], failurePolicy } = source;
  if (!condition) return matchConditions;
  const guards = role === 'ordinary' && failurePolicy === 'Fail' && matchConditions.length > 0;
  const expression = condition + (guards ? orErrorOf(matchConditions) : '');
  return [...matchConditions, { name: CONDITION_NAME, expression }];
}

/** Begins the name of a guard: the entry for what lies beside a drain's requests, and only a condition tells from them. */
export const DRAIN_PREFIX = 'drain.';

const POD_CREATE = { resources: ['pods'], operations: ['CREATE'] } as const;
/** One resource in two groups, so that a wildcard over either takes both under `matchPolicy: Equivalent`. */
const EVENTS = { resources: ['events', 'events.events.k8s.io'] };

function overlap(one: Cell, other: Cell): boolean {
  if (one.operation !== other.operation) return false;
  const both = [asRule(one), asRule(other)] as const;
  return intersect(both[0], one.listed, both[1]) || both.every((rule) => touches(EVENTS, [rule]));
}

/** The cells that must share an entry with this one, or some request would be sent to the engine twice. */
function boundTo(cell: Cell, cells: readonly Cell[]): Cell[] {
  // A Set's iterator also visits what is added meanwhile.
  const bound = new Set([cell]);
  for (const member of bound)
    for (const other of cells) if (!bound.has(other) && overlap(member, other)) bound.add(other);
  return [...bound];
}

/** What `drain` may match goes apart, unless that would take a pod create along. */
function part(webhookRules: readonly WebhookRule[], drain: readonly Rule[]) {
  const cells = webhookRules.flatMap(cellsOf);
  const apart = new Set<Cell>();
  for (const cell of cells) {
    if (apart.has(cell) || !drain.some((rule) => touches(rule, [asRule(cell)]))) continue;
    const bound = boundTo(cell, cells);
    if (!touches(POD_CREATE, bound.map(asRule))) for (const each of bound) apart.add(each);
  }
  const rest = cells.filter((cell) => !apart.has(cell));
  return { apart: rulesOf(webhookRules, [...apart]), rest: rulesOf(webhookRules, rest) };
}

/** The same rules, narrowed to the resources and operations of `drain`, which names its resources without globs. */
export function onlyDrain(webhookRules: readonly WebhookRule[], drain: readonly Rule[]): WebhookRule[] {
  const targets = unique(drain.flatMap(({ resources = [] }) => resources));
  return webhookRules.flatMap((webhookRule) =>
    targets.flatMap((target) => {
      const operations = OPERATIONS.filter(
        (operation) =>
          drain.some((rule) => rule.resources?.includes(target) && (rule.operations?.includes(operation) ?? true)) &&
          touches({ resources: [target], operations: [operation] }, [webhookRule]),
      );
      if (operations.length === 0) return [];
      const { group, resource, subresource } = parseResource(target);
      const resources = [subresource ? `${resource}/${subresource}` : resource];
      return { ...webhookRule, apiGroups: [group], resources, operations };
    }),
  );
}

/**
 * Gives the lifelines that reach into every namespace their entries, out of one that tenants' pods meet. That one keeps
 * the pod creates, and stays without a condition.
 */
export function splitDrain(entry: Entry, drain: readonly Rule[]): Entry[] {
  if (!drain.some((rule) => touches(rule, entry.rules))) return [entry];
  const { apart, rest } = part(entry.rules, drain);
  const matches = rulesToCel(drain.filter((rule) => touches(rule, apart)));
  const prefix = DRAIN_PREFIX + entry.prefix;
  return [
    { ...entry, rules: rest },
    { ...entry, prefix: `lifeline.${prefix}`, role: 'lifeline', rules: onlyDrain(apart, drain), condition: matches },
    { ...entry, prefix, rules: apart, condition: `!(${matches})` },
  ];
}
