import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { stamped } from '../../src/controller/write.ts';
import { Configurations } from '../../src/objects/webhooks.ts';
import { assess } from '../../src/plan/assess.ts';
import { keptByController, planMirrors } from '../../src/plan/mirrors.ts';
import { enginePathOf, isDirect, MANAGED_LABELS, routeOf, sourceIgnores } from '../../src/plan/names.ts';
import { serviceTarget } from '../../src/plan/target.ts';
import { installedIn, strandedBy } from '../../src/plan/traces.ts';
import { configWith } from '../support/config.ts';
import { seeded } from '../support/generated.ts';
import { attributes } from '../support/reviews.ts';
import { configuration, everything, parked, parkedByLabel, webhook } from '../support/webhooks.ts';
import { anyConfig, anyRequest, meeting, NAMESPACES, sourcesFor } from './support.ts';

const service = { namespace: 'kyverno', name: 'kyverno-svc', port: 443, path: '/validate/fail' };
const clientConfig = { service, caBundle: 'RU5HSU5F' };

/** What the controller writes, for a pair that has a source, a mirror or both. */
function written(config, pair, { failover = false, allowed = [] } = {}) {
  const whole = { engine: config.engines[0], kind: 'validating', name: 'source', ...pair };
  const target = serviceTarget(config, 'CA');
  const plan = planMirrors([whole], config, keptByController, {
    namespaces: NAMESPACES,
    allowed,
    failsOver: () => failover,
  });
  return stamped(whole, plan.mirrorOf(whole, target), target);
}

const sourceOf = (...webhooks) =>
  configuration(
    'source',
    webhooks.map((each) => webhook({ clientConfig, ...parked, ...each })),
  );

const anyCase = fc.record({
  config: fc.constantFrom('all', 'covered').chain((route) => anyConfig(route, ['s*'])),
  kind: fc.constantFrom('validating', 'mutating'),
  failurePolicy: fc.constantFrom('Fail', 'Ignore'),
  met: anyRequest.chain((request) => fc.tuple(fc.constant(request), sourcesFor(request))),
});

describe('in failover', () => {
  test('every request meets one entry with the same policy, and that calls the engine', () => {
    const seen = new Set();
    fc.assert(
      fc.property(anyCase, ({ config, kind, failurePolicy, met: [request, rules] }) => {
        const source = sourceOf({ rules, failurePolicy });
        const [before, after] = [false, true].map(
          (failover) => written(config, { kind, source }, { failover }).webhooks,
        );
        const policies = (entries) => meeting(entries, request).map((entry) => entry.failurePolicy);
        expect(policies(after)).toEqual(policies(before));
        expect(new Set(after.map(({ name }) => name)).size).toBe(after.length);
        for (const entry of meeting(after, request)) {
          const isLifeline = entry.name.startsWith('lifeline.');
          if (isLifeline || !config.mirrors.strict) expect(entry.clientConfig).toEqual(clientConfig);
          expect(isDirect(entry)).toBe(entry.clientConfig.service.name === service.name);
          if (!isLifeline) expect(sourceIgnores(entry)).toBe(failurePolicy === 'Ignore');
          seen.add(`${isLifeline} ${isDirect(entry)}`);
        }
      }),
      seeded(600),
    );
    expect([...seen].sort()).toEqual(['false false', 'false true', 'true true']);
  });

  test.each(['all', 'covered'])(
    'a mirror under %s is current, keeps its route, and still says where the proxy is',
    (route) => {
      const engines = [{ name: 'kyverno', type: 'kyverno', configurations: { validating: 'source' } }];
      const config = configWith({ namespace: 'elsewhere', engines, mirrors: { route } });
      const source = sourceOf({});
      const mirror = written(config, { source }, { failover: true });
      const pair = { engine: config.engines[0], kind: 'validating', name: 'source', source, mirror };
      expect(assess([pair], config)).toEqual([expect.objectContaining({ route, failover: true, problems: {} })]);
      const configurations = new Configurations([source, mirror].map((object) => ({ kind: 'validating', object })));
      expect([installedIn(configurations), strandedBy(config, configurations)]).toEqual(['elsewhere', []]);
    },
  );

  test('an entry on standby stays on the proxy, since its source still calls the engine', () => {
    const source = sourceOf({ objectSelector: {} });
    const [before, after] = [false, true].map((failover) =>
      written(configWith(), { kind: 'mutating', source }, { failover }),
    );
    expect(after).toEqual(before);
  });
});

