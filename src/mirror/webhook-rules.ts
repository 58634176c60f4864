import type { WebhookRule } from '../kube/objects.ts';
import { compileGlob } from '../verdict/glob.ts';
import { parseResource, type Rule } from '../verdict/rule.ts';

export type Scope = 'Namespaced' | 'Cluster';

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

/** Parts a webhook's rules into the resources that one of `rules` may match, and those that none can. */
export function partition(
  webhookRules: readonly WebhookRule[],
  rules: readonly Rule[],
): { touched: WebhookRule[]; untouched: WebhookRule[] } {
  const where = (wanted: boolean): WebhookRule[] =>
    webhookRules
      .map((webhookRule) => {
        const resources = webhookRule.resources.filter(
          (listed) => rules.some((rule) => mayMatch(rule, webhookRule, listed)) === wanted,
        );
        return { ...webhookRule, resources };
      })
      .filter(({ resources }) => resources.length > 0);
  return { touched: where(true), untouched: where(false) };
}

export const LEASES = 'leases.coordination.k8s.io';

/** The same rules, narrowed to Leases. */
export function onlyLeases(webhookRules: readonly WebhookRule[]): WebhookRule[] {
  return webhookRules
    .filter((webhookRule) => touches({ resources: [LEASES] }, [webhookRule]))
    .map((webhookRule) => ({ ...webhookRule, apiGroups: ['coordination.k8s.io'], resources: ['leases'] }));
}
