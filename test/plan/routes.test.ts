import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { explain } from '../../src/advice/explain/explain.ts';
import { Configurations, selectorMatches } from '../../src/objects/webhooks.ts';
import { assess } from '../../src/plan/assess.ts';
import { planMirrors } from '../../src/plan/mirrors.ts';
import { enginePathOf, isDirect, routeOf } from '../../src/plan/names.ts';
import { unmirroredWebhooks } from '../../src/plan/source.ts';
import { serviceTarget } from '../../src/plan/target.ts';
import { installedIn, strandedBy } from '../../src/plan/traces.ts';
import { podWebhookServices } from '../../src/recovery/wake.ts';
import { RuleSet } from '../../src/verdict/match.ts';
import { configWith } from '../support/config.ts';
import { seeded } from '../support/generated.ts';
import { attributes } from '../support/reviews.ts';
import {
  configuration,
  everything,
  parked,
  parkedByLabel,
  pods,
  registeredInPlace,
  webhook,
} from '../support/webhooks.ts';
import { anyConfig, anyRequest, configMaps, meeting, NAMESPACES, sourcesFor } from './support.ts';

const service = { namespace: 'kyverno', name: 'kyverno-svc', path: '/validate/fail' };
const clientConfig = { service, caBundle: 'RU5HSU5F' };
const canary = { object: { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'bad' } } };
const all = configWith({ mirrors: { route: 'all' } });
const covered = (keys) => configWith({ mirrors: { route: 'covered' }, ...keys });

function planned(config, fields, { kind = 'validating', namespaces = NAMESPACES, mayStandBy = false } = {}) {
  const source = configuration('source', [webhook({ clientConfig, ...parked, ...fields })]);
  const pair = { engine: config.engines[0], kind, name: 'source', source };
  const { mirrorOf, detours } = planMirrors([pair], config, () => mayStandBy, { namespaces });
  const mirror = mirrorOf(pair, serviceTarget(config, 'CA'));
  const routeFor = (request) => meeting(mirror.webhooks, attributes(request)).map(wayOf).join();
  return { pair: { ...pair, mirror }, entries: mirror.webhooks, detours, routeFor };
}

const wayOf = (entry) => (entry.clientConfig.service.name === service.name ? 'direct' : 'proxy');

test("a tenant's pod meets the source's own call, with no condition and no second added", () => {
  const { entries } = planned(covered(), { rules: [everything], timeoutSeconds: 7, failurePolicy: 'Ignore' });
  const [entry, ...others] = meeting(entries, attributes({ namespace: 'shop' }));
  expect(others).toEqual([]);
  expect(entry).toMatchObject({ clientConfig, timeoutSeconds: 7, failurePolicy: 'Ignore', objectSelector: {} });
  expect(entry).not.toHaveProperty('matchConditions');
  expect([routeOf(entry), enginePathOf(entry)], 'though its path reads as a route').toEqual([undefined, service.path]);
});

test.each([
  ['pods', [pods], 'direct'],
  ['pods and Services', [{ ...pods, resources: ['pods', 'services'] }], 'direct'],
  ['everything', [everything], 'proxy'],
])('with a source on %s, the way of a pod in default is as its rules allow', (_name, rules, route) => {
  expect(planned(covered(), { rules }).routeFor({ namespace: 'default' })).toBe(route);
});

test.each([
  ['by default', {}, {}, 'direct'],
  ['by default with a canary', { canary }, {}, 'proxy'],
  ['under covered with a canary', { canary }, { route: 'covered' }, 'direct'],
  ['under all', {}, { route: 'all' }, 'proxy'],
])("%s, a tenant's pod takes its way", (_name, engine, mirrors, route) => {
  const config = configWith({ engines: [{ name: 'kyverno', type: 'kyverno', ...engine }], mirrors });
  expect(planned(config, {}).routeFor({ namespace: 'shop' })).toBe(route);
});

