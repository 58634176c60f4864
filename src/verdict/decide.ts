import type { FailurePolicy } from '../wire/route.ts';
import type { Rule } from './rule.ts';

/** Why a request has no answer from the engine that could be passed on. */
export type Situation =
  /** Probes found the engine unavailable, and the request was never delivered. */
  | { kind: 'cold' | 'down'; forMs: number }
  /** The engine is healthy, and the request is still waiting. */
  | { kind: 'slow'; forMs: number }
  /** This request failed or timed out, whatever has become of the engine since. */
  | { kind: 'error' }
  /** The proxy could not carry it: a limit, or a shortage on this side. */
  | { kind: 'limit'; duringOutage: boolean }
  /** The engine said no, in a reply that the API server would discard. */
  | { kind: 'garbled-denial' };

export const FAIL_OPEN_REASONS = ['cold', 'down', 'slow', 'error', 'limit'] as const;
export type FailOpenReason = (typeof FAIL_OPEN_REASONS)[number];
export type Verdict = { outcome: 'failed_open'; rule: string; reason: FailOpenReason } | { outcome: 'failed_closed' };

export const IGNORE_RULE = 'failure-policy-ignore';

export function isOpen(rule: Rule, situation: Situation): boolean {
  switch (situation.kind) {
    case 'cold':
      return situation.forMs < rule.maxDuration;
    case 'down':
      return rule.during === 'any-outage' && situation.forMs < rule.maxDuration;
    case 'slow':
      return rule.orSlowerThan !== undefined && situation.forMs >= rule.orSlowerThan;
    default:
      return false;
  }
}

/** The whole decision. For a slow request, `failed_closed` means that it must go on waiting. */
export function decide(situation: Situation, matching: readonly Rule[], policy: FailurePolicy): Verdict {
  if (situation.kind === 'garbled-denial') return { outcome: 'failed_closed' };
  // Or a flood, or one huge object, would get a write past an engine that works.
  if (situation.kind === 'limit' && !situation.duringOutage) return { outcome: 'failed_closed' };
  const reason = situation.kind;
  if (policy === 'ignore' && reason !== 'slow') return { outcome: 'failed_open', rule: IGNORE_RULE, reason };
  const rule = matching.find((each) => isOpen(each, situation));
  return rule ? { outcome: 'failed_open', rule: rule.name, reason } : { outcome: 'failed_closed' };
}

/** The reasons for which a rule can ever open, so that its counters can exist before it does. */
export function reasonsOf(rule: Rule): FailOpenReason[] {
  const earliest = { cold: 0, down: 0, slow: Number.POSITIVE_INFINITY };
  return (['cold', 'down', 'slow'] as const).filter((kind) => isOpen(rule, { kind, forMs: earliest[kind] }));
}
