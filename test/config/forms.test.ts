import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { loadConfig, parseAnyForm } from '../../src/chart/load.ts';
import { CHART_TLS, POD_DIRECTORY, VALUE_KEYS } from '../../src/chart/values.ts';
import { parseConfig } from '../../src/config/config.ts';
import { tempFolder } from '../support/folder.ts';

const indent = (text, spaces) => text.replace(/^(?=.)/gm, ' '.repeat(spaces));
const read = (text, namespace) => parseAnyForm(text, 'f.yaml', namespace);
const chartFile = (name) => readFileSync(`deploy/helm/blackstart/${name}`, 'utf8');

const rules = `rules:
  # A comment, and a blank line.

  - name: monitoring
    namespaces: [monitoring]
`;
const values = `image: { repository: example }\nconfig:\n${indent(rules, 2)}`;
const rendered = `${stringify({ engines: [{ name: 'kyverno', type: 'kyverno' }], namespace: 'blackstart', tls: CHART_TLS })}${rules}`;
const configMap = (name = 'blackstart', text = rendered) => `apiVersion: v1
kind: ConfigMap
metadata: { name: ${name} }
data:
  config.yaml: |
${indent(text, 4)}`;
const release = (spec = `  values:\n${indent(values, 4)}`, name = 'safety', chart = 'deploy/helm/blackstart') =>
  `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: { name: ${name}, namespace: blackstart }
spec:
  chart: { spec: { chart: ${chart} } }
${spec}`;
const application = (helm = `      valuesObject:\n${indent(values, 8)}`) => `apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: { name: safety, namespace: argocd }
spec:
  destination: { namespace: blackstart }
  source:
    path: deploy/helm/blackstart
    helm:
${helm}`;
const kyverno = release('  values: { config: { webhooks: {} }, twice: 1, twice: 2 }\n', 'kyverno', 'kyverno');

const FORMS = {
  values,
  'a ConfigMap': configMap(),
  'a ConfigMap that kustomize renamed': `${configMap('blackstart-check', 'other: 1\n')}---\n${configMap('a-blackstart')}`,
  'a List': `apiVersion: v1\nkind: List\nitems:\n-\n${indent(configMap(), 2)}`,
  'the output of helm template': `---\nkind: Service\n---\n${configMap('blackstart-check', 'other: 1\n')}---\n${configMap()}`,
  'a HelmRelease': release(),
  'a HelmRelease among others': `kind: HelmRepository\nmetadata: { name: blackstart }\n---\n${kyverno}---\n${release()}`,
  'a HelmRelease with a chartRef': release().replace(/chart: .*/, 'chartRef: { name: blackstart }'),
  'an Application': application(),
  'an Application with values as text': application(`      values: |\n${indent(values, 8)}`),
  'an Application with several sources': application().replace(
    'source:\n    path',
    'sources:\n  - { path: apps/blackstart }\n  - { chart: kyverno }\n  - path',
  ),
};

describe.each(Object.entries(FORMS))('%s', (_name, text) => {
  const expected = parseConfig(rendered, join(POD_DIRECTORY, 'config.yaml'));
  const lineOf = (part) => text.split('\n').findIndex((line) => line.includes(part)) + 1;

  test('gives the config that the pods get, and the line of each rule', () => {
    const { config, warnings, place } = read(text);
    expect({ config, warnings }).toEqual({ config: expected, warnings: [] });
    expect(place.get('rules', 0).at).toBe(`f.yaml:${lineOf('name: monitoring')}`);
  });

  test.each([
    ['namespace: [monitoring]', 'unknown key "namespace". Did you mean "namespaces"'],
    ['namespaces: [Monitoring]', 'in lower case'],
    ['name: again', 'not valid YAML'],
    ['namespaces: [*-system]', 'Quote any value'],
  ])('has the error in %j at its line', (line, message) => {
    const broken = text.replace('namespaces: [monitoring]', line);
    expect(() => read(broken)).toThrow(new RegExp(`^f.yaml:${lineOf('namespaces: [monitoring]')}: .*${message}`));
  });

  test('reads the same as Windows saves it', async () => {
    const saved = `\ufeff# Kept by the platform team\n---\n${text}`.replaceAll('\n', '\r\n');
    for (const encoding of ['utf8', 'utf16le'])
      expect(await loadConfig(join(tempFolder({ f: Buffer.from(saved, encoding) }), 'f'))).toEqual(expected);
  });

  test('is refused by the reader of serve and controller', () => {
    expect(() => parseConfig(text, 'f.yaml')).toThrow(/unknown key|second YAML document/);
  });
});