describe('with its source gone, a mirror', () => {
  const effect = (entries, request) =>
    meeting(entries, request).map(
      ({ rules: _rules, namespaceSelector: _selector, matchConditions: _conditions, ...rest }) => rest,
    );

  test('follows another config, an allowance and a failover as one with a source does, and then stays as it is', () => {
    const states = fc.record({ failover: fc.boolean(), allowed: fc.subarray(['shop', 'default']) });
    fc.assert(
      fc.property(
        anyCase,
        anyConfig('covered'),
        states,
        states,
        ({ config, kind, failurePolicy, met }, earlier, then, now) => {
          const [request, rules] = met;
          const source = sourceOf({ rules, failurePolicy, timeoutSeconds: 5 });
          const mirror = written(config, { kind, mirror: written(earlier, { kind, source }, then) }, now);
          const withSource = written(config, { kind, source }, now);
          expect(effect(mirror.webhooks, request)).toEqual(effect(withSource.webhooks, request));
          expect(written(config, { kind, mirror }, now)).toEqual(mirror);
        },
      ),
      seeded(500),
    );
  });

  test("keeps each webhook's path, selectors and conditions, whatever the names", () => {
    const own = {
      namespaceSelector: { matchLabels: { policed: 'yes' }, matchExpressions: [{ key: 'a', operator: 'Exists' }] },
      matchConditions: [{ name: 'own', expression: 'true' }],
      rules: [everything],
    };
    const names = ['cluster.a.example.com', 'a.example.com', `${'a'.repeat(245)}.b.io`];
    const source = sourceOf(
      ...names.map((name, index) => ({
        ...own,
        name,
        clientConfig: { ...clientConfig, service: { ...service, path: `/${index}` } },
      })),
    );
    const before = written(configWith({ mirrors: { route: 'all' } }), { source });
    const { webhooks } = written(configWith(), { mirror: before });
    expect(new Set(webhooks.map(({ name }) => name)).size).toBe(webhooks.length);
    const forTenants = webhooks.filter((entry) => entry.namespaceSelector.matchExpressions[1].operator === 'NotIn');
    expect([...new Set(forTenants.map(enginePathOf))]).toEqual(['/0', '/1', '/2']);
    for (const { namespaceSelector, matchConditions } of webhooks) {
      expect({ ...namespaceSelector, matchExpressions: namespaceSelector.matchExpressions.slice(0, -1) }).toEqual(
        own.namespaceSelector,
      );
      expect(matchConditions[0]).toEqual(own.matchConditions[0]);
    }
  });

  test('spares no labelled object, since nothing else would mutate it', () => {
    const selectorsOf = ({ webhooks }) =>
      webhooks.flatMap(({ objectSelector }) => objectSelector.matchExpressions ?? []);
    const mirror = written(configWith(), { kind: 'mutating', source: sourceOf(parkedByLabel) }, { failover: true });
    expect(selectorsOf(mirror)).not.toEqual([]);
    expect(selectorsOf(written(configWith(), { kind: 'mutating', mirror }, { failover: true }))).toEqual([]);
  });

  test('stays on standby', () => {
    const before = written(configWith(), { source: sourceOf({ objectSelector: {} }) });
    const { webhooks } = written(configWith(), { mirror: before });
    expect(new Set(webhooks.map((entry) => routeOf(entry).standby))).toEqual(new Set(['validating']));
  });

  test("that left out the proxy's namespace gets its lifeline", () => {
    const entry = webhook({
      clientConfig: { service: { namespace: 'blackstart', name: 'blackstart', path: '/kyverno/fail/validate' } },
      timeoutSeconds: 11,
      namespaceSelector: {
        matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: ['blackstart'] }],
      },
      rules: [{ ...everything, scope: '*' }],
    });
    const mirror = {
      ...configuration('source-blackstart', [entry]),
      metadata: { name: 'source-blackstart', labels: MANAGED_LABELS },
    };
    const { webhooks } = written(configWith(), { mirror });
    expect(meeting(webhooks, attributes({ namespace: 'blackstart' }))).toMatchObject([
      { failurePolicy: 'Ignore', timeoutSeconds: 11 },
    ]);
  });
});
