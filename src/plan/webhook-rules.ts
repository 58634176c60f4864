import type { Scope } from '../objects/scope.ts';
import type { WebhookRule } from '../objects/webhooks.ts';
import { compileGlob, parseResource, type Rule } from '../verdict/rule.ts';
import { OPERATIONS } from '../wire/review.ts';

type RuleTargets = Pick<Rule, 'resources' | 'operations'>;

export function withinScope(rules: readonly WebhookRule[], scope: Scope): WebhookRule[] {
  return rules.filter((rule) => rule.scope === '*' || rule.scope === scope).map((rule) => ({ ...rule, scope }));
}

/** A webhook's value is a name or `*`, and a rule's is a glob. */
function overlap(webhookValue: string, pattern: string): boolean {
  return webhookValue === '*' || compileGlob(pattern)(webhookValue);
}

/** May say yes where no request matches both, but never no where one does. */
function mayMatch(rule: RuleTargets, { apiGroups, operations }: WebhookRule, listed: string): boolean {
  const [resource = '', subresource = ''] = listed.split('/');
  const sameOperation = operations.some(
    (each) => each === '*' || (rule.operations?.some((own) => own === each) ?? true),
  );
  const sameResource = rule.resources
    ?.map(parseResource)
    .some(
      (pattern) =>
        overlap(resource, pattern.resource) &&
        overlap(subresource, pattern.subresource) &&
        apiGroups.some((group) => overlap(group, pattern.group)),
    );
  return sameOperation && (sameResource ?? true);
}

export function touches(rule: RuleTargets, webhookRules: readonly WebhookRule[]): boolean {
  return webhookRules.some((webhookRule) =>
    webhookRule.resources.some((listed) => mayMatch(rule, webhookRule, listed)),
  );
}

interface Parts {
  touched: WebhookRule[];
  untouched: WebhookRule[];
}

function partitionBy(rules: readonly WebhookRule[], isTouched: (rule: WebhookRule, listed: string) => boolean): Parts {
  const where = (wanted: boolean): WebhookRule[] =>
    rules
      .map((each) => ({ ...each, resources: each.resources.filter((listed) => isTouched(each, listed) === wanted) }))
      .filter(({ resources }) => resources.length > 0);
  return { touched: where(true), untouched: where(false) };
}

/** Parts a webhook's rules into the resources that one of `rules` may match, and those that none can. */
export function partition(webhookRules: readonly WebhookRule[], rules: readonly Rule[]): Parts {
  return partitionBy(webhookRules, (webhookRule, listed) => rules.some((rule) => mayMatch(rule, webhookRule, listed)));
}

function share(some: readonly string[], others: readonly string[]): boolean {
  return some.some((one) => others.some((other) => one === '*' || other === '*' || one === other));
}

/** Under `matchPolicy: Equivalent` one version stands for all, and so does either of the two groups that serve Events. */
export function intersect(one: WebhookRule, listed: string, other: WebhookRule): boolean {
  const [resource = '', subresource = ''] = listed.split('/');
  const sameResource = other.resources.some((each) => {
    const [otherResource = '', otherSubresource = ''] = each.split('/');
    return share([resource], [otherResource]) && share([subresource], [otherSubresource]);
  });
  const sameGroup = resource === 'events' || share(one.apiGroups, other.apiGroups);
  return sameResource && sameGroup && share(one.operations, other.operations);
}

/** A webhook may list both `*` and `pods`. Such rules must stay in one entry, or a pod would be sent to the engine twice. */
export function withoutOverlap(parts: Parts): Parts {
  const { touched: moved, untouched } = partitionBy(parts.untouched, (webhookRule, listed) =>
    parts.touched.some((other) => intersect(webhookRule, listed, other)),
  );
  return moved.length > 0 ? withoutOverlap({ touched: [...parts.touched, ...moved], untouched }) : parts;
}

export const LEASES = 'leases.coordination.k8s.io';

