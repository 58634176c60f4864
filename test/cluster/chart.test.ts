import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { GENERATED } from '../../scripts/generated.ts';
import { matchesRules, POD_CREATION } from '../../src/admission/match.ts';
import { proxyPod } from '../../src/chart/files.ts';
import { parseAnyForm } from '../../src/chart/load.ts';
import { parseConfig } from '../../src/config/config.ts';
import { BETWEEN_OUTAGES, OUTAGE_SLOTS } from '../../src/history/store/store.ts';
import { configuration, webhook } from '../support/webhooks.ts';
import { chart, helmApply, succeeded } from './support/blackstart.ts';
import { apiServerOnly, shareCluster } from './support/fixtures.ts';
import { fluxObject, installFluxKinds } from './support/flux.ts';
import { daemonSet, deployment, job, pod, replicaSet, statefulSet } from './support/objects.ts';
import { mustRun, run, waitFor } from './support/processes.ts';

const template = (values) =>
  run('helm', ['template', chart, '--namespace=guard', '--values=-'], { input: JSON.stringify(values) });
const render = async (values = {}) =>
  parseAllDocuments(succeeded(await template(values)).stdout).map((each) => each.toJS());
const find = (objects, kind, name) => objects.find((each) => each?.kind === kind && each.metadata.name === name);

test.each(Object.keys(GENERATED))('%s is as `npm run generate` writes it', (path) => {
  expect(readFileSync(path, 'utf8')).toBe(GENERATED[path]());
});

test('on a busy node, the controller gets as much of the processor as the proxy', async () => {
  const objects = await render();
  const cpuOf = (name) => find(objects, 'Deployment', name).spec.template.spec.containers[0].resources.requests.cpu;
  expect(['blackstart', 'blackstart-controller'].map(cpuOf)).toEqual(['100m', '100m']);
});

test('the chart passes lint', async () => {
  expect(await mustRun('helm', ['lint', '--strict', chart])).toContain('0 chart(s) failed');
});

test.each([
  [{ replicas: 3 }, 'replicas'],
  [{ config: { preset: ['core'] } }, 'preset'],
  [{ config: { presets: ['calcio'] } }, 'presets'],
  [{ config: { rules: [{ name: 'everyone', users: ['*'] }] } }, 'namespaces'],
  [{ config: { namespace: 'elsewhere' } }, 'namespace'],
])('the values schema refuses %j', async (values, named) => {
  expect(await template(values)).toMatchObject({ code: 1, stderr: expect.stringContaining(named) });
});

test.each([{}, { hostNetwork: true, port: 10250, image: 'example.com/mine:1' }])(
  "with %j, the pod that init tries is the chart's",
  async (choices) => {
    const { hostNetwork = false, port = 9743, image } = choices;
    const [repository, tag] = image?.split(':') ?? [];
    const values = { proxy: { hostNetwork }, config: { listen: { port } }, image: { repository, tag } };
    const { metadata, spec } = find(await render(values), 'Deployment', 'blackstart').spec.template;
    const annotations = { ...metadata.annotations, 'blackstart.io/start-settings': expect.any(String) };
    expect(proxyPod(choices)).toEqual({ metadata: { ...metadata, annotations }, spec });
  },
);

test("what a command reads from the chart's values or its output is what the pods get", async () => {
  const values = { config: { presets: ['core', 'k3s'], wake: { flux: true }, rules: { name: 'a', namespaces: 'b' } } };
  const { stdout } = succeeded(await template(values));
  const installed = find(await render(values), 'ConfigMap', 'blackstart').data['config.yaml'];
  for (const text of [JSON.stringify(values), stdout])
    expect(parseAnyForm(text, 'kept.yaml', 'guard').config).toEqual(parseConfig(installed, 'config.yaml'));
});

test("the config reaches the pods whole, and the proxy may only read, and only its engines' Services", async () => {
  const engines = [
    { name: 'gatekeeper', type: 'gatekeeper', service: { name: 'renamed' } },
    { name: 'own', service: { namespace: 'a', name: 'b' }, configurations: { mutating: 'inject' } },
  ];
  const objects = await render({ config: { engines, presets: 'gke', listen: { port: 10250 } } });
  const config = parseConfig(find(objects, 'ConfigMap', 'blackstart').data['config.yaml'], 'config.yaml');
  expect(config).toMatchObject({ namespace: 'guard', presets: ['gke'], listen: { port: 10250 } });
  const { rules } = find(objects, 'ClusterRole', 'blackstart');
  expect(rules.flatMap(({ resourceNames = [] }) => resourceNames).sort()).toEqual(['b', 'renamed']);
  expect(new Set(rules.flatMap(({ verbs }) => verbs))).toEqual(new Set(['list', 'watch']));
  expect(find(objects, 'Role', 'blackstart').rules).toEqual([
    { apiGroups: [''], resources: ['configmaps'], verbs: ['list', 'watch'] },
  ]);
  expect(find(objects, 'ResourceQuota', 'blackstart-critical-pods')).toBeDefined();
});