describe('values', () => {
  test("the keys and paths that are taken for the chart's are its own", () => {
    expect(VALUE_KEYS).toEqual(Object.keys(JSON.parse(chartFile('values.schema.json')).properties));
    expect(chartFile('templates/_config.tpl')).toContain(
      `"certFile" "${CHART_TLS.certFile}" "keyFile" "${CHART_TLS.keyFile}"`,
    );
    expect(chartFile('templates/hooks/check.yaml')).toContain(`${POD_DIRECTORY}/config.yaml`);
  });

  test('with no config, they give what the chart rendered into the plain manifests', () => {
    const { config } = read(readFileSync('deploy/manifests/blackstart.yaml', 'utf8'));
    expect(read('image: { tag: v1 }').config).toEqual(config);
    expect(read(chartFile('values.yaml')).config).toEqual(config);
  });

  const BUILT_IN = ['namespace', 'namespace-object', 'status'].map((part) => ({ name: `blackstart/${part}` }));
  test.each([
    ['listen: { previousPort: 1 }', { listen: { port: 9743, previousPort: 1 } }],
    ['engines: { name: gk, type: gatekeeper }', { engines: [{ name: 'gk' }] }],
    ['presets: []', { presets: [], rules: BUILT_IN }],
    ['presets: null, rules: null', { presets: ['core'] }],
    ['listen: { port: null }', { listen: { port: 9743 } }],
    ['wake: { flux: yes, enabled: off }', { wake: { flux: true, enabled: false } }],
    ['admin: { port: 01777 }', { admin: { port: 1023 } }],
    ['tls: { clientCaFile: ca.crt }', { tls: { ...CHART_TLS, clientCaFile: '/etc/blackstart/ca.crt' } }],
    [
      'presets: [], rules: { name: e2, resources: pods, until: 2030-01-31T18:00:00Z }',
      { rules: [...BUILT_IN, { name: 'e2', until: Date.UTC(2030, 0, 31, 18) }] },
    ],
  ])('%s is merged as by Helm', (keys, expected) => {
    expect(read(`config: { ${keys} }`).config).toMatchObject(expected);
  });

  test.each([
    ['confg: {}', /:1: unknown key "confg". Did you mean "config"\?/],
    ['image: {}\nconfig: {}\nproxi: {}', /:3: unknown key "proxi". Did you mean "proxy"\?/],
    ['image: {}\npresets: [core]', /:2: .*"presets" belongs under "config"/],
    ['image: {}\nconfig:', /:2: config: has no value/],
    ['config: []', /:1: config: must be a set of keys/],
    ['config:\n  engines: null', /:2: config.engines: is required/],
    ['config:\n  listen: null', /:2: config.listen: has no value/],
    ['config:\n  limits: null', /:2: config.limits: has no value/],
    ['config:\n  shutdownDelay: 0', /:2: config.shutdownDelay: .*such as 0s/],
    ['config:\n  namespace: other', /:2: config.namespace: the chart sets this/],
    ['config:\n  tls:\n    certFile: a', /:3: config.tls.certFile: the chart sets this/],
    ['config: {}\n---\nconfig: {}', /:3: a second YAML document/],
    ['config: &a { rules: *a }', /:1: not valid YAML/],
    ['config: { "\\e[2J": 1 }', /:1: config: unknown key "\ufffd\[2J"/],
  ])('%j is refused', (text, message) => {
    expect(() => read(text)).toThrow(message);
  });

  test.each([
    ['engins: []', /:1: unknown key "engins". Did you mean "engines"\?/],
    ['engines: []\nrules: []\nmonitoring: {}', /:3: unknown key "monitoring"/],
    ['# nothing', /is empty/],
  ])('%j is not taken for values', (text, message) => {
    expect(() => read(text)).toThrow(message);
  });
});

test.each([
  ['values', values, 'given', true],
  ['a HelmRelease', release().replace('namespace: blackstart', 'namespace: own'), 'own', false],
  ['a targetNamespace', release('  targetNamespace: target'), 'target', false],
  ['a HelmRelease that names none', release().replace(', namespace: blackstart', ''), 'given', true],
  ['an Application', application().replace('namespace: blackstart', 'namespace: there'), 'there', false],
  ["an Application's helm.namespace", application('      namespace: templated'), 'templated', false],
])('the namespace from %s', (_name, text, namespace, namespaceAssumed) => {
  const kept = read(text, 'given');
  expect(kept).toMatchObject({ config: { namespace }, namespaceAssumed });
  expect(kept.config.rules[0].namespaces).toContain(namespace);
});