/** The same rules, narrowed to Leases. */
export function onlyLeases(webhookRules: readonly WebhookRule[]): WebhookRule[] {
  return webhookRules
    .filter((webhookRule) => touches({ resources: [LEASES] }, [webhookRule]))
    .map((webhookRule) => ({ ...webhookRule, apiGroups: ['coordination.k8s.io'], resources: ['leases'] }));
}

/** One group, resource and operation of a webhook's rule: the least that can be registered by itself. */
export interface Cell {
  of: WebhookRule;
  group: string;
  listed: string;
  operation: string;
}

export function cellsOf(of: WebhookRule): Cell[] {
  const operations = of.operations.includes('*') ? OPERATIONS : of.operations;
  return of.apiGroups.flatMap((group) =>
    of.resources.flatMap((listed) => operations.map((operation) => ({ of, group, listed, operation }))),
  );
}

export function asRule({ of, group, listed, operation }: Cell): WebhookRule {
  return { ...of, apiGroups: [group], resources: [listed], operations: [operation] };
}

/** A webhook's `*` is read as text, so only a rule's own `*` holds it. */
function holds({ resources = ['*/*'], operations }: RuleTargets, cell: Cell): boolean {
  const [resource = '', subresource = ''] = cell.listed.split('/');
  const own = { group: cell.group, resource, subresource };
  const parts = ['group', 'resource', 'subresource'] as const;
  return (
    (operations?.some((each) => each === cell.operation) ?? true) &&
    resources.map(parseResource).some((pattern) => parts.every((part) => compileGlob(pattern[part])(own[part])))
  );
}

/** A rule that keeps all of its cells stays as it was written. */
export function rulesOf(webhookRules: readonly WebhookRule[], cells: readonly Cell[]): WebhookRule[] {
  return webhookRules.flatMap((rule) => {
    const own = cells.filter(({ of }) => of === rule);
    if (own.length === cellsOf(rule).length) return rule;
    const merged = new Map<string, WebhookRule>();
    for (const group of rule.apiGroups) {
      for (const listed of rule.resources) {
        const operations = own.filter((cell) => cell.group === group && cell.listed === listed).map((c) => c.operation);
        if (operations.length === 0) continue;
        const key = `${group} ${operations}`;
        const resources = [...(merged.get(key)?.resources ?? []), listed];
        merged.set(key, { ...rule, apiGroups: [group], resources, operations });
      }
    }
    return [...merged.values()];
  });
}

/**
 * Takes out of a webhook's rules what lies wholly within the resources and operations of one of `rules`. Nothing can be
 * taken out of a wildcard, nor what a wildcard beside it would match again.
 */
export function splitOff(
  webhookRules: readonly WebhookRule[],
  rules: readonly RuleTargets[],
): Record<'apart' | 'rest', WebhookRule[]> {
  const touching = rules.filter((rule) => touches(rule, webhookRules));
  if (touching.length === 0) return { apart: [], rest: [...webhookRules] };
  const cells = webhookRules.flatMap(cellsOf);
  const apart = new Set(cells.filter((cell) => touching.some((rule) => holds(rule, cell))));
  // A Set's iterator also visits what is added meanwhile.
  const rest = new Set(cells.filter((cell) => !apart.has(cell)));
  for (const staying of rest) {
    for (const cell of apart) {
      if (!intersect(asRule(cell), cell.listed, asRule(staying))) continue;
      apart.delete(cell);
      rest.add(cell);
    }
  }
  return { apart: rulesOf(webhookRules, [...apart]), rest: rulesOf(webhookRules, [...rest]) };
}

/** Parts off the rules for CONNECT, which only subresources have. */
export function splitOffConnect(webhookRules: readonly WebhookRule[]): Record<'apart' | 'rest', WebhookRule[]> {
  const hasSubresources = webhookRules.some(({ resources }) => resources.some((listed) => listed.includes('/')));
  return splitOff(webhookRules, hasSubresources ? [{ operations: ['CONNECT'] }] : []);
}
