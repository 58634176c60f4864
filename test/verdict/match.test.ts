import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decide } from '../../src/verdict/decide.ts';
import { compileRule, RuleSet } from '../../src/verdict/match.ts';
import { compileGlob } from '../../src/verdict/rule.ts';
import { anyRequest, anyRule, seeded } from '../support/generated.ts';
import { attributes } from '../support/reviews.ts';

const LISTS = ['namespaces', 'resources', 'operations', 'names', 'users', 'groups'];
const matches = (rule, request) => compileRule(rule)(request);
const holds = (...args) => fc.assert(fc.property(...args), seeded(2000));

test('fields are ANDed, and the values of a list ORed', () => {
  holds(anyRule, anyRequest, (rule, request) => {
    const { scope, exceptResources } = rule;
    const each = LISTS.every((key) => rule[key]?.some((value) => matches({ [key]: [value] }, request)) ?? true);
    expect(matches(rule, request)).toBe(each && matches({ scope }, request) && matches({ exceptResources }, request));
  });
});

test('namespaces never match a cluster-scoped object, not even as *', () => {
  holds(
    anyRule,
    anyRequest,
    (rule, request) => !matches({ ...rule, namespaces: ['*'] }, { ...request, namespace: '' }),
  );
});

test('the index finds the same rules, in the same order, as trying each', () => {
  holds(fc.array(anyRule, { maxLength: 20, size: 'max' }), anyRequest, (rules, request) => {
    expect(new RuleSet(rules, 'a').matching(request)).toEqual(rules.filter((rule) => matches(rule, request)));
  });
});

test('a glob is a regular expression in which only * is special', () => {
  const word = (...letters) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 6 });
  holds(word('a', '.', '*'), word('a', 'b', '.'), (pattern, text) => {
    const expression = new RegExp(`^${pattern.replaceAll('.', '\\.').replaceAll('*', '.*')}$`);
    expect(compileGlob(pattern)(text)).toBe(expression.test(text));
  });
});

test.each([
  ['pods', 'pods', true],
  ['pods', 'pods/binding', false],
  ['pods', 'pods.metrics.k8s.io', false],
  ['pods/*', 'pods', true],
  ['*', 'deployments.apps', true],
  ['*', 'deployments.apps/scale', false],
  ['*/*', 'deployments.apps/scale', true],
  ['*.apps', 'pods', false],
])('resource %s against %s is %s', (pattern, resource, expected) => {
  expect(matches({ resources: [pattern] }, attributes({ resource }))).toBe(expected);
});

test('no failure of the request itself opens a rule, and nothing overturns a denial', () => {
  holds(fc.array(anyRule), (rules) => {
    for (const kind of ['error', 'limit']) expect(decide({ kind }, rules, 'fail').outcome).toBe('failed_closed');
    expect(decide({ kind: 'garbled-denial' }, rules, 'ignore').outcome).toBe('failed_closed');
  });
});

test('what is refused in a cold start is refused in a later outage, and stays refused as time passes', () => {
  holds(fc.array(anyRule, { maxLength: 2 }), fc.nat(2000), fc.nat(2000), (rules, forMs, more) => {
    const opens = (kind, ms) => decide({ kind, forMs: ms }, rules, 'fail').outcome === 'failed_open';
    return opens('cold', forMs) || !(opens('down', forMs) || opens('cold', forMs + more));
  });
});
