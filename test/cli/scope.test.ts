import { expect, test } from 'vitest';
import { tempFolder } from '../support/folder.ts';
import { runHere } from '../support/in-process.ts';
import { systemPod } from '../support/reviews.ts';

const config = { engines: { name: 'kyverno', type: 'kyverno' }, presets: ['core', 'karpenter'] };
const object = (apiVersion, kind, namespace) => ({ apiVersion, kind, metadata: { name: 'one', namespace } });
const definition = (group, kind, plural, scope) => ({
  ...object('apiextensions.k8s.io/v1', 'CustomResourceDefinition'),
  spec: { group, scope, names: { kind, plural } },
});
const widget = object('example.com/v1', 'Widget');

async function explain(objects, ...flags) {
  const folder = tempFolder({ 'config.json': config, 'in.json': objects ?? [] });
  const args = ['explain', '-c', 'config.json', '-o', 'json', ...flags, ...(objects ? ['in.json'] : [])];
  const { stdout, stderr } = await runHere(args, folder);
  const { results } = JSON.parse(stdout);
  return { results, stderr, placed: results.map(({ request }) => `${request.namespace}/${request.resource}`) };
}

test("a preset's cluster-scoped kind gets the preset's rule", async () => {
  const user = 'system:serviceaccount:karpenter:controller';
  const { results } = await explain([object('karpenter.sh/v1', 'NodePool')], '--user', user);
  expect(results[0].states[2]).toMatchObject({ state: 'cold', rule: 'karpenter/cluster' });
});

test('scope and plural go by group and kind', async () => {
  const known = [
    ['v1', 'Node', '/nodes'],
    ['longhorn.io/v1beta2', 'Node', 'default/nodes'],
    ['v1', 'Endpoints', 'default/endpoints'],
    ['networking.k8s.io/v1', 'Ingress', 'default/ingresses'],
    ['resource.k8s.io/v1', 'DeviceClass', '/deviceclasses'],
    ['cilium.io/v2', 'CiliumIdentity', '/ciliumidentities'],
    ['cilium.io/v2', 'CiliumEndpoint', 'default/ciliumendpoints'],
    ['projectcalico.org/v3', 'NetworkPolicy', 'default/networkpolicies'],
    ['crd.projectcalico.org/v1', 'IPPool', '/ippools'],
    ['kyverno.io/v1', 'Policy', 'default/policies'],
    ['kyverno.io/v1', 'ClusterPolicy', '/clusterpolicies'],
    ['mutations.gatekeeper.sh/v1', 'Assign', '/assign'],
    ['constraints.gatekeeper.sh/v1beta1', 'K8sBlockNodePort', '/k8sblocknodeport'],
  ];
  expect(await explain(known.map(([apiVersion, kind]) => object(apiVersion, kind)))).toMatchObject({
    placed: known.map((each) => each[2]),
    stderr: '',
  });
});

test('the plural of an unknown kind is guessed, and its own namespace is believed', async () => {
  const plurals = { Gateway: 'gateways', Node: 'nodes', Settings: 'settings', DNS: 'dnses', Redis: 'redises' };
  expect(await explain(Object.keys(plurals).map((kind) => object('example.com/v1', kind, 'shop')))).toMatchObject({
    placed: Object.values(plurals).map((each) => `shop/${each}`),
    stderr: '',
  });
});

test('a definition anywhere in the input gives scope and plural, to its own group only', async () => {
  const { placed, stderr } = await explain([
    object('example.com/v1', 'Mouse', 'shop'),
    object('example.org/v1', 'Mouse'),
    definition('example.com', 'Mouse', 'mice', 'Cluster'),
    definition('example.org', 'Mouse', 'mouses', 'Namespaced'),
    { ...definition(), spec: { names: null } },
  ]);
  expect([placed.slice(0, 2), stderr]).toEqual([['/mice', 'default/mouses'], '']);
});

test.each([
  ['manifests', [widget, widget], []],
  ['flags', undefined, ['--resource', 'widgets.example.com/status']],
])('an assumed scope is stated once for %s, and the advice settles it', async (_name, objects, flags) => {
  const { placed, stderr } = await explain(objects, ...flags);
  expect(placed[0]).toBe('default/widgets');
  expect(stderr).toMatch(/^blackstart: warning: the scope of widgets.example.com is not known.*--namespace "".*\n$/);
  for (const namespace of ['', 'default']) {
    const settled = await explain(objects, ...flags, '--namespace', namespace);
    expect([settled.placed[0], settled.stderr]).toEqual([`${namespace}/widgets`, '']);
  }
});

test('no flag changes a scope that is known', async () => {
  expect(await explain([widget, object('v1', 'Pod', 'shop')], '-n', '')).toMatchObject({
    placed: ['/widgets', 'shop/pods'],
    stderr: expect.stringContaining('is ignored for pods'),
  });
  expect((await explain([object('v1', 'Node')], '-n', 'shop')).placed).toEqual(['/nodes']);
});

test('a review says its own scope, but not that of another resource', async () => {
  const review = systemPod();
  expect((await explain([review], '--resource', 'nodes')).placed).toEqual(['/nodes']);
  const request = { ...review.request, namespace: '', resource: { group: 'example.com', resource: 'widgets' } };
  expect(await explain([{ ...review, request }])).toMatchObject({ placed: ['/widgets'], stderr: '' });
});

test('a case is told how a case says it', async () => {
  const run = (keys) => {
    const rules = { name: 'w', scope: 'cluster', resources: 'widgets.example.com' };
    const cases = [{ name: 'a', request: { resource: rules.resources, ...keys }, expect: { cold: 'failed_open' } }];
    return runHere(
      ['test', 'cases.json', '-c', 'c.json'],
      tempFolder({ 'c.json': { ...config, rules }, 'cases.json': cases }),
    );
  };
  expect(await run()).toMatchObject({ code: 1, stderr: expect.stringContaining('give namespace: "" if') });
  expect(await run({ namespace: '' })).toMatchObject({ code: 0, stderr: '' });
});