test.each([
  [
    {},
    ['create events', 'patch daemonsets', 'patch jobs', 'patch replicasets', 'patch statefulsets', 'update configmaps'],
  ],
  [{ wake: { enabled: false } }, ['create events', 'update configmaps']],
  [
    {
      wake: { enabled: false, flux: true },
      sweep: { enabled: false },
      engines: [{ name: 'guard', type: 'gatekeeper' }],
    },
    ['create events'],
  ],
])('with %j the controller may write %j beside its own objects', async (config, expected) => {
  const { rules } = find(await render({ config }), 'ClusterRole', 'blackstart-controller');
  const rights = rules.flatMap(({ verbs, nonResourceURLs, resources = nonResourceURLs }) =>
    verbs.flatMap((verb) => resources.map((each) => `${verb} ${each}`)),
  );
  expect(rights.filter((right) => !/^(get|list|watch) |webhookconfigurations$/.test(right)).sort()).toEqual(expected);
});

test.each([
  [{ caFile: '/engine/ca.crt' }, true, ['config', 'engine']],
  [{ caFile: '/engine/ca.crt' }, false, ['config']],
  [{}, true, ['config']],
])("with an engine that has %j and the sweep's switch %s, the controller mounts %j", async (files, enabled, names) => {
  const config = { engines: [{ name: 'kyverno', type: 'kyverno', ...files }], sweep: { enabled } };
  const proxy = {
    extraVolumes: [{ name: 'engine', secret: { secretName: 'engine' } }],
    extraVolumeMounts: [{ name: 'engine', mountPath: '/engine' }],
  };
  const { spec } = find(await render({ config, proxy }), 'Deployment', 'blackstart-controller').spec.template;
  for (const each of [spec.volumes, spec.containers[0].volumeMounts])
    expect(each.map(({ name }) => name)).toEqual(names);
});

test('the monitoring objects carry the alerts and the dashboard unchanged, and select both Deployments', async () => {
  const on = { enabled: true, labels: { release: 'metrics' } };
  const objects = await render({ monitoring: { serviceMonitor: on, prometheusRule: on, dashboard: on } });
  const read = (name) => readFileSync(`${chart}/monitoring/${name}`, 'utf8');
  const metadata = { labels: on.labels };
  expect(find(objects, 'PrometheusRule', 'blackstart')).toMatchObject({ metadata, spec: parse(read('alerts.yaml')) });
  expect(find(objects, 'ConfigMap', 'blackstart-dashboard')).toMatchObject({
    metadata,
    data: { 'blackstart.json': read('dashboard.json') },
  });
  const service = find(objects, 'Service', 'blackstart-metrics');
  const { selector, endpoints } = find(objects, 'ServiceMonitor', 'blackstart').spec;
  expect(service).toMatchObject({
    metadata: { labels: selector.matchLabels },
    spec: { ports: [{ name: endpoints[0].port }] },
  });
  for (const name of ['blackstart', 'blackstart-controller'])
    expect(find(objects, 'Deployment', name).spec.template.metadata.labels).toMatchObject(service.spec.selector);
});

