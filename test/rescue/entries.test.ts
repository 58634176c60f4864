import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Coverage } from '../../src/admission/coverage.ts';
import { isParked } from '../../src/engines/parking.ts';
import { rescuedSince, rescuedWebhooks, rescueEntriesIn, withoutRescue } from '../../src/objects/rescued.ts';
import { Configurations } from '../../src/objects/webhooks.ts';
import { assess } from '../../src/plan/assess.ts';
import { LONGEST_NAME } from '../../src/plan/names.ts';
import { rescueEntries, withRescue } from '../../src/plan/rescue.ts';
import { allPairs } from '../../src/plan/source.ts';
import { compileRule } from '../../src/verdict/match.ts';
import { anyConfig, anyRequest, sourcesFor } from '../plan/support.ts';
import { configWith } from '../support/config.ts';
import { seeded } from '../support/generated.ts';
import { configuration, everything, mirrored, parked, registeredInPlace, webhook } from '../support/webhooks.ts';
import { called, SINCE } from './support.ts';

const GATEKEEPER = 'gatekeeper-validating-webhook-configuration';
const service = { namespace: 'guard', name: 'guard' };
const ENGINE = { service: { ...service, path: '/check' }, caBundle: 'RU5HSU5F' };
const engines = [{ name: 'guard', service, configurations: { validating: 'source', mutating: 'source' } }];
const config = configWith({ engines, presets: ['core', 'drain'] });

/** With the defaults that the API server fills in. */
const hook = (name, keys) =>
  webhook({
    name: `${name}.example.com`,
    clientConfig: ENGINE,
    failurePolicy: 'Fail',
    timeoutSeconds: 10,
    namespaceSelector: {},
    objectSelector: {},
    ...keys,
  });

const sourceOf = (webhooks, { kind = 'validating', name = 'source' } = {}) => ({
  kind,
  object: configuration(name, webhooks, kind === 'mutating' ? 'Mutating' : 'Validating'),
});

/** Splits these of its webhooks, and gives the result as the API server would. */
function rescued(source, chosen = source.object.webhooks, rules = config.rules) {
  const webhooks = chosen.map((each) => ({ configuration: source, webhook: each, clientConfig: ENGINE }));
  return JSON.parse(JSON.stringify(withRescue(source, rescueEntries(webhooks, rules, SINCE))));
}

const among = (...values) => fc.constantFrom(...values);
const anyKind = among('validating', 'mutating');
const anyWebhooks = fc
  .array(
    fc.record(
      {
        failurePolicy: among('Fail', 'Ignore'),
        timeoutSeconds: among(1, 10, 30),
        rules: among([everything], webhook().rules),
        objectSelector: among(
          {},
          { matchLabels: { a: 'b' } },
          { matchExpressions: [{ key: 'c', operator: 'Exists' }] },
        ),
        matchConditions: among([{ name: 'own', expression: 'true' }]),
      },
      { requiredKeys: [] },
    ),
    { minLength: 1, maxLength: 4 },
  )
  .map((all) => all.map((keys, index) => hook(`w${index}`, keys)));

const anySource = fc
  .tuple(anyWebhooks, anyKind, among('source', GATEKEEPER))
  .map(([webhooks, kind, name]) => sourceOf(webhooks, { kind, name }));

const anyInstalled = fc
  .tuple(anyWebhooks, anyKind, fc.boolean(), fc.boolean())
  .map(([webhooks, kind, inPlace, failover]) => {
    const object = inPlace
      ? registeredInPlace(config, sourceOf(webhooks, { kind }).object, { kind, failover })
      : mirrored(
          webhooks.map((each) => ({ ...each, ...parked })),
          { kind, engines, presets: ['core', 'drain'] },
        ).mirror;
    return { kind, object: JSON.parse(JSON.stringify(object)) };
  });

const withSomeChosen = (sources) =>
  sources.chain((source) => {
    const active = source.object.webhooks.filter((each) => !isParked(each));
    return fc.tuple(fc.constant(source), fc.subarray(active, { minLength: 1 }));
  });

