import { describe, expect, test } from 'vitest';
import { assess } from '../../src/mirror/assess.ts';
import { planMirrors, serviceTarget } from '../../src/mirror/build.ts';
import { PARKING_EXPRESSION } from '../../src/mirror/parking.ts';
import { configWith } from '../support/config.ts';
import { configuration, everything, webhook } from '../support/webhooks.ts';

function mirrored(webhooks, { kind = 'validating', ...keys } = {}) {
  const config = configWith(keys);
  const pair = { engine: config.engines[0], kind, name: 'source', source: configuration('source', webhooks) };
  const plan = planMirrors([pair], config);
  const mirror = plan.mirrorOf(pair, serviceTarget(config, 'CA'));
  return { ...pair, mirror, entries: mirror.webhooks, warning: plan.warning };
}

const parked = { objectSelector: { matchExpressions: [PARKING_EXPRESSION] } };
const many = (count, more) =>
  Array.from({ length: count }, (_, n) => webhook({ name: `${n}.a.io`, rules: [everything], ...more }));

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

test("strict mirrors have one entry, which leaves out only the proxy's namespace", () => {
  expect(mirrored([webhook({ timeoutSeconds: 30 })], { mirrors: { strict: true } }).entries).toMatchObject([
    {
      failurePolicy: 'Fail',
      timeoutSeconds: 30,
      namespaceSelector: { matchExpressions: [{ operator: 'NotIn', values: ['blackstart'] }] },
    },
  ]);
});

describe('the budget of 25 s', () => {
  const timeouts = ({ entries }, pattern) => [
    ...new Set(entries.filter(({ name }) => pattern.test(name)).map((entry) => entry.timeoutSeconds)),
  ];

  test.each([
    ['side by side', many(5), 'validating', 11],
    ['in turn', many(5), 'mutating', 5],
    ['in turn, though they are Ignore', many(5, { failurePolicy: 'Ignore' }), 'mutating', 5],
    ['in turn and twice', many(5, { reinvocationPolicy: 'IfNeeded' }), 'mutating', 2],
  ])('is shared by five webhooks that are called %s', (_name, webhooks, kind, seconds) => {
    const result = mirrored(webhooks, { kind });
    expect(timeouts(result, /^lifeline\.\d/)).toEqual([seconds]);
    expect(timeouts(result, /^lifeline\.leases/)).toEqual([2]);
    expect(timeouts(result, /^\d/)).toEqual([11]);
    expect(result.warning).toBeUndefined();
  });

  test('gives a warning where it cannot be kept', () => {
    expect(mirrored(many(26), { kind: 'mutating' }).warning).toContain('can wait 26 s');
  });
});

test('entry names stay valid and distinct for the longest source name', () => {
  const names = mirrored([webhook({ name: `${'a'.repeat(248)}.b.io`, rules: [everything] })]).entries.map(
    ({ name }) => name,
  );
  expect(new Set(names).size).toBe(names.length);
  expect(Math.max(...names.map(({ length }) => length))).toBe(253);
});

test.each([
  ['parked and mirrored', [webhook(parked)], true, []],
  ['not parked', [webhook()], true, ['unparked']],
  ['parked with no mirror', [webhook(parked)], false, ['unmirrored']],
  ['changed', [webhook({ ...parked, timeoutSeconds: 5 })], true, ['stale']],
])('a source that is %s has its problems named', (_name, webhooks, hasMirror, problems) => {
  const pair = mirrored([webhook()]);
  const now = { ...pair, source: configuration('source', webhooks), mirror: hasMirror ? pair.mirror : undefined };
  expect(Object.keys(assess(now).problems)).toEqual(problems);
});