test('by default, a mirror that is kept by hand is current under either route', () => {
  const config = configWith();
  for (const { pair } of [planned(all, {}), planned(config, {})])
    expect(assess([{ ...pair, engine: config.engines[0] }], config)[0].problems).toEqual({});
});

test('a glob stands for the namespaces that exist, and one that comes later goes direct', () => {
  const config = covered({ rules: [{ name: 'teams', namespaces: ['team-*'] }] });
  const { routeFor } = planned(config, {}, { namespaces: ['team-a', 'shop'] });
  expect(['team-a', 'team-b', 'shop'].map((namespace) => routeFor({ namespace }))).toEqual([
    'proxy',
    'direct',
    'direct',
  ]);
});

describe('a rule with no namespaces', () => {
  const both = { ...pods, resources: ['pods', 'configmaps'], operations: ['*'] };
  const events = (group) => ({ ...pods, apiGroups: [group], resources: ['events'] });

  test.each([
    ['a resource that the source names', [both], {}, 'proxy'],
    ['not the resource beside it', [both], { resource: 'pods' }, 'direct'],
    ['not another operation', [both], { operation: 'DELETE' }, 'direct'],
    ['nothing out of a wildcard', [everything], {}, 'direct'],
    ['nothing that a wildcard would match again', [configMaps, everything], {}, 'direct'],
    ['all the same in a covered namespace', [everything], { namespace: 'flux-system' }, 'proxy'],
    ['Events if they come in one group', [events('')], { resource: 'events' }, 'proxy'],
    [
      'not if the other would match them again',
      [events(''), events('events.k8s.io')],
      { resource: 'events' },
      'direct',
    ],
  ])('takes %s', (_name, rules, request, route) => {
    const rule = { name: 'maps', resources: ['configmaps', 'events'], operations: ['CREATE'] };
    const { routeFor } = planned(covered({ presets: ['core', 'flux'], rules: [rule] }), { rules });
    expect(routeFor({ resource: 'configmaps', namespace: 'shop', ...request })).toBe(route);
  });
});

test.each([
  ['on standby', { objectSelector: {} }, { mayStandBy: true }, undefined],
  ['that mutates and is not parked', { objectSelector: {} }, { kind: 'mutating' }, 'mutated twice'],
  ['with no CA', { clientConfig: { service } }, {}, 'no caBundle'],
  ['with a URL', { clientConfig: { url: 'https://engine.example', caBundle: 'Q0E=' } }, {}, 'by a URL'],
])('a webhook %s stays on the proxy', (_name, fields, options, why) => {
  const { entries, detours } = planned(covered(), fields, options);
  expect(entries).toEqual(planned(all, fields, options).entries);
  expect(detours).toEqual(why ? [expect.stringContaining(why)] : []);
  expect(planned(configWith(), fields, options), 'and under the default, in silence').toMatchObject({
    entries,
    detours: [],
  });
});

test('a direct mutating entry leaves labelled objects to a source that is parked by label, but still takes a CONNECT, which has no labels', () => {
  const { entries } = planned(covered(), { rules: [everything], ...parkedByLabel }, { kind: 'mutating' });
  const selectorsFor = (request) => meeting(entries, attributes(request)).map(({ objectSelector }) => objectSelector);
  const [selector] = selectorsFor({ namespace: 'shop' });
  expect([{}, { 'blackstart.io/parked': '' }].map((labels) => selectorMatches(selector, labels))).toEqual([
    true,
    false,
  ]);
  expect(selectorsFor({ namespace: 'shop', resource: 'pods/exec', operation: 'CONNECT' })).toEqual([{}]);
});

