import * as z from 'zod';
import { inside } from './preset-parts.ts';
import type { Rule } from './rule.ts';

/** Someone's decision to open namespaces for a while. */
export const allowanceSchema = z.object({
  id: z.string(),
  namespaces: z.array(z.string()),
  author: z.string(),
  reason: z.string(),
  from: z.iso.datetime(),
  /** When it ends or ended, by itself or by being revoked. */
  until: z.iso.datetime(),
  revokedBy: z.string().optional(),
});
export type Allowance = z.output<typeof allowanceSchema>;

const RULE_PREFIX = 'allow/';

export function isAllowanceRule(name: string): boolean {
  return name.startsWith(RULE_PREFIX);
}

/** An allowance does nothing while the engine is healthy, and the API server never applies it alone. */
export function ruleFor(id: string, namespaces: readonly string[]): Rule {
  const limits = { during: 'any-outage', maxDuration: Number.POSITIVE_INFINITY, lifeline: false } as const;
  return { name: RULE_PREFIX + id, ...inside(...namespaces), ...limits };
}

export function ruleOf({ id, namespaces, until, revokedBy }: Allowance, now: number): Rule {
  // A revocation holds at once, whatever its author's clock said.
  return {
    ...ruleFor(id, namespaces),
    until: Math.min(Date.parse(until), revokedBy === undefined ? Number.POSITIVE_INFINITY : now),
  };
}

export function isInForce({ until, revokedBy }: Allowance, now: number): boolean {
  return revokedBy === undefined && now < Date.parse(until);
}

export function overlaps({ from, until }: Allowance, start: number, end: number): boolean {
  return Date.parse(from) <= end && Date.parse(until) >= start;
}
