import fc from 'fast-check';
import { expect, test } from 'vitest';
import { coverageOf } from '../../src/admission/coverage.ts';
import { planMirrors } from '../../src/plan/mirrors.ts';
import { PRESET_NAMES } from '../../src/verdict/presets.ts';
import { readReview } from '../../src/wire/review.ts';
import { configWith } from '../support/config.ts';
import { allows, startEngine } from '../support/engine.ts';
import { seeded } from '../support/generated.ts';
import { ca } from '../support/pki.ts';
import { configuration, everything, pods, webhook } from '../support/webhooks.ts';
import { apiServerOnly, clusterForTest } from './support/fixtures.ts';
import { deployment, namespace, pod, serviceAccount } from './support/objects.ts';

const config = configWith({
  presets: PRESET_NAMES,
  rules: [
    {
      name: 'globs',
      namespaces: 'storage',
      resources: ['*.apps/*', 'configmaps'],
      names: ['k*n*s', '*eb'],
      lifeline: true,
    },
    {
      name: 'admins',
      scope: 'cluster',
      resources: '*',
      exceptResources: 'nodes',
      groups: 'ops:*',
      operations: 'DELETE',
      lifeline: true,
    },
    { name: 'quoted', namespaces: 'default', resources: 'configmaps', users: 'o\'b"r\\ien.*', lifeline: true },
    { name: 'anywhere', resources: 'serviceaccounts', users: 'alice', lifeline: true },
    { name: 'no-lifeline', namespaces: 'shop' },
  ],
});
const NAMESPACES = [
  'kube-system',
  'kube-node-lease',
  'kyverno',
  'calico-system',
  'flux-system',
  'default',
  'storage',
  'shop',
  'blackstart',
];
const NAMES = ['web', 'kubernetes'];
const USERS = [
  'alice',
  'system:apiserver',
  'system:kube-scheduler',
  'eks:node-manager',
  'kops',
  'o\'b"r\\ien.x',
  ...['kube-system', 'calico-system', 'shop'].map((home) => `system:serviceaccount:${home}:any`),
];

const plain = (apiVersion, kind, metadata, rest) => ({ apiVersion, kind, metadata, ...rest });
/** Each kind with the subresources that are written. */
const KINDS = [
  [pod, ['status', 'binding', 'ephemeralcontainers']],
  [deployment, ['scale', 'status']],
  [serviceAccount, ['token']],
  [(namespace, name) => plain('v1', 'ConfigMap', { namespace, name }), []],
  [(namespace, name) => plain('v1', 'Endpoints', { namespace, name }), []],
  [(namespace, name) => plain('coordination.k8s.io/v1', 'Lease', { namespace, name }), []],
  [(_namespace, name) => plain('v1', 'Node', { name }), ['status']],
  [(_namespace, name) => plain('rbac.authorization.k8s.io/v1', 'ClusterRole', { name }), []],
  [(name) => namespace(name), ['status']],
];
const POSTED = {
  binding: ({ metadata }) => ({ metadata, target: { name: 'web' } }),
  token: () => ({ spec: {} }),
};

const anyWrite = fc.constantFrom(...KINDS).chain(([make, subresources]) =>
  fc.record({
    object: fc.tuple(fc.constantFrom(...NAMESPACES), fc.constantFrom(...NAMES)).map((args) => make(...args)),
    verb: fc.constantFrom('create', 'generate', 'update', 'delete', ...subresources),
    user: fc.constantFrom(...USERS),
    groups: fc.subarray(['system:bootstrappers', 'ops:night', 'devs'], { maxLength: 1 }),
  }),
);

async function submit(admin, { object, verb, user, groups }) {
  const api = admin.as(user, ['system:masters', ...groups]);
  const path = await admin.pathOf(object);
  const unnamed = { ...object, metadata: { ...object.metadata, name: undefined, generateName: 'w' } };
  if (verb === 'create' || verb === 'generate')
    return api.create(verb === 'create' ? object : unnamed, { dryRun: true });
  if (verb === 'delete') return api.delete(`${path}?dryRun=All`);
  if (verb in POSTED) return api.post(`${path}/${verb}?dryRun=All`, POSTED[verb](object));
  return api.patch(`${path}${verb === 'update' ? '' : `/${verb}`}?dryRun=All`, {});
}

const SOURCES = {
  'all.example.com': [everything],
  'overlapping.example.com': [everything, pods],
  'accounts.example.com': [{ ...pods, resources: ['serviceaccounts'] }],
  'some.example.com': [
    pods,
    { ...everything, resources: ['configmaps', 'nodes/status', 'leases'], operations: ['UPDATE'] },
  ],
};

/** Registers the sources and their mirrors, with every entry calling a path that names it. */
async function registerBoth(cluster, kind, url) {
  const named = (entry, role) => ({
    ...entry,
    clientConfig: { url: `${url}/${role}/${kind}/${entry.name}`, caBundle: btoa(ca.cert) },
  });
  const webhooks = Object.entries(SOURCES).map(([name, rules]) => named(webhook({ name, rules }), 'source'));
  const source = configuration('source', webhooks, kind === 'mutating' ? 'Mutating' : 'Validating');
  const pair = { engine: config.engines[0], kind, name: 'source', source };
  const mirror = planMirrors([pair], config).mirrorOf(pair, { url, caBundle: '' });
  await cluster.apply(source, { ...mirror, webhooks: mirror.webhooks.map((entry) => named(entry, 'mirror')) });
}

