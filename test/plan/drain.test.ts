import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { explain } from '../../src/advice/explain/explain.ts';
import { isDirect } from '../../src/plan/names.ts';
import { seeded } from '../support/generated.ts';
import { attributes } from '../support/reviews.ts';
import { everything, mirrored, parked, parkedByLabel, pods, webhook } from '../support/webhooks.ts';
import { configMaps, controller, KUBELET, meeting, sourcesFor } from './support.ts';

const NAME = 'validate.kyverno.svc';
const clientConfig = { ...webhook().clientConfig, caBundle: 'RU5HSU5F' };
const classic = { ...pods, resources: ['pods', 'pods/ephemeralcontainers'], operations: ['*'] };
const gatekeeper = { ...everything, resources: ['*', 'pods/eviction'], operations: ['CREATE', 'UPDATE'] };

function planned(rules, route, { fields, ...keys } = {}) {
  const settings = { presets: ['core', 'drain'], mirrors: { route }, ...keys };
  const pair = mirrored([webhook({ clientConfig, ...parked, rules, ...fields })], settings);
  const met = (request) => meeting(pair.entries, attributes({ namespace: 'shop', ...request }));
  const ways = (request) =>
    explain(pair.config, pair.config.engines[0], attributes({ namespace: 'shop', ...request }), [pair]);
  return { ...pair, met, ways, prefixesFor: (request) => prefixesOf(met(request)) };
}

const prefixesOf = (entries) => entries.map(({ name }) => name.slice(0, -NAME.length));
const eviction = { resource: 'pods/eviction' };
const removal = { operation: 'DELETE', ...KUBELET };
const status = { resource: 'pods/status', operation: 'UPDATE', ...KUBELET };
const finalizer = { operation: 'UPDATE', ...controller('job-controller') };
const jobStatus = { ...finalizer, resource: 'jobs.batch/status' };

test.each([
  ['all', [classic], ['', 'lifeline.drain.', 'drain.', 'lifeline.', 'system.', 'cluster.']],
  ['covered', [classic], ['to-engine.', 'lifeline.drain.', 'to-engine.drain.', 'lifeline.', 'system.', 'cluster.']],
])('a classic source under %s gets these entries', (route, rules, prefixes) => {
  expect(prefixesOf(planned(rules, route).entries)).toEqual(prefixes);
});

