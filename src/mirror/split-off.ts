import type { WebhookRule } from '../kube/objects.ts';
import { compileGlob } from '../verdict/glob.ts';
import { parseResource, type Rule } from '../verdict/rule.ts';
import { OPERATIONS } from '../wire/review.ts';
import { intersect, touches } from './webhook-rules.ts';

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
function holds({ resources = ['*/*'], operations }: Pick<Rule, 'resources' | 'operations'>, cell: Cell): boolean {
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
  rules: readonly Pick<Rule, 'resources' | 'operations'>[],
): { apart: WebhookRule[]; rest: WebhookRule[] } {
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
export function splitOffConnect(webhookRules: readonly WebhookRule[]): ReturnType<typeof splitOff> {
  const hasSubresources = webhookRules.some(({ resources }) => resources.some((listed) => listed.includes('/')));
  return splitOff(webhookRules, hasSubresources ? [{ operations: ['CONNECT'] }] : []);
}
