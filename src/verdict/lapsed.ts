import { formatDuration } from '../durations.ts';
import { isAllowanceRule } from './allowance.ts';
import { isOpen, type Situation } from './decide.ts';
import { hasEnded, type Rule } from './rule.ts';

/** For a refusal: the rule that would have admitted the request, had its time not run out. */
export function lapseAmong(rules: readonly Rule[], situation: Situation, now: number): string | undefined {
  if (situation.kind !== 'cold' && situation.kind !== 'down') return undefined;
  // Allowances come last, and the latest of them is what a person has just been relying on.
  const rule = rules.findLast((each) => isOpen(each, { ...situation, forMs: 0 }));
  if (!rule) return undefined;
  const subject = `${isAllowanceRule(rule.name) ? 'Allowance' : 'Rule'} "${rule.name}" would have matched, but expired`;
  return hasEnded(rule, now)
    ? `${subject} at ${new Date(rule.until as number).toISOString()}`
    : `${subject} ${formatDuration(rule.maxDuration)} into the outage`;
}
