import type { Selector, Webhook } from '../kube/objects.ts';
import { PARKED_KEY } from './names.ts';

export const PARKING_EXPRESSION = { key: PARKED_KEY, operator: 'Exists' };

function isParking({ key, operator }: { key: string; operator: string }): boolean {
  return key === PARKING_EXPRESSION.key && operator === PARKING_EXPRESSION.operator;
}

export function isParked({ objectSelector }: Pick<Webhook, 'objectSelector'>): boolean {
  return objectSelector?.matchExpressions?.some(isParking) ?? false;
}

/** The selector with the parking expression, or without it. All else is kept. */
export function withParking(selector: Selector | null | undefined, parked: boolean): Selector {
  const { matchExpressions: present, ...rest } = selector ?? {};
  const matchExpressions = (present ?? []).filter((expression) => !isParking(expression));
  if (parked) matchExpressions.push(PARKING_EXPRESSION);
  return matchExpressions.length > 0 ? { ...rest, matchExpressions } : rest;
}
