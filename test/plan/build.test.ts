import { expect, test } from 'vitest';
import { assess } from '../../src/plan/assess.ts';
import { attributes } from '../support/reviews.ts';
import { configuration, everything, mirrored, parked, webhook } from '../support/webhooks.ts';
import { meeting } from './support.ts';

test("a tenant's entry keeps the source's name, policy and conditions, and gains a second", () => {
  const matchConditions = [{ name: 'own', expression: 'true' }];
  const [entry] = mirrored([webhook({ ...parked, matchConditions })]).entries;
  expect(entry).toMatchObject({
    name: 'validate.kyverno.svc',
    failurePolicy: 'Fail',
    timeoutSeconds: 11,
    matchConditions,
  });
  expect(entry.objectSelector).toEqual({});
  expect(entry.namespaceSelector.matchExpressions[0].values).toEqual([
    'blackstart',
    'kube-node-lease',
    'kube-system',
    'kyverno',
  ]);
});

test("lifeline entries are Ignore for the API server, but keep the source's policy in their route", () => {
  const lifelines = mirrored([webhook()]).entries.filter(({ name }) => name.startsWith('lifeline.'));
  expect(lifelines).not.toEqual([]);
  for (const entry of lifelines)
    expect(entry).toMatchObject({
      failurePolicy: 'Ignore',
      clientConfig: { service: { path: '/kyverno/fail/validate' } },
    });
  expect(mirrored([webhook({ failurePolicy: 'Ignore' })]).entries[0].clientConfig.service.path).toBe(
    '/kyverno/ignore/validate',
  );
});

const manyConditions = Array.from({ length: 64 }, (_, index) => ({ name: `c${index}`, expression: 'true' }));
test.each([
  ['strict mirrors', {}, { mirrors: { strict: true } }],
  ['mirrors with no preset', {}, { presets: [] }],
  ['mirrors of a webhook with no room for a condition', { matchConditions: manyConditions }, {}],
])("%s have a lifeline for the proxy's namespace, and for no other", (_name, fields, keys) => {
  const { entries } = mirrored([webhook({ timeoutSeconds: 30, ...fields })], keys);
  const met = (namespace) => meeting(entries, attributes({ namespace }));
  expect(met('blackstart')).toMatchObject([{ failurePolicy: 'Ignore' }]);
  for (const namespace of ['kube-system', 'shop'])
    expect(met(namespace)).toMatchObject([{ failurePolicy: 'Fail', timeoutSeconds: 30 }]);
});

test('entry names stay valid and distinct for the longest source name', () => {
  const names = mirrored([webhook({ name: `${'a'.repeat(248)}.b.io`, rules: [everything] })]).entries.map(
    ({ name }) => name,
  );
  expect(new Set(names).size).toBe(names.length);
  expect(Math.max(...names.map(({ length }) => length))).toBe(253);
});

test('every entry of an unparked webhook is on standby, and none of a parked one', () => {
  const webhooks = [webhook({ name: 'a.a.io', rules: [everything] }), webhook({ name: 'b.a.io', ...parked })];
  const { entries } = mirrored(webhooks, { kind: 'mutating', standby: true });
  const of = (name) =>
    new Set(
      entries
        .filter((each) => each.name.endsWith(name))
        .map((each) => `${each.failurePolicy} ${each.clientConfig.service.path}`),
    );
  expect(of('a.a.io')).toEqual(new Set(['Ignore /kyverno/fail.standby.mutating/validate']));
  expect(of('b.a.io')).toEqual(new Set(['Fail /kyverno/fail/validate', 'Ignore /kyverno/fail/validate']));
});

const same = (mirror) => mirror;
const edited = (change) => (mirror) => ({
  ...mirror,
  webhooks: mirror.webhooks.map((each) => ({ ...each, ...change })),
});
const elsewhere = { service: { namespace: 'a', name: 'b', port: 9743, path: '/kyverno/fail/validate' } };

test.each([
  ['parked and mirrored', parked, parked, same, []],
  ['not parked', {}, {}, same, ['unparked']],
  ['parked with no mirror', parked, parked, () => undefined, ['unmirrored']],
  ['parked with an emptied mirror', parked, parked, (each) => ({ ...each, webhooks: [] }), ['unmirrored', 'stale']],
  ['parked with a mirror on standby', {}, parked, same, ['stale']],
  ['unparked with a live mirror', parked, {}, same, ['unparked', 'stale']],
  ['changed', parked, { ...parked, timeoutSeconds: 5 }, same, ['stale']],
  ['behind a mirror that was made to fail open', parked, parked, edited({ failurePolicy: 'Ignore' }), ['stale']],
  ['behind a mirror that was parked', parked, parked, edited(parked), ['stale']],
  ['behind a mirror that calls another Service', parked, parked, edited({ clientConfig: elsewhere }), ['stale']],
])('a source that is %s has its problems named', (_name, before, after, change, problems) => {
  const pair = mirrored([webhook(before)], { standby: true });
  const now = { ...pair, source: configuration('source', [webhook(after)]), mirror: change(pair.mirror) };
  expect(Object.keys(assess([now], pair.config)[0].problems)).toEqual(problems);
});

test('a mirror that is kept by hand is current while live, and falls behind a change of the rules', () => {
  const pair = mirrored([webhook()]);
  const problems = (config) => Object.keys(assess([pair], config)[0].problems);
  expect(problems(pair.config)).toEqual(['unparked']);
  expect(problems(mirrored([], { presets: ['core', 'calico'] }).config)).toEqual(['unparked', 'stale']);
});