test('an error in a string that is no literal block is at the line of its key', () => {
  const object = parse(configMap('blackstart', rendered.replace('namespaces', 'namespace')));
  expect(read(JSON.stringify(parse(configMap()))).config).toEqual(read(configMap()).config);
  expect(() => read(JSON.stringify(object, null, 4))).toThrow(/^f.yaml:8: rules\[0\]: unknown key/);
  expect(() => read(application('      values: >\n\n\n        confg: {}'))).toThrow(/^f.yaml:9: unknown key/);
});

test('valuesObject replaces values whole, as in Argo CD', () => {
  const { config, warnings } = read(
    application('      values: "config: { logLevel: warn }"\n      valuesObject: { config: { presets: [flux] } }'),
  );
  expect(config).toMatchObject({ logLevel: 'info', presets: ['flux'] });
  expect(warnings).toEqual([expect.stringMatching(/^f.yaml:9: Argo CD ignores values/)]);
});

describe('what may change the config and cannot be read', () => {
  test.each([
    [release('  valuesFrom:\n    - { kind: Secret, name: more }'), /^f.yaml:7: Secret more of valuesFrom was not read/],
    [release('').replace('chart: deploy', 'valuesFiles: [a.yaml], chart: deploy'), /^f.yaml:5: a.yaml of valuesFiles/],
    [release('  postRenderers:\n    - kustomize: { patches: [{ target: { kind: ConfigMap } }] }'), /^f.yaml:7: /],
    [release('  upgrade: { preserveValues: true }'), /^f.yaml:6: preserveValues/],
    [release(`  values:\n    config: { certificates: { secret: "\${name}" } }`), /^f.yaml:7: .* not substituted/],
    [application('      valueFiles:\n        - $values/a.yaml'), /^f.yaml:10: \$values\/a.yaml of valueFiles/],
  ])('is warned about: %#', (text, warning) => {
    expect(read(text).warnings).toEqual([expect.stringMatching(warning)]);
  });

  test.each([
    [release('  valuesFrom:\n    - name: a\n      targetPath: config.presets'), /:8: this sets config.presets/],
    [application('      parameters:\n        - { name: "config.presets[0]", value: a }'), /:10: this sets config/],
    [application('      fileParameters: [{ name: config, path: a }]'), /:9: this sets config/],
    [application('      valueFiles: a.yaml'), /:9: spec.source.helm.valueFiles: must be a list/],
    [application('      values: { config: {} }'), /:9: spec.source.helm.values: must be a string/],
    [application('      valueObject: {}'), /:9: unknown key "valueObject". Did you mean "valuesObject"\?/],
    [application('    valuesObject: {}'), /:9: .*Move it under helm/],
    [release('  value: {}'), /:6: unknown key "value". Did you mean "values"\?/],
    [release('values: {}'), /:6: .*Move them to spec.values/],
  ])('is refused: %#', (text, message) => {
    expect(() => read(text)).toThrow(message);
  });

  test.each([
    release('  valuesFrom: [{ kind: Secret, name: a, targetPath: image.tag }]'),
    release('  postRenderers: [{ kustomize: { images: [{ name: blackstart }] } }]'),
    application('      parameters: [{ name: image.tag, value: a }, { name: checkConfig, value: "false" }]'),
  ])('is not what sets other values: %#', (text) => {
    expect(read(text).warnings).toEqual([]);
  });
});

test.each([
  ["another chart's release", release('', 'kyverno', 'kyverno'), /:1: found no config/],
  ['an Application of some other folder', application('').replace('deploy/helm', 'charts'), /:1: found no config/],
  ['a misspelt kind', release().replace('HelmRelease', 'Helmrelease'), /:2: .*Did you mean "HelmRelease"/],
  ['an ApplicationSet', 'kind: ApplicationSet', /:1: found no config.* has: ApplicationSet/],
  ['two releases', `${release('')}---\n${release('')}`, /:7: .*so does the HelmRelease at f.yaml:1/],
  ['an empty ConfigMap', configMap('blackstart', ''), /:5: config.yaml must be the text of a config/],
])('no config is guessed from %s', (_name, text, message) => {
  expect(() => read(text)).toThrow(message);
});
