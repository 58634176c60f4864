import fc from 'fast-check';
import { expect, test } from 'vitest';
import { planMirrors } from '../../src/plan/mirrors.ts';
import { serviceTarget } from '../../src/plan/target.ts';
import { configWith, statesOf } from '../support/config.ts';
import { seeded } from '../support/generated.ts';
import { attributes } from '../support/reviews.ts';
import { configuration, everything, pods, webhook } from '../support/webhooks.ts';
import { anyConfig, anyRequest, boundToPodCreates, configMaps, meeting, sourcesFor } from './support.ts';

function entriesMet(config, rules, request) {
  const source = configuration('source', [webhook({ rules })]);
  const pair = { engine: config.engines[0], kind: 'validating', name: 'source', source };
  return meeting(planMirrors([pair], config).mirrorOf(pair, serviceTarget(config, '')).webhooks, request);
}

test.each([
  ['everything', 'default', 'Ignore', [everything]],
  ['only ConfigMaps', 'default', 'Ignore', [configMaps]],
  ['everything', 'shop', 'Fail', [everything]],
])('with a source on %s, a lifeline rule with no namespaces leaves %s on %s', (_name, namespace, policy, rules) => {
  const config = configWith({ rules: [{ name: 'maps', resources: ['configmaps'], lifeline: true }] });
  const request = attributes({ resource: 'configmaps', namespace });
  expect(entriesMet(config, rules, request)).toMatchObject([{ failurePolicy: policy }]);
  expect(statesOf(config, request).at(-1).rule).toBe(policy === 'Ignore' ? 'maps' : undefined);
});

const user = 'system:serviceaccount:blackstart:blackstart-controller';

test.each(['configmaps', 'secrets', 'leases.coordination.k8s.io'])(
  "no entry takes the controller's write of its %s",
  (resource) => {
    const [config, request] = [configWith(), attributes({ resource, namespace: 'blackstart', user })];
    expect(entriesMet(config, [everything], request)).toEqual([]);
    expect(new Set(statesOf(config, request).map(({ rule }) => rule))).toEqual(new Set(['own-namespace']));
  },
);

test.each([
  { namespace: 'blackstart' },
  { namespace: 'blackstart', user },
  { namespace: 'blackstart', resource: 'configmaps', user: 'system:serviceaccount:blackstart:blackstart' },
  { namespace: 'kube-system', resource: 'configmaps', user },
  { resource: 'namespaces', name: 'blackstart', operation: 'DELETE' },
])('a healthy engine checks %j, which is admitted while it or the proxy is away', (fields) => {
  const [config, request] = [configWith(), attributes(fields)];
  expect(entriesMet(config, [everything], request)).toMatchObject([{ failurePolicy: 'Ignore' }]);
  expect(statesOf(config, request).map(({ verdict }) => verdict)).toEqual([
    'passed',
    'passed',
    'failed_open',
    'failed_open',
    'failed_open',
  ]);
});

test('a pod in default meets one entry of a source that lists both pods and everything', () => {
  expect(entriesMet(configWith(), [everything, pods], attributes({ namespace: 'default' }))).toHaveLength(1);
});

test('explain says of every request what the entries of every source do with it', () => {
  const seen = new Set();
  const anyCase = anyRequest.chain((request) => fc.tuple(fc.constant(request), sourcesFor(request)));
  fc.assert(
    fc.property(anyConfig(), anyCase, (config, [request, rules]) => {
      const { verdict, rule } = statesOf(config, request).at(-1);
      const expected = rule === 'own-namespace' ? [] : [verdict === 'failed_open' ? 'Ignore' : 'Fail'];
      const met = entriesMet(config, rules, request);
      if (rule === 'drain/evictions' && boundToPodCreates(rules, request)) expect(met).toHaveLength(1);
      else expect(met.map(({ failurePolicy }) => failurePolicy)).toEqual(expected);
      seen.add(`${request.namespace === ''} ${expected}`);
    }),
    seeded(2000),
  );
  expect(seen.size, 'both policies in both scopes, and no entry').toBe(5);
});
