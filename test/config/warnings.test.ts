import { describe, expect, test } from 'vitest';
import { namespaceWarnings, ruleWarnings } from '../../src/config/warnings.ts';
import { PRESET_NAMES } from '../../src/verdict/presets.ts';
import { configWith } from '../support/config.ts';

const WRITES = ['CREATE', 'UPDATE', 'DELETE'];
const PAST = '2001-01-01T00:00:00Z';
const withRule = (keys) => configWith({ rules: [{ name: 'mine', ...keys }] });
const shop = { namespaces: 'shop', operations: WRITES };

describe('ruleWarnings', () => {
  test.each([
    [{ ...shop, namespaces: ['shop', '*'] }, 'every namespace. Replace "*"', { namespaces: 'shop' }],
    [{ resources: ['nodes', 'pods'] }, 'pods in every namespace. Add the namespaces', { namespaces: 'shop' }],
    [{ resources: 'nodes.longhorn.io' }, 'that it needs.', { namespaces: 'shop' }],
    [{ resources: 'nodes.example.k8s.io' }, '"scope: cluster"', { scope: 'cluster' }],
    [{ resources: '*.cilium.io' }, '"scope: cluster"', { scope: 'cluster' }],
    [{ resources: '*', scope: 'namespaced' }, 'that it needs.', { namespaces: 'shop' }],
    [{ namespaces: 'shop' }, 'Set "operations: [CREATE, UPDATE, DELETE]"', { operations: WRITES }],
    [
      { namespaces: 'shop', resources: 'pods/*', users: 'alice', names: 'web-*' },
      'add pods/exec and pods/attach to exceptResources',
      { exceptResources: ['pods/exec', 'pods/attach'] },
    ],
    [{ namespaces: 'shop', exceptResources: 'pods/exec' }, 'opens pods/attach,', { operations: WRITES }],
    [{ ...shop, operations: ['CREATE', 'CONNECT'] }, 'Take CONNECT out', { operations: 'CREATE' }],
    [{ ...shop, maxDuration: 'unlimited' }, '"maxDuration: 2h"', { maxDuration: '2h' }],
    [{ ...shop, maxDuration: 'unlimited' }, 'a time in until', { until: '2999-01-01T00:00:00Z' }],
  ])('%j is told %j, and following that ends the warning', (rule, advice, change) => {
    const warnings = ruleWarnings(withRule(rule));
    expect(warnings).toEqual([expect.stringContaining(advice)]);
    expect(warnings[0]).toMatch(/^rule "mine" /);
    expect(ruleWarnings(withRule({ ...rule, ...change }))).toEqual([]);
  });

  test('each fault has a warning of its own', () => {
    expect(ruleWarnings(withRule({ namespaces: '*', maxDuration: 'unlimited' }))).toHaveLength(3);
  });

  test.each([
    { ...shop, exceptResources: 'pods/ephemeralcontainers', maxDuration: 'unlimited', lifeline: true },
    { ...shop, namespaces: 'team-*' },
    { namespaces: 'shop', resources: '*' },
    { resources: '*/*', scope: 'cluster' },
    { resources: ['nodes/status', 'clusterroles.rbac.authorization.k8s.io'] },
    { resources: ['nodeclaims.karpenter.sh', 'deviceclasses.resource.k8s.io', '*.constraints.gatekeeper.sh'] },
    { namespaces: '*', until: PAST },
  ])('%j has none', (rule) => {
    expect(ruleWarnings(withRule(rule))).toEqual([]);
  });
});

test('presets are never warned about', () => {
  const config = configWith({ presets: PRESET_NAMES });
  expect([...ruleWarnings(config), ...namespaceWarnings(config, [])]).toEqual([]);
});

describe('namespaceWarnings', () => {
  const existing = ['default', 'kube-system', 'monitoring', 'dev', 'team-a'];
  const warnings = (namespaces, keys) => namespaceWarnings(withRule({ namespaces, ...keys }), existing);

  test('a typo gets the near name, and following that ends the warning', () => {
    expect(warnings(['dev', 'monitorign'])).toEqual([
      'rule "mine" names the namespace "monitorign", which does not exist. Did you mean "monitoring"?',
    ]);
    expect(warnings(['dev', 'monitoring'])).toEqual([]);
  });

  test.each(['kube-storage', 'net'])('%s is near to none, and none is named', (name) => {
    expect(warnings(name)).toEqual([expect.stringMatching(/does not exist. Correct it or remove it: [^"]*$/)]);
  });

  test('a glob must match one', () => {
    expect(warnings(['team-*', 'taem-*'])).toEqual([expect.stringContaining('"taem-*", which matches no namespace')]);
  });

  test('a rule that has ended is left alone', () => {
    expect(warnings('gone', { until: PAST })).toEqual([]);
  });
});
