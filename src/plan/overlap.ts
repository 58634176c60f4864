import { unique } from '../collections.ts';
import { isBuiltInGroup, type Scope, scopeOf } from '../objects/scope.ts';
import {
  NAMESPACE_NAME_LABEL,
  type Requirement,
  requirementsOf,
  satisfies,
  type Webhook,
  type WebhookRule,
} from '../objects/webhooks.ts';

interface HasWebhook {
  webhook: Pick<Webhook, 'rules' | 'namespaceSelector' | 'objectSelector'>;
}

/** One resource of one rule. Whether it matches a request can be told one attribute at a time. */
interface RulePart<Member> {
  member: Member;
  rule: WebhookRule;
  resource: string;
  subresource: string;
  namespace: Requirement[];
  object: Requirement[];
}

/** What a part asks of one attribute of a request. A rule's list reads like a selector's `In`. */
type Axis = (part: RulePart<unknown>) => Requirement[];

/** No name or label can have this value. */
const ANY_OTHER = '(other)';
/** Rules often list these under `*` or under several built-in groups at once, and mean the namespaced ones. */
const WORKLOADS = new Set(
  `pods deployments replicasets daemonsets statefulsets jobs cronjobs replicationcontrollers configmaps secrets services
  serviceaccounts persistentvolumeclaims ingresses`.split(/\s+/),
);
/** Tenants write selectors too. Past this many comparisons, members that were not told apart count as one group. */
const MOST_COMPARISONS = 100_000;

function listAxis(listed: (part: RulePart<unknown>) => string[]): Axis {
  return (part) => (listed(part).includes('*') ? [] : [{ key: '', operator: 'In', values: listed(part) }]);
}

function labelAxis(of: 'namespace' | 'object', key: string): Axis {
  return (part) => part[of].filter((each) => each.key === key);
}

const RULE_AXES = [
  listAxis(({ resource }) => [resource]),
  listAxis(({ subresource }) => [subresource]),
  listAxis(({ rule }) => rule.apiGroups),
  listAxis(({ rule }) => rule.operations),
];

/** Rules often leave their scope at `*`, which would let one cluster-scoped request meet them all. */
function isNamespaced({ rule, resource }: RulePart<unknown>): boolean {
  return rule.apiGroups.every(
    (group) =>
      scopeOf(group, resource) === 'Namespaced' ||
      (WORKLOADS.has(resource) && (group === '*' || isBuiltInGroup(group))),
  );
}

function partsOf<Member extends HasWebhook>(member: Member, scope: Scope): RulePart<Member>[] {
  const { rules = [], namespaceSelector, objectSelector } = member.webhook;
  // A cluster-scoped object passes every namespaceSelector.
  const namespace = scope === 'Cluster' ? [] : requirementsOf(namespaceSelector);
  const object = requirementsOf(objectSelector);
  return rules
    .filter((rule) => [scope, '*'].includes(rule.scope ?? '*'))
    .flatMap((rule) =>
      rule.resources.map((listed) => {
        const [resource = '', subresource = ''] = listed.split('/');
        return { member, rule, resource, subresource, namespace, object };
      }),
    )
    .filter((part) => scope === 'Namespaced' || !isNamespaced(part));
}

function axesOf(parts: readonly RulePart<unknown>[]): Axis[] {
  const labels = (of: 'namespace' | 'object', ...first: string[]): Axis[] =>
    unique([...first, ...parts.flatMap((part) => part[of].map(({ key }) => key))]).map((key) => labelAxis(of, key));
  const [name, ...others] = labels('namespace', NAMESPACE_NAME_LABEL);
  return [name as Axis, ...RULE_AXES, ...others, ...labels('object')];
}

/** For each value that the parts tell apart, those that accept it. Undefined is a label that is absent. */
function groupsAlong<Member>(axis: Axis, parts: readonly RulePart<Member>[]): RulePart<Member>[][] {
  const demands = parts.map((part) => ({ part, requirements: axis(part) }));
  const named = demands.flatMap(({ requirements }) => requirements.flatMap(({ values }) => values ?? []));
  const groups = new Map([...named, ANY_OTHER, undefined].map((value) => [value, [] as RulePart<Member>[]]));
  for (const { part, requirements } of demands) {
    const candidates = requirements.find(({ operator }) => operator === 'In')?.values;
    for (const value of new Set(candidates ?? groups.keys()))
      if (requirements.every((each) => satisfies(each, value))) groups.get(value)?.push(part);
  }
  return [...groups.values()];
}

/** Leaves out each group that another holds whole. */
function largest<Item>(groups: Item[][]): Item[][] {
  const kept: Set<Item>[] = [];
  for (const group of groups.toSorted((a, b) => b.length - a.length))
    if (!kept.some((other) => group.every((item) => other.has(item)))) kept.push(new Set(group));
  return kept.map((group) => [...group]);
}

/**
 * The groups of webhooks that one request can meet, by their rules and selectors, and that do not `fit`. Conditions are
 * taken to be true, and an update to leave the object's labels as they were.
 */
export function overlappingGroups<Member extends HasWebhook>(
  members: readonly Member[],
  fit: (group: readonly Member[]) => boolean,
): Member[][] {
  const found: Member[][] = [];
  // Breadth first, so that the limit falls on the last axes and not on the last namespaces.
  const queue = (['Namespaced', 'Cluster'] as const).map((scope) => {
    const parts = members.flatMap((member) => partsOf(member, scope));
    return { parts, axes: axesOf(parts) };
  });
  let comparisons = 0;
  for (const { parts, axes } of queue) {
    const group = unique(parts.map(({ member }) => member));
    if (fit(group)) continue;
    const [axis, ...rest] = axes;
    if (!axis || comparisons > MOST_COMPARISONS) {
      found.push(group);
      continue;
    }
    const groups = groupsAlong(axis, parts);
    comparisons += groups.reduce((sum, { length }) => sum + length, parts.length);
    for (const each of largest(groups)) queue.push({ parts: each, axes: rest });
  }
  return found;
}
