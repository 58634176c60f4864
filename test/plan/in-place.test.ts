import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { isParked } from '../../src/engines/parking.ts';
import { Configurations } from '../../src/objects/webhooks.ts';
import { assess } from '../../src/plan/assess.ts';
import {
  asStored,
  isEntry,
  isParkedAsItShouldBe,
  mirrorsInside,
  RELEASE_ANNOTATION,
  withEntries,
  withoutEntries,
} from '../../src/plan/in-place.ts';
import { planMirrors } from '../../src/plan/mirrors.ts';
import { inPlaceParts, isDirect, LONGEST_NAME } from '../../src/plan/names.ts';
import { allPairs } from '../../src/plan/source.ts';
import { keysIn, serviceTarget } from '../../src/plan/target.ts';
import { strandedBy } from '../../src/plan/traces.ts';
import { podWebhookServices } from '../../src/recovery/wake.ts';
import { configWith } from '../support/config.ts';
import { seeded } from '../support/generated.ts';
import { configuration, everything, parked, parkedByLabel, registeredInPlace, webhook } from '../support/webhooks.ts';
import { anyConfig, anyRequest, meeting, NAMESPACES, sourcesFor } from './support.ts';

const serviceOf = (name) => ({ namespace: name, name });
const engineOf = (name, keys) => ({
  name,
  service: serviceOf(name),
  configurations: { validating: 'source', mutating: 'source' },
  ...keys,
});
const hook = (name, server = name, keys = {}) =>
  webhook({
    name: `${name}.example.com`,
    clientConfig: { service: { ...serviceOf(server), path: `/${name}` }, caBundle: 'RU5HSU5F' },
    objectSelector: {},
    ...keys,
  });
const sourceOf = (...webhooks) => ({
  ...configuration('source', webhooks),
  metadata: { name: 'source', annotations: { 'cert-manager.io/inject-ca-from': 'a/a' } },
});
const clusterOf = (object, kind = 'validating') => new Configurations([{ kind, object }]);
const parkedIn = ({ webhooks }) => webhooks.filter(isParked).map(({ name }) => name.split('.')[0]);
const statusesOf = (config, stored) =>
  assess(allPairs(config, clusterOf(stored).find), config).filter(({ exists }) => exists);

const alone = configWith({ engines: [engineOf('a')] });

