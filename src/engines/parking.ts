import type { Raw } from '../objects/schema.ts';
import {
  type Requirement,
  requirementsOf,
  type Selector,
  type Webhook,
  type WebhookConfiguration,
} from '../objects/webhooks.ts';

/** A parked webhook asks that this label both exist and not exist, so it matches nothing. */
export const REPLACED_KEY = 'blackstart.io/replaced';
const PARKING = ['Exists', 'DoesNotExist'].map((operator) => ({ key: REPLACED_KEY, operator }));

/** Parking as engines' values hold it: the webhook asks for this label, and still matches an object that has it. */
export const PARKED_KEY = 'blackstart.io/parked';

export type Selectors = Pick<Webhook, 'objectSelector'>;

const asksForLabel = ({ key, operator }: Requirement): boolean => key === PARKED_KEY && operator === 'Exists';
const isParking = (each: Requirement): boolean => each.key === REPLACED_KEY || asksForLabel(each);

export function isParked({ objectSelector }: Selectors): boolean {
  return objectSelector?.matchExpressions?.some(isParking) ?? false;
}

/** Whether Blackstart has parked it. */
export function isReplaced({ objectSelector }: Selectors): boolean {
  return objectSelector?.matchExpressions?.some(({ key }) => key === REPLACED_KEY) ?? false;
}

export function isParkedByLabel({ objectSelector }: Selectors): boolean {
  return objectSelector?.matchExpressions?.some(asksForLabel) ?? false;
}

/** Whether it is parked, and is still called for an object with the parking label. */
export function meetsLabelled(webhook: Selectors): boolean {
  return isParkedByLabel(webhook) && !isReplaced(webhook);
}

export function anyParked(source: WebhookConfiguration | undefined): boolean {
  return source?.webhooks?.some(isParked) ?? false;
}

export type AdmissionPolicy = Raw<'validatingadmissionpolicies'>;

/** The names of the policies that select by a parking key. Gatekeeper copies it into those that it generates. */
export function parkedPolicies(policies: readonly AdmissionPolicy[]): string[] {
  return policies
    .filter(({ spec }) =>
      requirementsOf(spec?.matchConstraints?.objectSelector).some(
        ({ key }) => key === PARKED_KEY || key === REPLACED_KEY,
      ),
    )
    .map(({ metadata }) => metadata.name);
}

/** The selector as Blackstart parks it, or with no parking of either form. All else is kept. */
export function withParking(selector: Selector | null | undefined, parked: boolean): Selector {
  const { matchExpressions: present, ...rest } = selector ?? {};
  const matchExpressions = [...(present ?? []).filter((each) => !isParking(each)), ...(parked ? PARKING : [])];
  return matchExpressions.length > 0 ? { ...rest, matchExpressions } : rest;
}

/** A selector without its parking, as a value. `--reuse-values` keeps what a map leaves out, so the list is spelt out. */
export function unparkedValue(selector: Selector | undefined): Selector {
  return { matchExpressions: [], ...withParking(selector, false) };
}
