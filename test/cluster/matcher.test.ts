import fc from 'fast-check';
import { expect, test } from 'vitest';
import { outcome } from '../../src/admission/outcome.ts';
import { requestOf } from '../../src/admission/request.ts';
import { parseManifests } from '../../src/manifests/manifests.ts';
import { hooksOf } from '../../src/model/hooks.ts';
import { allows, startEngine } from '../support/engine.ts';
import { ca } from '../support/pki.ts';
import { snapshotOf } from '../support/snapshot.ts';
import { configuration, webhook } from '../support/webhooks.ts';
import { apiServerOnly, shareCluster } from './support/fixtures.ts';
import { deployment, namespace, pod } from './support/objects.ts';
import { waitFor } from './support/processes.ts';

const SEED = Number(process.env.MATCHER_SEED ?? 9743);
const ROUNDS = 4;
const REQUESTS = 250;

const among = (...values) => fc.constantFrom(...values);
const some = (...values) => fc.subarray(values, { minLength: 1, maxLength: 3 });
const allOr = (arbitrary) => fc.oneof(fc.constant(['*']), arbitrary);
const rarely = (arbitrary) => fc.oneof({ arbitrary: fc.constant(undefined), weight: 2 }, arbitrary);

const LABELS = { plain: {}, red: { team: 'red' }, blue: { team: 'blue', tier: 'db' } };
const NAMES = Object.keys(LABELS);
const USERS = ['alice', 'bob'];