describe('undoing a rescue', () => {
  test.each([
    ["an owner's webhooks", anySource],
    ["Blackstart's entries, in place or in a mirror,", anyInstalled],
  ])('gives %s as they were', (_name, sources) => {
    const property = fc.property(withSomeChosen(sources), ([source, chosen]) => {
      const stored = rescued(source, chosen);
      expect(rescuedWebhooks(stored)).toEqual(chosen.map(({ name }) => name));
      expect(rescuedSince([{ object: stored }])).toBe(SINCE);
      expect(new Set(stored.webhooks.map(({ name }) => name)).size).toBe(stored.webhooks.length);
      for (const { matchConditions = [] } of stored.webhooks)
        expect(new Set(matchConditions.map(({ name }) => name)).size).toBe(matchConditions.length);
      expect(withoutRescue(stored)).toEqual(source.object);
    });
    fc.assert(property, seeded(60));
  });

  describe.each([
    ['parked', 'source'],
    ['muted', GATEKEEPER],
  ])('of a webhook that was %s', (how, name) => {
    const original = hook('one');
    const changed = (change) => {
      const stored = rescued(sourceOf([original], { name }));
      Object.assign(stored.webhooks[0], change);
      return withoutRescue(stored).webhooks;
    };

    test.each([
      ['caBundle', { clientConfig: { ...ENGINE, caBundle: 'TkVX' } }],
      ['timeout', { timeoutSeconds: 5 }],
      ['failurePolicy: Fail', { failurePolicy: 'Fail' }],
    ])("keeps the owner's new %s, and nothing of its own", (_what, change) => {
      expect(changed(change)).toEqual([{ ...original, ...change }]);
    });

    test("keeps the owner's new Ignore, unless that cannot be told from its own", () => {
      const failurePolicy = how === 'muted' ? 'Fail' : 'Ignore';
      expect(changed({ failurePolicy: 'Ignore', timeoutSeconds: 7 })).toEqual([
        { ...original, failurePolicy, timeoutSeconds: 7 },
      ]);
    });

    test('works for the longest name', () => {
      const long = hook('', { name: `${'a.'.repeat(125)}com` });
      const source = sourceOf([long], { name });
      const stored = rescued(source);
      expect(Math.max(...stored.webhooks.map((each) => each.name.length))).toBe(LONGEST_NAME);
      expect(withoutRescue(stored)).toEqual(source.object);
      expect(rescuedWebhooks(stored)).toEqual([long.name]);
    });
  });

  test("keeps the owner's new failurePolicy and selector on a parked webhook", () => {
    const stored = rescued(sourceOf([hook('one')]));
    const added = { key: 'team', operator: 'Exists' };
    stored.webhooks[0].failurePolicy = 'Ignore';
    stored.webhooks[0].objectSelector.matchExpressions.push(added);
    expect(withoutRescue(stored).webhooks).toEqual([
      hook('one', { failurePolicy: 'Ignore', objectSelector: { matchExpressions: [added] } }),
    ]);
  });

  test('unparks a webhook whose entries are gone, and removes entries whose webhook is', () => {
    const stored = rescued(sourceOf([hook('one')]));
    expect(withoutRescue({ ...stored, webhooks: stored.webhooks.slice(0, 1) }).webhooks).toEqual([hook('one')]);
    expect(withoutRescue({ ...stored, webhooks: stored.webhooks.slice(1) }).webhooks).toEqual([]);
  });
});

describe('during a rescue', () => {
  test("a request meets one entry, which calls the engine, and fails open only by the plan's rules", () => {
    const anyCase = anyRequest.chain((request) => fc.tuple(fc.constant(request), sourcesFor(request)));
    const seen = new Set();
    const property = fc.property(anyConfig(), anyCase, anyKind, ({ rules: all }, [request, sourceRules], kind) => {
      const rules = all.filter(({ lifeline, engines: only }) => lifeline && !only);
      const source = sourceOf([hook('one', { rules: sourceRules })], { kind });
      const met = called(rescued(source, source.object.webhooks, rules).webhooks, request);
      const { entry } = new Coverage(rules, { strict: false, namespace: '' }).entryFor(request);
      const failurePolicy = entry === 'lifeline' ? 'Ignore' : 'Fail';
      if (failurePolicy === 'Ignore') expect(rules.some((rule) => compileRule(rule)(request))).toBe(true);
      expect(met).toMatchObject([{ clientConfig: ENGINE, failurePolicy }]);
      seen.add(failurePolicy);
    });
    fc.assert(property, seeded(250));
    expect(seen).toEqual(new Set(['Ignore', 'Fail']));
  });

  test('mutating webhooks are called in the same order', () => {
    const mutating = anyWebhooks.map((all) =>
      sourceOf(
        all.map(({ name }) => hook('', { name, rules: [everything] })),
        { kind: 'mutating' },
      ),
    );
    const property = fc.property(withSomeChosen(mutating), anyRequest, ([source, chosen], request) => {
      const order = (webhooks) => called(webhooks, request).map(({ name }) => /w\d/.exec(name)[0]);
      expect(order(rescued(source, chosen).webhooks)).toEqual(order(source.object.webhooks));
    });
    fc.assert(property, seeded(100));
  });

  test("Gatekeeper's validating webhook keeps its selectors, which its admission policies copy", () => {
    const stored = rescued(sourceOf([hook('one')], { name: GATEKEEPER }));
    expect(stored.webhooks[0]).toEqual(hook('one', { failurePolicy: 'Ignore', timeoutSeconds: 1 }));
    expect(rescueEntriesIn(stored).filter(({ failurePolicy }) => failurePolicy === 'Fail')).toHaveLength(1);
  });

  test('the controller finds nothing stale in its entries, in place or in a mirror', () => {
    const inPlace = { kind: 'validating', object: registeredInPlace(config, sourceOf([hook('one')]).object) };
    const { source, mirror } = mirrored([hook('one', parked)], { engines, presets: ['core', 'drain'] });
    const beside = [mirror, source].map((object) => ({ kind: 'validating', object }));
    for (const [first, ...rest] of [[inPlace], beside]) {
      const entries = first.object.webhooks.filter((each) => !isParked(each));
      const seen = new Configurations([{ ...first, object: rescued(first, entries) }, ...rest]);
      expect(seen.rescued).toEqual([seen.stored[0]]);
      const statuses = assess(allPairs(config, seen.find), config).filter(({ exists }) => exists);
      expect(statuses.map(({ mirrored: has, problems }) => [has, problems])).toEqual([[true, {}]]);
    }
  });
});
