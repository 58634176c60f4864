import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compileCondition } from '../../src/admission/conditions.ts';
import { coverageOf } from '../../src/admission/coverage.ts';
import { compileMatcher } from '../../src/admission/match.ts';
import { requestOf } from '../../src/admission/request.ts';
import { halve, interimAnnotations } from '../../src/plan/halves.ts';
import { normalize } from '../../src/plan/source.ts';
import { conditionsFor } from '../../src/plan/split.ts';
import { configWith } from '../support/config.ts';
import { seeded } from '../support/generated.ts';
import { attributes } from '../support/reviews.ts';
import { everything, webhook } from '../support/webhooks.ts';
import { anyConfig, anyRequest, meeting, sourcesFor } from './support.ts';

const ownWrite = fc
  .constantFrom('configmaps', 'secrets', 'leases.coordination.k8s.io')
  .map((resource) =>
    attributes({ resource, namespace: 'blackstart', user: 'system:serviceaccount:blackstart:blackstart-controller' }),
  );
const anyCase = fc
  .oneof({ arbitrary: anyRequest, weight: 20 }, ownWrite)
  .chain((request) => fc.tuple(fc.constant(request), sourcesFor(request)));

function rolesFor(coverage, request) {
  const { entry } = coverage.entryFor(request);
  if (entry === 'none') return [];
  return [entry === 'lifeline' && request.resource === 'leases' ? 'lease' : entry];
}

function halvesOf(rules, coverage) {
  const source = normalize(webhook({ rules }), 'validating');
  return halve(source, coverage).map((entry) => ({
    ...source,
    role: entry.role,
    rules: entry.rules,
    matchConditions: conditionsFor(entry, source),
  }));
}

test('each request meets the one half that the coverage names, and doctor can tell which', () => {
  const seen = new Set();
  fc.assert(
    fc.property(anyConfig(), anyCase, (config, [request, rules]) => {
      const coverage = coverageOf(config, 'kyverno');
      const halves = halvesOf(rules, coverage);
      const expected = rolesFor(coverage, request);
      expect(meeting(halves, request).map(({ role }) => role)).toEqual(expected);
      const sent = requestOf(request, { version: 'v1' });
      expect(halves.map((each) => compileMatcher(each).matches(sent))).toEqual(
        halves.map(({ role }) => expected.includes(role)),
      );
      seen.add(`${request.namespace === ''} ${expected}`);
    }),
    seeded(400),
  );
  expect([...seen].sort()).toEqual([
    'false ',
    'false lease',
    'false lifeline',
    'false ordinary',
    'true lifeline',
    'true ordinary',
  ]);
});

test("so it is with the conditions by which the API server halves an owner's new webhooks", () => {
  fc.assert(
    fc.property(anyConfig(), anyCase, (config, [request]) => {
      const coverage = coverageOf(config, 'kyverno');
      const annotations = interimAnnotations(config.engines[0], coverage, 5);
      const variables = requestOf(request, { version: 'v1' }).variables();
      const roles = ['lease', 'lifeline', 'ordinary'];
      expect(roles.map((role) => compileCondition(annotations[`blackstart.io/${role}`])(variables))).toEqual(
        roles.map((role) => rolesFor(coverage, request).includes(role)),
      );
    }),
    seeded(300),
  );
});

test('a webhook with no room for a condition gets none', () => {
  const matchConditions = Array.from({ length: 64 }, (_, index) => ({ name: `c${index}`, expression: 'true' }));
  const source = normalize(webhook({ rules: [everything], matchConditions }), 'validating');
  const entries = halve(source, coverageOf(configWith(), 'kyverno'));
  expect(new Set(entries.map((entry) => conditionsFor(entry, source).length))).toEqual(new Set([64]));
});
