import type { WebhookRule } from '../kube/objects.ts';
import { parseResource, type Rule } from '../verdict/rule.ts';
import { OPERATIONS } from '../wire/review.ts';
import { rulesToCel } from './cel.ts';
import type { Entry } from './split.ts';
import { asRule, type Cell, cellsOf, rulesOf } from './split-off.ts';
import { intersect, touches } from './webhook-rules.ts';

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
  const targets = [...new Set(drain.flatMap(({ resources = [] }) => resources))];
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