describe.each(['all', 'covered'])('under %s', (route) => {
  const guard = route === 'all' ? 'drain.' : 'to-engine.drain.';

  test.each([
    ['pods', [classic], [removal, finalizer]],
    ['pods and Services', [{ ...classic, resources: ['pods', 'services'] }], [removal, finalizer]],
    ['* and evictions', [gatekeeper], [eviction, finalizer]],
    ['pods/*', [{ ...classic, resources: ['pods/*'] }], [removal, status, finalizer]],
    ['everything', [everything], [removal, status, finalizer, jobStatus]],
  ])("a source on %s has a lifeline for a drain's requests in every namespace", (_name, rules, requests) => {
    const { met } = planned(rules, route);
    for (const namespace of ['shop', 'default', 'kube-system'])
      for (const request of requests)
        expect(met({ namespace, ...request })).toMatchObject([
          {
            name: expect.stringMatching(/^lifeline\./),
            failurePolicy: 'Ignore',
            clientConfig: { service: { name: 'blackstart' } },
          },
        ]);
  });

  test("a person's delete or update meets the guard, which keeps the source's policy", () => {
    const { met } = planned([everything], route);
    for (const operation of ['DELETE', 'UPDATE'])
      expect(met({ operation })).toMatchObject([{ name: guard + NAME, failurePolicy: 'Fail' }]);
  });

  test("the lifeline of a wildcard is narrowed to a drain's resources", () => {
    const { rules } = planned([everything], route).entries.find(({ name }) => name === `lifeline.drain.${NAME}`);
    expect(rules.map(({ apiGroups, resources, operations }) => `${apiGroups} ${resources} ${operations}`)).toEqual([
      ' pods UPDATE,DELETE',
      ' pods/status UPDATE',
      'batch jobs/status UPDATE',
    ]);
  });

  test.each([[['*/*']], [['pods/*']]])('evictions stay with pod creates under %j, and explain says so', (resources) => {
    const { met, ways } = planned([{ ...everything, resources }], route);
    expect(met(eviction)).toEqual(met({}));
    expect(met(eviction)).toMatchObject([{ failurePolicy: 'Fail' }]);
    expect(ways(eviction)).toMatchObject([{ why: expect.stringContaining('CREATE on */* or pods/*') }]);
  });

  test("a tenant's pod create meets the conditions that it meets without the preset, and those only in default", () => {
    const conditionsOn = (rules, presets, namespace) => {
      const { entries } = planned(rules, route, { presets });
      const conditional = entries.filter(({ matchConditions }) => matchConditions);
      const bare = conditional.map((entry) => ({ ...entry, matchConditions: [] }));
      return prefixesOf(meeting(bare, attributes({ namespace })));
    };
    const anySource = fc
      .constantFrom({}, eviction, removal, status, jobStatus)
      .chain((request) => sourcesFor(attributes(request)));
    fc.assert(
      fc.property(anySource, (rules) => {
        expect(conditionsOn(rules, ['core', 'drain'], 'shop')).toEqual([]);
        expect(conditionsOn(rules, ['drain'], 'default')).toEqual([]);
        expect(conditionsOn(rules, ['core', 'drain'], 'default')).toEqual(conditionsOn(rules, ['core'], 'default'));
      }),
      seeded(150),
    );
    const services = [{ ...classic, resources: ['pods', 'services'] }];
    expect(conditionsOn(services, ['core', 'drain'], 'default')).toEqual([]);
  });

  test('a source that a drain does not meet keeps its mirror', () => {
    const rules = [pods, { ...configMaps, operations: ['*'] }];
    expect(planned(rules, route).entries).toEqual(planned(rules, route, { presets: ['core'] }).entries);
  });

  test('neither strict mirrors nor a source with 64 conditions get a lifeline or a condition', () => {
    const matchConditions = Array.from({ length: 64 }, (_, n) => ({ name: `c${n}`, expression: 'true' }));
    for (const options of [{ mirrors: { route, strict: true } }, { fields: { matchConditions } }]) {
      const { met, ways } = planned([classic], route, options);
      for (const request of [removal, { operation: 'DELETE' }]) {
        expect(met(request)).toMatchObject([
          { failurePolicy: 'Fail', clientConfig: { service: { name: 'blackstart' } } },
        ]);
        expect(met(request)[0].matchConditions).toEqual(options.fields?.matchConditions);
        expect(ways(request)).toMatchObject([{ route: 'proxy' }]);
      }
    }
  });

  test('on standby, every entry is Ignore and calls the proxy', () => {
    const { entries } = planned([classic], route, { standby: true, fields: { objectSelector: {} } });
    expect(prefixesOf(entries)).toContain('drain.');
    expect(entries.filter((entry) => isDirect(entry) || entry.failurePolicy !== 'Ignore')).toEqual([]);
  });
});

test('an Event meets one entry where wildcards take both of its groups', () => {
  const inGroup = (group) => ({ ...everything, apiGroups: [group], resources: ['*'] });
  const { prefixesFor } = planned([inGroup(''), inGroup('events.k8s.io')], 'all');
  for (const resource of ['events', 'events.events.k8s.io'])
    expect(prefixesFor({ resource, operation: 'UPDATE' })).toEqual(['drain.']);
});

test('under covered, the guard calls the proxy where another rule may match', () => {
  const rules = [{ name: 'glass', namespaces: ['storage'], operations: ['CREATE', 'UPDATE', 'DELETE'] }];
  const { prefixesFor } = planned([classic], 'covered', { rules });
  expect(prefixesFor({ namespace: 'storage', operation: 'DELETE' })).toEqual(['drain.covered.']);
  expect(prefixesFor({ namespace: 'storage', ...removal })).toEqual(['lifeline.drain.']);
  expect(prefixesFor({ namespace: 'storage' })).toEqual(['covered.']);
});

test('a direct mutating guard leaves labelled objects only to a source that is parked by label', () => {
  const selectorsWith = (fields) =>
    planned([classic], 'covered', { kind: 'mutating', fields })
      .met({ operation: 'UPDATE' })
      .map(({ objectSelector }) => objectSelector);
  expect(selectorsWith(parkedByLabel)).toEqual([
    { matchExpressions: [{ key: 'blackstart.io/parked', operator: 'DoesNotExist' }] },
  ]);
  expect(selectorsWith(parked)).toEqual([{}]);
});
