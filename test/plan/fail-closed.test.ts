import { expect, test } from 'vitest';
import { isEntry, withoutEntries } from '../../src/plan/in-place.ts';
import { routeOf } from '../../src/plan/names.ts';
import { configWith } from '../support/config.ts';
import { attributes } from '../support/reviews.ts';
import { configuration, mirrored, parked, registeredInPlace, webhook } from '../support/webhooks.ts';
import { meeting } from './support.ts';

const service = { namespace: 'mesh', name: 'mesh' };
const injector = (keys) =>
  webhook({ clientConfig: { service, caBundle: 'RU5HSU5F' }, failurePolicy: 'Ignore', objectSelector: {}, ...keys });
const settings = (failurePolicy, route = 'all') => ({
  engines: [{ name: 'mesh', service, configurations: { mutating: 'source' }, failurePolicy }],
  presets: ['core'],
  mirrors: { route },
});
const source = () => configuration('source', [injector()], 'Mutating');
const metBy = (entries, namespace) => meeting(entries, attributes({ namespace }));
const policiesIn = (entries, namespace) => metBy(entries, namespace).map(({ failurePolicy }) => failurePolicy);

const REGISTRATIONS = {
  'in a mirror': (keys) => mirrored([injector(parked)], { kind: 'mutating', ...keys }).entries,
  'in place': (keys) => registeredInPlace(configWith(keys), source(), { kind: 'mutating' }).webhooks.filter(isEntry),
};

test.each(Object.keys(REGISTRATIONS))("%s, tenants' entries fail closed and lifelines stay open", (how) => {
  const entriesWith = REGISTRATIONS[how];
  for (const route of ['all', 'covered']) {
    expect(policiesIn(entriesWith(settings(undefined, route)), 'shop')).toEqual(['Ignore']);
    expect(policiesIn(entriesWith(settings('Fail', route)), 'shop')).toEqual(['Fail']);
    expect(policiesIn(entriesWith(settings('Fail', route)), 'kube-system')).toEqual(['Ignore']);
  }
  const told = (failurePolicy) => routeOf(metBy(entriesWith(settings(failurePolicy)), 'shop')[0]).policy;
  expect([told(undefined), told('Fail')]).toEqual(['ignore', 'fail']);
});

test('entries on standby are the same with the key as without it', () => {
  const standingBy = (failurePolicy) =>
    mirrored([injector()], { kind: 'mutating', standby: true, ...settings(failurePolicy) }).entries;
  expect(standingBy('Fail').map((each) => routeOf(each).standby)).toContain('mutating');
  expect(standingBy('Fail')).toEqual(standingBy(undefined));
});

test("in place, the source keeps its own policy, and an annotation tells the API server's interim entries", () => {
  const stored = (failurePolicy) =>
    registeredInPlace(configWith(settings(failurePolicy)), source(), { kind: 'mutating' });
  const key = 'mesh.blackstart.io/failure-policy';
  expect([undefined, 'Fail'].map((each) => stored(each).metadata.annotations[key])).toEqual([undefined, 'Fail']);
  expect(stored('Fail').webhooks[0].failurePolicy).toBe('Ignore');
  expect(withoutEntries(stored('Fail')).webhooks.map(({ failurePolicy }) => failurePolicy)).toEqual(['Ignore']);
});

test.each(['Ignore', 'fail', true])('failurePolicy: %s is refused, with the value that is allowed', (value) => {
  expect(() => configWith(settings(value))).toThrow(/failurePolicy.*Fail/);
});