const definition = (plural, kind, scope) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${plural}.example.com` },
  spec: {
    group: 'example.com',
    scope,
    names: { plural, kind },
    versions: ['v1', 'v2', 'v3'].map((name) => ({
      name,
      served: name !== 'v3',
      storage: name === 'v1',
      schema: { openAPIV3Schema: { type: 'object' } },
      subresources: { status: {} },
    })),
  },
});
const DEFINITIONS = [definition('widgets', 'Widget', 'Namespaced'), definition('gadgets', 'Gadget', 'Cluster')];

const target = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
const event = {
  eventTime: '2030-01-01T00:00:00.000000Z',
  reportingInstance: 'a',
  action: 'A',
  reason: 'B',
  type: 'Normal',
};
const about = (home) => ({ kind: 'Pod', name: 'web', namespace: home });

/** The first of those with one resource is the one in which its objects are stored. */
const KINDS = [
  ['v1', 'Pod', 'pods', (home) => pod(home, ''), ['status', 'eviction', 'exec']],
  ['apps/v1', 'Deployment', 'deployments', (home) => deployment(home, 'web'), ['status', 'scale']],
  ['v1', 'Namespace', 'namespaces', () => ({}), ['status']],
  ['v1', 'Node', 'nodes', () => ({}), ['status']],
  ['v1', 'Event', 'events', (home) => ({ ...event, reportingComponent: 'a.b/c', involvedObject: about(home) }), []],
  [
    'events.k8s.io/v1',
    'Event',
    'events',
    (home) => ({ ...event, reportingController: 'a.b/c', regarding: about(home) }),
    [],
  ],
  ...['v1', 'v2'].flatMap((version) => [
    [
      `autoscaling/${version}`,
      'HorizontalPodAutoscaler',
      'horizontalpodautoscalers',
      () => ({ spec: { scaleTargetRef: target, maxReplicas: 2 } }),
      ['status'],
    ],
    [`example.com/${version}`, 'Widget', 'widgets', () => ({}), ['status']],
    [`example.com/${version}`, 'Gadget', 'gadgets', () => ({}), []],
  ]),
  [
    'admissionregistration.k8s.io/v1',
    'ValidatingWebhookConfiguration',
    'validatingwebhookconfigurations',
    () => ({}),
    [],
  ],
].map(([apiVersion, kind, resource, make, subresources]) => {
  const [version, group = ''] = apiVersion.split('/').reverse();
  const namespaced = !/^(namespaces|nodes|gadgets|validating)/.test(resource);
  const objectOf = (home, name, labels) => ({
    ...make(home),
    apiVersion,
    kind,
    metadata: { namespace: namespaced ? home : undefined, name, labels },
  });
  return { group, version, resource, namespaced, subresources, objectOf };
});

const anyRule = fc.record({
  operations: allOr(some('CREATE', 'UPDATE', 'DELETE', 'CONNECT')),
  apiGroups: allOr(some(...new Set(KINDS.map(({ group }) => group)))),
  apiVersions: allOr(some('v1', 'v2', 'v3', 'v4').map(([one]) => [one])),
  resources: fc.oneof(
    among(['*'], ['*/*'], ['*/status'], ['pods/*'], ['*', 'pods/exec']),
    some(...new Set(KINDS.map(({ resource }) => resource)), 'pods/eviction', 'deployments/scale', 'widgets/status'),
  ),
  scope: rarely(among('*', 'Namespaced', 'Cluster')),
});
const anyRequirement = (...keys) =>
  fc.oneof(
    fc.record({ key: among(...keys), operator: among('In', 'NotIn'), values: some('red', 'blue', 'db', 'plain') }),
    fc.record({ key: among(...keys), operator: among('Exists', 'DoesNotExist') }),
  );
const anySelector = (...keys) =>
  rarely(
    fc.record({
      matchLabels: rarely(among(LABELS.red, LABELS.blue)),
      matchExpressions: fc.array(anyRequirement(...keys), { maxLength: 2 }),
    }),
  );
const anyTerm = among(
  'request.operation == "UPDATE"',
  'request.userInfo.username == "alice"',
  '"ops" in request.userInfo.groups',
  '(has(request.namespace) && request.namespace.startsWith("r"))',
  'has(request.subResource)',
  'request.name in ["red", "new"]',
  'request.resource.version == "v2"',
  'request.requestResource.group == ""',
  'oldObject == null',
  '(object != null && has(object.metadata) && has(object.metadata.labels) && "tier" in object.metadata.labels)',
);
const anyExpression = fc.oneof(
  anyTerm.map((term) => `!(${term})`),
  fc.tuple(anyTerm, among(' && ', ' || '), anyTerm).map((parts) => parts.join('')),
);
const anyWebhook = fc.record({
  rules: fc.array(anyRule, { minLength: 1, maxLength: 3 }),
  matchPolicy: among(undefined, 'Exact', 'Equivalent'),
  failurePolicy: among('Fail', ...Array(9).fill('Ignore')),
  namespaceSelector: anySelector('team', 'tier', 'kubernetes.io/metadata.name'),
  objectSelector: anySelector('team', 'tier'),
  matchConditions: rarely(
    fc
      .array(anyExpression, { maxLength: 2 })
      .map((all) => all.map((expression, index) => ({ name: `c${index}`, expression }))),
  ),
});
const anyWrite = among(...KINDS).chain((kind) =>
  fc.record({
    kind: fc.constant(kind),
    verb: among('create', 'update', 'delete', ...kind.subresources),
    home: among(...NAMES),
    name: among(...NAMES),
    labels: among(...Object.values(LABELS)),
    user: among(...USERS),
    groups: among([], ['ops']),
  }),
);

const OPERATIONS = { create: 'CREATE', eviction: 'CREATE', delete: 'DELETE', exec: 'CONNECT' };

/** Each existing object has the labels that its name stands for. */
function predicted({ kind, verb, home, name, labels, user, groups }) {
  const { group, version, resource, namespaced, subresources } = kind;
  const own = { create: labels, update: labels, eviction: {}, scale: {}, exec: {} }[verb] ?? LABELS[name];
  const attributes = {
    operation: OPERATIONS[verb] ?? 'UPDATE',
    group,
    resource,
    subresource: subresources.includes(verb) ? verb : '',
    namespace: namespaced ? home : '',
    name: verb === 'create' ? 'new' : name,
    user,
    groups,
  };
  return requestOf(attributes, { version, labels: own, oldLabels: verb === 'update' ? LABELS[name] : undefined });
}

async function submit({ kind, verb, home, name, labels, user, groups }) {
  const api = cluster.api.as(user, ['system:masters', ...groups]);
  const path = await cluster.api.pathOf(kind.objectOf(home, name));
  if (verb === 'create') return api.create(kind.objectOf(home, 'new', labels), { dryRun: true });
  if (verb === 'delete') return api.delete(`${path}?dryRun=All`);
  if (verb === 'exec') return api.post(`${path}/exec?command=true&stdout=true`);
  if (verb === 'eviction')
    return api.post(`${path}/eviction?dryRun=All`, { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } });
  if (verb !== 'update') return api.patch(`${path}/${verb}?dryRun=All`, {});
  return api.patch(`${path}?dryRun=All`, { metadata: { labels: { team: null, tier: null, ...labels } } });
}

let cluster;
const namespaces = NAMES.map((name) => namespace(name, LABELS[name]));

shareCluster(apiServerOnly, async (started) => {
  cluster = started;
  await cluster.apply(namespaces, DEFINITIONS);
  const stored = KINDS.filter((kind) => kind === KINDS.find(({ resource }) => resource === kind.resource));
  const objects = stored.flatMap((kind) =>
    NAMES.flatMap((home) => NAMES.map((name) => kind.objectOf(home, name, LABELS[name]))),
  );
  const applied = () => cluster.apply(objects).then(() => true);
  await waitFor('the custom kinds to be served', applied);
});

/** Resolves with the webhooks as doctor reads them, once the API server calls those of both kinds. */
async function register(generated, label, recorder, isDown) {
  const marker = { rules: [{ operations: ['CREATE'], apiGroups: [''], apiVersions: ['v1'], resources: ['secrets'] }] };
  const configurations = ['Mutating', 'Validating'].map((kind, half) => {
    const hook = (fields, name, url) =>
      webhook({ ...fields, name, clientConfig: { url: `${url}/${name}`, caBundle: btoa(ca.cert) } });
    const own = generated.flatMap((fields, index) =>
      // Nothing listens on port 1.
      index % 2 === half ? hook(fields, `w${index}.example.com`, isDown ? 'https://127.0.0.1:1' : recorder.url) : [],
    );
    // Only these users' requests meet them, so that the API server's own writes go on.
    const fence = { name: 'tested', expression: `request.userInfo.username in ${JSON.stringify(USERS)}` };
    const fenced = own.map((each) => ({ ...each, matchConditions: [...(each.matchConditions ?? []), fence] }));
    return JSON.parse(
      JSON.stringify(configuration('generated', [...fenced, hook(marker, `${label}.marker.io`, recorder.url)], kind)),
    );
  });
  await cluster.apply(configurations);
  const markersCalled = async () => {
    recorder.calls.length = 0;
    await cluster.api.create(
      { apiVersion: 'v1', kind: 'Secret', metadata: { namespace: 'plain', name: 'a' } },
      { dryRun: true },
    );
    return recorder.calls.filter(({ req }) => req.url.startsWith(`/${label}.`)).length;
  };
  await expect.poll(markersCalled).toBe(2);
  return hooksOf(snapshotOf([namespaces, DEFINITIONS, configurations]));
}

function conversionIn({ body }) {
  const { resource, requestResource } = JSON.parse(body).request;
  if (resource.group !== requestResource.group) return 'another group';
  return resource.version === requestResource.version ? 'as sent' : `${resource.group} in another version`;
}

test('the matcher names the webhooks that a real API server calls, and `outcome` what it refuses while they are down', async () => {
  const recorder = await startEngine({ behave: allows });
  const seen = new Set();
  for (let round = 0; round < ROUNDS; round++) {
    const generated = fc.sample(anyWebhook, { seed: SEED + round, numRuns: 40 });
    const writes = fc.sample(anyWrite, { seed: SEED + round, numRuns: REQUESTS });
    const hooks = await register(generated, `up-${round}`, recorder, false);
    for (const write of writes) {
      const request = predicted(write);
      recorder.calls.length = 0;
      const { body } = await submit(write);
      const { calls } = outcome(request, hooks, { servers: 'healthy' });
      const called = recorder.calls.map(({ req }) => req.url.slice(1).split('?')[0]);
      const context = JSON.stringify({ round, request, reply: body?.message });
      expect(calls.map(({ hook, doubt }) => doubt ?? hook.webhook.name).sort(), context).toEqual(called.sort());
      for (const call of recorder.calls) seen.add(request.operation).add(conversionIn(call));
    }

    const down = await register(generated, `down-${round}`, recorder, true);
    for (const write of writes) {
      const { body } = await submit(write);
      const verdict = /failed calling webhook/.test(body?.message) ? 'refused' : 'admitted';
      expect(outcome(predicted(write), down, { servers: 'down' }).verdict, JSON.stringify(write)).toBe(verdict);
      seen.add(verdict);
    }
  }
  const versions = ['as sent', 'another group', 'autoscaling in another version', 'example.com in another version'];
  expect(seen).toEqual(new Set(['CREATE', 'UPDATE', 'DELETE', 'CONNECT', 'admitted', 'refused', ...versions]));
});

test('a manifest reads as it does for kubectl', async () => {
  const scalars =
    `yes Yes YES yEs y N no on Off true TRUE tRue ~ null Null 0 -0 7 +7 0777 0o17 089 0x1F 0b101 1_000 1e3 1.5 .5 1.
    1_0.5 1:30 2001-12-14 2001-12-14T21:59:43Z 0x = 1.2.3`.split(/\s+/);
  const text = `apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: a}\nbase: &base {a: 1}\nspec:\n  <<: *base\n  on: 1\n  b: 1\n  b: 2\n  values:\n${scalars.map((each) => `    - ${each}\n`).join('')}`;
  const file = cluster.writeFile('scalars.yaml', text);
  const { stdout, stderr } = await cluster.kubectl('patch', '--local', '-f', file, '--type=merge', '-p={}', '-o=json');
  expect(JSON.parse(JSON.stringify(parseManifests(text, file)[0].object)), stderr).toEqual(JSON.parse(stdout));
});