test('the API server sends each request to exactly one entry, and to a lifeline exactly when its coverage says so', async () => {
  const cluster = await clusterForTest(apiServerOnly);
  const { api } = cluster;
  await cluster.apply(NAMESPACES.map((name) => namespace(name)));
  const objects = KINDS.flatMap(([make]) => NAMESPACES.flatMap((home) => NAMES.map((name) => make(home, name))));
  await Promise.all(objects.map((object) => api.create(object)));
  const recorder = await startEngine({ behave: allows });
  for (const kind of ['mutating', 'validating']) await registerBoth(cluster, kind, recorder.url);

  const callsFor = async (write) => {
    recorder.calls.length = 0;
    const reply = await submit(api, write);
    expect(reply.body.message ?? '').not.toMatch(/webhook|expression/);
    return recorder.calls
      .map(({ req, body }) => ({ path: req.url.split('?')[0].split('/').slice(1), request: readReview(body) }))
      .filter(({ request }) => request.dryRun);
  };
  const tenantPod = { object: pod('shop', 'new'), verb: 'create', user: 'alice', groups: [] };
  await expect.poll(() => callsFor(tenantPod)).toHaveLength(12);

  const coverage = coverageOf(config, 'kyverno');
  const seen = new Set();
  // Until it is given its name, a Namespace has whatever name label its author likes.
  const unnamed = [{}, { 'kubernetes.io/metadata.name': 'blackstart' }].map((labels) => ({
    ...tenantPod,
    object: namespace('any', labels),
    verb: 'generate',
  }));
  for (const write of [...unnamed, ...fc.sample(anyWrite, seeded(600))]) {
    const calls = await callsFor(write);
    const expected = calls
      .filter(({ path, request }) => path[0] === 'source' && coverage.entryFor(request).entry !== 'none')
      .map(({ path: [, kind, name], request }) => {
        const lifeline = coverage.entryFor(request).entry === 'lifeline';
        seen.add(
          `${request.namespace ? 'namespaced' : 'cluster'} ${request.subresource ? 'subresource' : 'object'} ${lifeline}`,
        );
        return [kind, name, lifeline, lifeline && request.resource === 'leases'];
      });
    const met = calls
      .filter(({ path }) => path[0] === 'mirror')
      .map(({ path: [, kind, name] }) => [
        kind,
        name.split('.').slice(-3).join('.'),
        name.startsWith('lifeline.'),
        name.includes('leases.'),
      ]);
    expect(met.sort(), JSON.stringify(write)).toEqual(expected.sort());
  }
  expect(seen.size, 'both answers, in both scopes, for objects and subresources').toBe(8);

  const conditionsEvaluatedBy = async (write) => {
    const count = () =>
      cluster.metric('apiserver_admission_match_condition_evaluation_seconds_count', { operation: 'CREATE' });
    const before = await count();
    await callsFor(write);
    return (await count()) - before;
  };
  expect(await conditionsEvaluatedBy({ ...tenantPod, object: pod('kube-system', 'new') })).toBeGreaterThan(0);
  expect(await conditionsEvaluatedBy(tenantPod)).toBe(0);
});

test("an error in the source's matchCondition refuses a lifeline's request, as it does without Blackstart", async () => {
  const cluster = await clusterForTest(apiServerOnly);
  const recorder = await startEngine({ behave: allows });
  const clientConfig = { url: recorder.url, caBundle: btoa(ca.cert) };
  const matchConditions = [{ name: 'team', expression: "object.metadata.labels.team == 'checked' // may be absent" }];
  const source = configuration('source', [webhook({ rules: [pods], clientConfig, matchConditions })]);
  const pair = { engine: config.engines[0], kind: 'validating', name: 'source', source };
  const mirror = planMirrors([pair], config).mirrorOf(pair, clientConfig);
  await cluster.createNamespace('calico-system');
  const outcomes = async () => {
    const seen = [];
    for (const namespace of ['kube-system', 'calico-system'])
      for (const labels of [{ other: 'label' }, { team: 'spared' }, { team: 'checked' }]) {
        recorder.calls.length = 0;
        const { status } = await cluster.api.create(pod(namespace, 'new', { labels }), { dryRun: true });
        seen.push([status, recorder.calls.length]);
      }
    return seen;
  };
  const expected = Array(2)
    .fill([
      [403, 0],
      [201, 0],
      [201, 1],
    ])
    .flat();
  for (const registered of [source, mirror]) {
    await cluster.apply(registered);
    await expect.poll(outcomes, { timeout: 10_000 }).toEqual(expected);
    await cluster.api.delete(await cluster.api.pathOf(registered));
    await expect.poll(outcomes).toEqual(Array(6).fill([201, 0]));
  }
});