describe('on a real API server', () => {
  let cluster, controller;
  const workloads = [
    replicaSet('default', 'a'),
    daemonSet('default', 'b'),
    statefulSet('default', 'c'),
    job('default', 'd'),
  ];
  const release = fluxObject('HelmRelease', 'e', {});
  const proxyHook = webhook({ rules: [], clientConfig: { service: { namespace: 'blackstart', name: 'blackstart' } } });
  const mirror = (name, hook = proxyHook) => {
    const object = configuration(name, [hook]);
    return { ...object, metadata: { name, labels: { 'app.kubernetes.io/managed-by': 'blackstart' } } };
  };
  const ownName = 'kyverno-resource-validating-webhook-cfg-blackstart';
  const refused = (text) => ({
    status: expect.toBeOneOf([403, 422]),
    body: { message: expect.stringContaining(text) },
  });
  const dryPatch = async (object, patch) => controller.patch(`${await cluster.api.pathOf(object)}?dryRun=All`, patch);

  shareCluster(apiServerOnly, async (started) => {
    cluster = started;
    await installFluxKinds(cluster);
    await cluster.apply(
      workloads,
      release,
      deployment('default', 'f'),
      configuration('theirs', []),
      configuration('static-blackstart', []),
    );
    succeeded(await helmApply(cluster, { config: { wake: { flux: true } } }, '--no-hooks'));
    controller = cluster.api.as('system:serviceaccount:blackstart:blackstart-controller', ['system:authenticated']);
    // Policies are loaded a moment after they are stored, and this one is stored last.
    await waitFor('the policies', async () => (await dryPatch(workloads[0], { spec: { replicas: 2 } })).status !== 200);
  });

  test('the plain manifests are accepted', async () => {
    const input = await mustRun('kustomize', ['build', 'deploy/manifests']);
    const { stdout } = succeeded(
      await cluster.run('kubectl', ['apply', '--dry-run=server', '--validate=strict', '-f', '-'], input),
    );
    expect(stdout).toContain('deployment.apps/blackstart-controller');
  });

  test('every pod of the chart passes the strictest Pod Security', async () => {
    await cluster.createNamespace('strict', { 'pod-security.kubernetes.io/enforce': 'restricted' });
    const objects = (await render()).filter((each) => ['Deployment', 'Job', 'Pod'].includes(each?.kind));
    expect(objects.length).toBeGreaterThan(4);
    for (const { metadata, spec } of objects) {
      const { serviceAccountName: _account, ...rest } = spec.template?.spec ?? spec;
      const { status, body } = await cluster.api.create(pod('strict', metadata.name, { spec: rest }), { dryRun: true });
      expect(status, body.message).toBe(201);
    }
  });

  test('the controller may create no pod, and a PodTemplate only as a dry run at home', async () => {
    const { metadata, spec } = pod('blackstart', 'p');
    const template = { apiVersion: 'v1', kind: 'PodTemplate', metadata, template: { spec } };
    const dryCreate = (object) => controller.create(object, { dryRun: true });
    expect((await dryCreate(pod('blackstart', 'p'))).status).toBe(403);
    expect((await dryCreate(template)).status).toBe(201);
    expect((await dryCreate({ ...template, metadata: { name: 'p', namespace: 'default' } })).status).toBe(403);
    expect(await controller.create(template)).toMatchObject(refused('its own certificates'));
  });

  test('no admission policy of the chart looks at a pod create, as one does at a ConfigMap of its own', async () => {
    const policies = await cluster.api.list('/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies');
    const meeting = (write) =>
      policies
        .filter(({ spec }) => matchesRules({ rules: spec.matchConstraints.resourceRules }, write))
        .map((p) => p.metadata.name);
    expect(meeting(POD_CREATION)).toEqual([]);
    expect(meeting({ ...POD_CREATION, resource: 'configmaps' })).toEqual([
      'blackstart-allowances',
      'blackstart-records',
    ]);
  });

  test('the controller may change only its own annotation on a workload', async () => {
    const annotate = (key) => ({ metadata: { annotations: { [key]: 'now' } } });
    for (const each of [...workloads, release]) {
      expect((await dryPatch(each, annotate('blackstart.io/woken-at'))).status).toBe(200);
      for (const patch of [
        annotate('other'),
        { metadata: { labels: { a: 'b' } } },
        { metadata: { finalizers: ['a.io/b'] } },
      ])
        expect(await dryPatch(each, patch)).toMatchObject(refused('own annotation'));
    }
    for (const each of [...workloads.slice(0, 3), release])
      expect(await dryPatch(each, { spec: { template: annotate('blackstart.io/woken-at') } })).toMatchObject(
        refused('own annotation'),
      );
    expect((await dryPatch(release, annotate('reconcile.fluxcd.io/resetAt'))).status).toBe(200);
    expect(await dryPatch(release, annotate('reconcile.fluxcd.io/forceAt'))).toMatchObject(refused('own annotation'));
    expect((await dryPatch(deployment('default', 'f'), annotate('blackstart.io/woken-at'))).status).toBe(403);
  });

  test('the controller is confined to its own mirrors, Secrets and records', async () => {
    const dryCreate = (object) => controller.create(object, { dryRun: true });
    expect((await dryCreate(mirror(ownName))).status).toBe(201);
    expect(await dryCreate(mirror('other-blackstart'))).toMatchObject(refused('configured sources'));
    expect((await dryCreate(mirror(ownName, webhook({ rules: [] })))).status, "the engine's Service").toBe(201);
    for (const clientConfig of [
      { url: 'https://127.0.0.1' },
      { service: { namespace: 'default', name: 'kyverno-svc' } },
      { service: { namespace: 'kyverno', name: 'blackstart' } },
      { service: { namespace: 'default', name: 'blackstart' } },
    ])
      expect(await dryCreate(mirror(ownName, { ...proxyHook, clientConfig }))).toMatchObject(refused('only the proxy'));
    for (const name of ['theirs', 'static-blackstart'])
      expect(await controller.delete(await cluster.api.pathOf(configuration(name)))).toMatchObject(
        refused('its own mirrors'),
      );

    const metadata = {
      namespace: 'blackstart',
      name: 'blackstart-ca',
      annotations: { 'kubernetes.io/service-account.name': 'blackstart' },
    };
    const token = { apiVersion: 'v1', kind: 'Secret', type: 'kubernetes.io/service-account-token', metadata };
    expect(await dryCreate(token)).toMatchObject(refused('its own certificates'));
    const record = (name) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: 'blackstart', name } });
    for (const name of [...OUTAGE_SLOTS, BETWEEN_OUTAGES]) expect((await dryCreate(record(name))).status).toBe(201);
    expect(await dryCreate(record('blackstart-allow-abcde'))).toMatchObject(refused('its own certificates'));
    expect((await controller.get('/api/v1/namespaces/blackstart/secrets')).status).toBe(403);
    expect((await controller.patch('/api/v1/namespaces/blackstart/configmaps/blackstart', {})).status).toBe(403);
  });
});