describe('entries in place', () => {
  const selective = {
    objectSelector: { matchLabels: { a: 'b' }, matchExpressions: [{ key: 'c', operator: 'Exists' }] },
  };
  const source = sourceOf(hook('one', 'a'), hook('two', 'a', selective));

  test('are read back as the mirror that was written, and leave no trace when they are taken out', () => {
    const pair = { engine: alone.engines[0], kind: 'validating', name: 'source', source, inPlace: source };
    const mirror = planMirrors([pair], alone).mirrorOf(pair, serviceTarget(alone, 'CA'));
    const written = withEntries('validating', source, 'a', mirror);
    const stored = asStored(written);
    expect([written, stored].map(parkedIn)).toEqual([[], ['one', 'two']]);
    expect([written, stored].map(isParkedAsItShouldBe)).toEqual([false, true]);

    const { 'admissions.enforcer/disabled': _, ...annotations } = mirror.metadata.annotations;
    expect([...mirrorsInside(stored).keys()]).toEqual(['a']);
    expect(mirrorsInside(stored).get('a').webhooks).toEqual(mirror.webhooks);
    expect(mirrorsInside(stored).get('a').metadata.annotations).toEqual(annotations);
    expect(withEntries('validating', stored, 'a', mirror)).toEqual(stored);

    const asked = { ...stored.metadata, annotations: { ...stored.metadata.annotations, [RELEASE_ANNOTATION]: '' } };
    expect(withoutEntries({ ...stored, metadata: asked })).toEqual(source);
    expect(asStored(withEntries('validating', stored, 'a', undefined))).toEqual(source);
  });

  test("leave the parking that the engine's values hold", () => {
    const declared = sourceOf(hook('one', 'a', parkedByLabel));
    expect(withoutEntries(registeredInPlace(alone, declared))).toEqual(declared);
  });

  test.each([
    ['validating', ['one', 'other', 'two', 'for one', 'for two']],
    ['mutating', ['one', 'for one', 'other', 'two', 'for two']],
  ])('of a %s configuration with a webhook that has none are in the order %j', (kind, expected) => {
    const orderOf = (...webhooks) =>
      registeredInPlace(alone, sourceOf(...webhooks), { kind })
        .webhooks.map(({ name }) => (inPlaceParts(name) ? `for ${inPlaceParts(name).webhook}` : name).split('.')[0])
        .filter((each, index, all) => each !== all[index - 1]);
    expect(orderOf(hook('one', 'a'), hook('other'), hook('two', 'a'))).toEqual(expected);
    expect(orderOf(hook('one', 'a'), hook('two', 'a'))).toEqual(['one', 'two', 'for one', 'for two']);
  });

  test('take each request once, and as a mirror would', () => {
    const anyCase = fc.record({
      config: fc.constantFrom('all', 'covered').chain((route) => anyConfig(route, ['s*'])),
      kind: fc.constantFrom('validating', 'mutating'),
      failurePolicy: fc.constantFrom('Fail', 'Ignore'),
      failover: fc.boolean(),
      met: anyRequest.chain((request) => fc.tuple(fc.constant(request), sourcesFor(request))),
    });
    const seen = new Set();
    fc.assert(
      fc.property(anyCase, ({ config, kind, failurePolicy, failover, met: [request, rules] }) => {
        const [engine] = config.engines;
        const [name] = engine.configurations[kind];
        const own = webhook({ rules, failurePolicy, clientConfig: { service: engine.service, caBundle: 'RU5HSU5F' } });
        const state = { namespaces: NAMESPACES, failsOver: () => failover };
        const pair = { engine, kind, name, source: configuration(name, [{ ...own, ...parked }]) };
        const mirror = planMirrors([pair], config, undefined, state).mirrorOf(pair, serviceTarget(config, 'CA'));
        const { webhooks } = registeredInPlace(config, configuration(name, [own]), { kind, ...state });
        const called = (all) => meeting(all, request).filter((each) => !isParked(each));
        const unnamed = (all) => called(all).map(({ name: _, ...rest }) => rest);
        expect(unnamed(webhooks)).toEqual(unnamed(mirror.webhooks));
        expect(new Set(webhooks.map((each) => each.name)).size).toBe(webhooks.length);
        seen.add(
          called(webhooks)
            .map((each) => `${each.failurePolicy} ${isDirect(each)}`)
            .join(),
        );
      }),
      seeded(200),
    );
    expect([...seen].sort()).toEqual(['', 'Fail false', 'Fail true', 'Ignore false', 'Ignore true']);
  });

  test('hold the whole name of their webhook, and one whose name is too long stays as it is', () => {
    const config = configWith({ engines: [engineOf('a')], presets: ['core', 'drain'], mirrors: { route: 'covered' } });
    const names = [150, 187, 188, LONGEST_NAME].map((length) => '.example.com'.padStart(length, 'x'));
    const long = sourceOf(...names.map((name) => hook('one', 'a', { name, rules: [everything] })));
    for (const failover of [false, true]) {
      const { webhooks } = registeredInPlace(config, long, { failsOver: () => failover });
      expect(webhooks.filter(isParked).map(({ name }) => name)).toEqual(names.slice(0, 2));
      expect(Math.max(...webhooks.filter(isEntry).map(({ name }) => name.length))).toBeLessThanOrEqual(LONGEST_NAME);
    }
    expect(statusesOf(config, registeredInPlace(config, long))[0].problems).toEqual({
      unparked: expect.stringContaining(names[2]),
    });
  });

  test("are not made for a URL beside the engine's Service, which the proxy would hand to the wrong server", () => {
    const stranger = hook('two', 'a', { clientConfig: { url: 'https://elsewhere.example.com' } });
    const { webhooks } = registeredInPlace(alone, sourceOf(hook('one', 'a'), stranger));
    expect(webhooks.filter((each) => !isEntry(each)).map(isParked)).toEqual([true, false]);
  });

  test('give their key to the proxy', () => {
    const key = { serial: 7, value: 'seven' };
    expect(keysIn(clusterOf(registeredInPlace(alone, source, { key })))).toEqual([key]);
  });

  test.each([
    ['drops the engine', { name: 'other' }, [/^source sends writes to engine "a", which the new config drops/]],
    ['drops the source', { configurations: { validating: 'other' } }, [/a source that the new config drops/]],
    ['excepts a webhook, which is then unparked', { exceptWebhooks: 'one.example.com' }, []],
    ['changes nothing', {}, []],
  ])('and a config that %s', (_name, keys, reasons) => {
    const config = configWith({ engines: [engineOf('a', keys)] });
    expect(strandedBy(config, clusterOf(registeredInPlace(alone, source)))).toEqual(
      reasons.map((each) => expect.stringMatching(each)),
    );
  });
});

describe('two engines in one configuration', () => {
  const exceptWebhooks = (...names) => ({ exceptWebhooks: names.map((name) => `${name}.example.com`) });
  const engines = [engineOf('a', exceptWebhooks('b', 'c')), engineOf('b', exceptWebhooks('a', 'c'))];
  const config = configWith({ engines, mirrors: { route: 'covered' } });
  const source = sourceOf(hook('a'), hook('b'), hook('c'));
  const stored = registeredInPlace(config, source);

  test('each have their own entries, and no problem', () => {
    const pairs = allPairs(config, clusterOf(stored).find).filter(({ inPlace }) => inPlace);
    const covered = ({ mirror }) => [...new Set(mirror.webhooks.map(({ name }) => inPlaceParts(name).webhook))];
    expect(pairs.map(covered)).toEqual([['a.example.com'], ['b.example.com']]);
    expect(parkedIn(stored)).toEqual(['a', 'b']);
    expect(statusesOf(config, stored).map(({ inPlace, problems }) => [inPlace, problems])).toEqual([
      [true, {}],
      [true, {}],
    ]);
  });

  const left = asStored(withEntries('validating', stored, 'a', undefined));

  test('are withdrawn one at a time', () => {
    expect(parkedIn(left)).toEqual(['b']);
    expect([...mirrorsInside(left)]).toEqual([['b', mirrorsInside(stored).get('b')]]);
  });

  test("and the one that is withdrawn does not take the other's parking for policy that is off", () => {
    expect(statusesOf(config, left).map(({ problems }) => Object.keys(problems))).toEqual([['unparked'], []]);
  });

  test('never both call a webhook that both claim', () => {
    const rivals = configWith({ engines: [engineOf('a'), engineOf('b', { service: serviceOf('a') })] });
    const { webhooks } = registeredInPlace(rivals, sourceOf(hook('a')));
    expect(new Set(webhooks.filter(isEntry).map(({ name }) => inPlaceParts(name).engine)).size).toBe(1);
  });

  test("leave tenants' pods waiting for a third server there, and not for the proxy", () => {
    expect(podWebhookServices(clusterOf(stored))).toEqual(['a', 'b', 'c'].map(serviceOf));
  });
});
