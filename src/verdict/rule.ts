import type { Operation } from '../wire/review.ts';

export type TextTest = (text: string) => boolean;

export function isGlob(pattern: string): boolean {
  return pattern.includes('*');
}

/** `*` matches any run of characters. Not a RegExp, which a long name from a request could make backtrack. */
export function compileGlob(pattern: string): TextTest {
  if (!isGlob(pattern)) return (text) => text === pattern;
  const middle = pattern.split('*');
  const first = middle.shift() as string;
  const last = middle.pop() as string;
  return (text) => {
    if (!text.startsWith(first)) return false;
    let at = first.length;
    for (const part of middle) {
      const found = text.indexOf(part, at);
      if (found < 0) return false;
      at = found + part.length;
    }
    return text.length - at >= last.length && text.endsWith(last);
  };
}

export function compileGlobs(patterns: readonly string[]): TextTest {
  const exact = new Set(patterns.filter((pattern) => !isGlob(pattern)));
  const globs = patterns.filter(isGlob).map(compileGlob);
  return (text) => exact.has(text) || globs.some((test) => test(text));
}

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