test('no label gets an object past a mutating entry once the controller has parked its source, or in place', () => {
  const config = covered({ engines: [{ name: 'kyverno', type: 'kyverno', configurations: { mutating: 'source' } }] });
  const inPlace = (fields) =>
    registeredInPlace(config, configuration('source', [webhook({ clientConfig, ...fields })]), { kind: 'mutating' });
  const labels = { 'blackstart.io/parked': '', 'blackstart.io/replaced': '' };
  const { pair, entries } = planned(config, {}, { kind: 'mutating' });
  for (const webhooks of [
    [...pair.source.webhooks, ...entries],
    inPlace({}).webhooks,
    inPlace(parkedByLabel).webhooks,
  ]) {
    const met = meeting(webhooks, attributes({ namespace: 'shop' }));
    expect(met.filter(({ objectSelector }) => selectorMatches(objectSelector, labels)).map(isDirect)).toEqual([true]);
  }
});

describe('a mirror with direct entries', () => {
  const config = covered({ engines: [{ name: 'kyverno', type: 'kyverno', configurations: { validating: 'source' } }] });
  const { pair } = planned(config, {});
  const { source, mirror } = pair;
  const inCluster = (...objects) => new Configurations(objects.map((object) => ({ kind: 'validating', object })));

  test("is current, until the route or the engine's CA changes", () => {
    expect(assess([pair], config)).toMatchObject([{ route: 'covered', problems: {} }]);
    const rotated = configuration('source', [{ ...source.webhooks[0], clientConfig: { service, caBundle: 'TkVX' } }]);
    for (const [{ problems }] of [
      assess([{ ...pair, engine: all.engines[0] }], all),
      assess([{ ...pair, source: rotated }], config),
    ])
      expect(Object.keys(problems)).toEqual(['stale']);
  });

  test("does not have the engine's Service taken for the proxy's", () => {
    const managed = { ...mirror.metadata, labels: { 'app.kubernetes.io/managed-by': 'blackstart' } };
    const configurations = inCluster(source, { ...mirror, metadata: managed });
    expect(strandedBy(config, configurations)).toEqual([]);
    expect(strandedBy({ ...config, listen: { port: 1 } }, configurations)).toHaveLength(1);
    expect(installedIn(configurations)).toBe('blackstart');
    expect(unmirroredWebhooks(source, { ...mirror, webhooks: mirror.webhooks.filter(isDirect) })).toEqual([]);
  });

  test('does not keep wake waiting for the proxy', () => {
    expect(podWebhookServices(inCluster(mirror))).toEqual([{ namespace: 'kyverno', name: 'kyverno-svc' }]);
  });
});

test('every request meets one entry, keeps its rule and its lifeline, and goes the way that explain says', () => {
  const seen = new Set();
  const anyCase = anyRequest.chain((request) => fc.tuple(fc.constant(request), sourcesFor(request)));
  const anyKind = fc.constantFrom('validating', 'mutating');
  fc.assert(
    fc.property(anyConfig('covered', ['s*', '*-system']), anyCase, anyKind, (config, [request, rules], kind) => {
      const { pair, entries } = planned(config, { rules }, { kind });
      const met = meeting(entries, request);
      const underAll = planned({ ...config, engines: [{ ...config.engines[0], route: 'all' }] }, { rules }, { kind });
      const policies = (some) => some.map(({ failurePolicy }) => failurePolicy);
      expect(policies(met)).toEqual(policies(meeting(underAll.entries, request)));
      expect(assess([pair], config)[0].problems).toEqual({});
      if (met.length === 0) return;

      const route = wayOf(met[0]);
      const [byRules] = explain(config, config.engines[0], request);
      expect(explain(config, config.engines[0], request, [pair])).toMatchObject([{ route }]);
      expect([route, 'either']).toContain(byRules.route);
      if (new RuleSet(config.rules, 'kyverno').matching(request).some(({ namespaces }) => namespaces))
        expect(route).toBe('proxy');
      seen.add(`${byRules.route} ${route}`);
    }),
    seeded(800),
  );
  expect([...seen].sort()).toEqual(['direct direct', 'either direct', 'either proxy', 'proxy proxy']);
});
