import type { Operation } from '../wire/review.ts';

/** Fields are ANDed and the values of a list ORed. An absent field matches everything. */
export interface Rule {
  name: string;
  engines?: readonly string[];
  scope?: 'cluster' | 'namespaced';
  namespaces?: readonly string[];
  resources?: readonly string[];
  exceptResources?: readonly string[];
  operations?: readonly Operation[];
  names?: readonly string[];
  users?: readonly string[];
  groups?: readonly string[];
  during: 'cold-start' | 'any-outage';
  /** Milliseconds; Infinity for unlimited. */
  maxDuration: number;
  /** Milliseconds. */
  orSlowerThan?: number;
  /** Milliseconds since 1970. From then on it matches nothing. */
  until?: number;
  lifeline: boolean;
  /** A lifeline that reaches into every namespace. Only a preset can be one. */
  everywhere?: boolean;
}

export const DEFAULT_MAX_DURATION_MS = 30 * 60_000;

/** Each part is a glob. */
export interface ResourcePattern {
  group: string;
  resource: string;
  subresource: string;
}

/** Reads `resource[.group][/subresource]`. With no group it means the core group, except that `*` means every group. */
export function parseResource(text: string): ResourcePattern {
  const [qualified = '', subresource = ''] = text.split('/');
  const [resource = '', ...group] = qualified.split('.');
  return { resource, group: qualified === '*' ? '*' : group.join('.'), subresource };
}

export function hasEnded({ until }: Rule, now: number): boolean {
  return until !== undefined && now >= until;
}

export function appliesToEngine(rule: Rule, engine: string): boolean {
  return rule.engines === undefined || rule.engines.includes(engine);
}
