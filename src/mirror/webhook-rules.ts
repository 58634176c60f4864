import type { WebhookRule } from '../kube/objects.ts';
import type { Scope } from '../kube/scope.ts';
import { compileGlob } from '../verdict/glob.ts';
import { parseResource, type Rule } from '../verdict/rule.ts';

export function withinScope(rules: readonly WebhookRule[], scope: Scope): WebhookRule[] {
  return rules.filter((rule) => rule.scope === '*' || rule.scope === scope).map((rule) => ({ ...rule, scope }));
}

/** A webhook's value is a name or `*`, and a rule's is a glob. */
function overlap(webhookValue: string, pattern: string): boolean {
  return webhookValue === '*' || compileGlob(pattern)(webhookValue);
}

/** May say yes where no request matches both, but never no where one does. */
function mayMatch(
  rule: Pick<Rule, 'resources' | 'operations'>,
  { apiGroups, operations }: WebhookRule,
  listed: string,
): boolean {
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

export function touches(rule: Pick<Rule, 'resources' | 'operations'>, webhookRules: readonly WebhookRule[]): boolean {
  return webhookRules.some((webhookRule) =>
    webhookRule.resources.some((listed) => mayMatch(rule, webhookRule, listed)),
  );
}

interface Parts {
  touched: WebhookRule[];
  untouched: WebhookRule[];
}

function partitionBy(
  webhookRules: readonly WebhookRule[],
  isTouched: (webhookRule: WebhookRule, listed: string) => boolean,
): Parts {
  const where = (wanted: boolean): WebhookRule[] =>
    webhookRules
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
