import type { Raw } from '../objects/schema.ts';
import { requirementsOf, type Selector, type Webhook, type WebhookConfiguration } from '../objects/webhooks.ts';

export const PARKED_KEY = 'blackstart.io/parked';
export const PARKING_EXPRESSION = { key: PARKED_KEY, operator: 'Exists' };

function isParking({ key, operator }: { key: string; operator: string }): boolean {
  return key === PARKING_EXPRESSION.key && operator === PARKING_EXPRESSION.operator;
}

export function isParked({ objectSelector }: Pick<Webhook, 'objectSelector'>): boolean {
  return objectSelector?.matchExpressions?.some(isParking) ?? false;
}

export function anyParked(source: WebhookConfiguration | undefined): boolean {
  return source?.webhooks?.some(isParked) ?? false;
}

export type AdmissionPolicy = Raw<'validatingadmissionpolicies'>;

/** The names of the policies that select by the parking key. Gatekeeper copies it into those that it generates. */
export function parkedPolicies(policies: readonly AdmissionPolicy[]): string[] {
  return policies
    .filter(({ spec }) => requirementsOf(spec?.matchConstraints?.objectSelector).some(({ key }) => key === PARKED_KEY))
    .map(({ metadata }) => metadata.name);
}

/** The selector with the parking expression, or without it. All else is kept. */
export function withParking(selector: Selector | null | undefined, parked: boolean): Selector {
  const { matchExpressions: present, ...rest } = selector ?? {};
  const matchExpressions = (present ?? []).filter((expression) => !isParking(expression));
  if (parked) matchExpressions.push(PARKING_EXPRESSION);
  return matchExpressions.length > 0 ? { ...rest, matchExpressions } : rest;
}

/** `--reuse-values` merges maps and keeps what they leave out, so an empty list must be spelt out. */
export function asValue(selector: Selector): Selector {
  return { ...selector, matchExpressions: selector.matchExpressions ?? [] };
}
