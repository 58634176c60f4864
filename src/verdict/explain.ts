import { formatDuration } from '../durations.ts';
import type { Attributes } from '../wire/review.ts';
import { decide, isOpen } from './decide.ts';
import type { RuleSet } from './match.ts';
import type { Rule } from './rule.ts';

export interface Explanation {
  /** `slow` is a healthy engine that is taking its time; `proxy-unreachable` is decided by the API server alone. */
  state: 'healthy' | 'slow' | 'cold' | 'down' | 'proxy-unreachable';
  verdict: 'passed' | 'failed_open' | 'failed_closed';
  rule?: string;
  /** How long into the state some rule stays open. */
  for?: string;
  /** How long a slow request waits before it is admitted. */
  after?: string;
}

/**
 * Whether the mirrors' lifeline entries take this request. A rule with no namespaces reaches only those that some other
 * lifeline rule names, so the answer is kept to what holds for every source webhook.
 */
export function lifelineRule(matching: readonly Rule[], request: Attributes): Rule | undefined {
  return matching.find((rule) => rule.lifeline && (rule.namespaces !== undefined || request.namespace === ''));
}

function duringOutage(state: 'cold' | 'down', matching: readonly Rule[]): Explanation {
  const situation = { kind: state, forMs: 0 };
  const verdict = decide(situation, matching, 'fail');
  if (verdict.outcome === 'failed_closed') return { state, verdict: 'failed_closed' };
  const longest = Math.max(...matching.filter((rule) => isOpen(rule, situation)).map((rule) => rule.maxDuration));
  return {
    state,
    verdict: 'failed_open',
    rule: verdict.rule,
    for: Number.isFinite(longest) ? formatDuration(longest) : 'unlimited',
  };
}

function whenSlow(matching: readonly Rule[]): Explanation {
  const forMs = Math.min(...matching.map((rule) => rule.orSlowerThan ?? Number.POSITIVE_INFINITY));
  const verdict = decide({ kind: 'slow', forMs }, matching, 'fail');
  if (verdict.outcome === 'failed_closed') return { state: 'slow', verdict: 'passed' };
  return { state: 'slow', verdict: 'failed_open', rule: verdict.rule, after: formatDuration(forMs) };
}

/** For a fail-closed webhook. On an `ignore` route every failure is admitted. */
export function explain(
  rules: RuleSet,
  request: Attributes,
  mirrors: { strict: boolean; namespace: string },
): Explanation[] {
  const matching = rules.matching(request);
  const lifeline = mirrors.strict ? undefined : lifelineRule(matching, request)?.name;
  const rule = request.namespace === mirrors.namespace ? 'own-namespace' : lifeline;
  return [
    { state: 'healthy', verdict: 'passed' },
    whenSlow(matching),
    duringOutage('cold', matching),
    duringOutage('down', matching),
    {
      state: 'proxy-unreachable',
      ...(rule ? { verdict: 'failed_open', rule, for: 'unlimited' } : { verdict: 'failed_closed' }),
    },
  ];
}
