import { expect, test } from 'vitest';
import { ignoreRuleFor, showsDrift } from '../../src/plan/gitops.ts';

const OWNERS = {
  argo: { annotations: { 'argocd.argoproj.io/tracking-id': 'policy' } },
  release: { labels: { 'helm.toolkit.fluxcd.io/name': 'policy', 'app.kubernetes.io/managed-by': 'Helm' } },
  kustomization: { labels: { 'kustomize.toolkit.fluxcd.io/name': 'policy' } },
  helm: { labels: { 'app.kubernetes.io/managed-by': 'Helm' } },
  nobody: {},
};
const settings = (owner) => ({ metadata: { namespace: 'kyverno', name: 'settings', ...OWNERS[owner] } });
const source = (owner) => ({ metadata: { name: 'source', ...OWNERS[owner] }, webhooks: [{}, {}] });

const configMap = { kind: 'ConfigMap', namespace: 'kyverno', name: 'settings' };
const ofSettings = [{ paths: ['/data/webhooks'], target: configMap }];
const ofSource = [
  {
    paths: ['/webhooks/0/objectSelector', '/webhooks/1/objectSelector'],
    target: { kind: '.*WebhookConfiguration', name: 'source' },
  },
];
const forArgo = {
  group: 'admissionregistration.k8s.io',
  kind: '*WebhookConfiguration',
  name: 'source',
  jqPathExpressions: [
    '.webhooks[]?.objectSelector.matchExpressions[]? | select(.key == "blackstart.io/replaced")',
    '.webhooks[]?.objectSelector.matchExpressions | select(. == [])',
  ],
};

test.each([
  [
    'Argo CD',
    'Application',
    settings('argo'),
    { ignoreDifferences: [{ ...configMap, jsonPointers: ['/data/webhooks'] }] },
  ],
  ['Argo CD', 'Application', source('argo'), { ignoreDifferences: [forArgo] }],
  ['Flux', 'HelmRelease', settings('release'), { driftDetection: { ignore: ofSettings } }],
  ['Flux', 'HelmRelease', source('release'), { driftDetection: { ignore: ofSource } }],
  ['Flux', 'Kustomization', settings('kustomization'), { ignore: ofSettings }],
  ['Flux', 'Kustomization', source('kustomization'), { ignore: ofSource }],
])('%s is told in its %s to ignore the parking (%#)', (tool, where, object, spec) => {
  expect(ignoreRuleFor(object)).toEqual({ tool, where, rule: { spec } });
});

test.each(['helm', 'nobody'])('what %s manages needs no rule', (owner) => {
  expect([settings(owner), source(owner)].map(ignoreRuleFor)).toEqual([undefined, undefined]);
});

test('in place, only Argo CD needs its rule', () => {
  const needs = (inPlace) => ['argo', 'release'].map((owner) => showsDrift(ignoreRuleFor(source(owner)), inPlace));
  expect([needs(false), needs(true)]).toEqual([
    [true, true],
    [true, false],
  ]);
});
