import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { planFor } from '../../src/advice/init/plan.ts';
import { parseImage, valuesText } from '../../src/advice/init/values.ts';
import { daemonSet, deployment, namespace } from '../cluster/support/objects.ts';
import {
  adopted,
  dumped,
  engine,
  engineWebhooks,
  guard,
  named,
  network,
  on,
  onHost,
  server,
  snapshotOf,
  webhook,
} from '../doctor/support.ts';
import { statesOf } from '../support/config.ts';
import { init } from './support.ts';

const mutating = ([configuration, ...rest]) => [{ ...configuration, kind: 'MutatingWebhookConfiguration' }, ...rest];
const withMetadata = ([configuration, ...rest], metadata) => [
  { ...configuration, metadata: { ...configuration.metadata, ...metadata } },
  ...rest,
];
const calling = (name, service) => ({ ...webhook(name).webhooks[0], clientConfig: { service } });
const cilium = [namespace('net'), daemonSet('net', 'cilium', { spec: { ...onHost, serviceAccountName: 'agent' } })];
const node = (name, taints = [], labels = {}) => ({
  apiVersion: 'v1',
  kind: 'Node',
  metadata: { name, labels },
  spec: { taints },
});
const enginesOf = (...objects) => init([network(), ...objects]).values.config.engines;

describe('engines', () => {
  test('stock Kyverno needs only its type', () => {
    expect(init([network(), engine(), engineWebhooks()]).values).toEqual({
      config: {
        engines: [{ name: 'kyverno', type: 'kyverno' }],
        presets: ['core', 'drain', 'calico'],
      },
      proxy: { replicas: 2 },
      controller: { replicas: 2 },
    });
  });

  test('a Kyverno of another release name gets its Service, Deployment and ConfigMap', () => {
    const renamed = JSON.stringify([engine(), engineWebhooks()])
      .replaceAll('kyverno-svc', 'policy-kyverno-svc')
      .replaceAll('kyverno-admission-controller', 'admission')
      .replaceAll('"namespace":"kyverno"', '"namespace":"policy"');
    expect(enginesOf(JSON.parse(renamed))).toEqual([
      {
        name: 'kyverno',
        type: 'kyverno',
        service: { namespace: 'policy', name: 'policy-kyverno-svc' },
        deployment: 'admission',
        settingsConfigMap: 'policy-kyverno',
      },
    ]);
  });

  test('Gatekeeper is known by its webhook under any name of its configuration', () => {
    const service = { namespace: 'gatekeeper-system', name: 'gatekeeper-webhook-service' };
    const source = webhook('renamed', { name: 'validation.gatekeeper.sh', clientConfig: { service } });
    expect(enginesOf(source)).toEqual([
      { name: 'gatekeeper', type: 'gatekeeper', configurations: { validating: ['renamed'] } },
    ]);
  });

  test('a server gets one engine, with its port and only those of its configurations that are in the way', () => {
    const service = { namespace: 'mesh', name: 'mesh', port: 8443 };
    const sources = [
      ...mutating([webhook('inject', { clientConfig: { service } })]),
      webhook('pods', { clientConfig: { service } }),
      webhook('routes', { clientConfig: { service }, rules: on(['httproutes']) }),
    ];
    expect(enginesOf(sources, server('mesh', {}, 8443))).toEqual([
      { name: 'mesh', service, configurations: { mutating: ['inject'], validating: ['pods'] } },
    ]);
  });

  test('a webhook that only holds a drain gets one, and one that is in nobody’s way gets none', () => {
    const deletes = { namespaceSelector: named('In', 'shop'), rules: [{ ...on(['pods'])[0], operations: ['DELETE'] }] };
    const { text, values, warnings } = init([
      network(),
      guard(deletes),
      guard({ rules: on(['ingresses']) }, 'bystander'),
    ]);
    expect(values.config.engines.map(({ name }) => name)).toEqual(['guard']);
    expect(text).toContain('# Can hold up a drain: it must admit DELETE pods in shop');
    expect(warnings).toEqual([expect.stringContaining('You need these values only if a drain')]);
  });

  test('two that hold each other both get one, under names that differ', () => {
    const over = (home, other) =>
      webhook(home, {
        namespaceSelector: named('In', other),
        clientConfig: { service: { namespace: home, name: 'hook' } },
      });
    expect(enginesOf(over('a', 'b'), over('b', 'a')).map(({ name }) => name)).toEqual(['hook', 'hook-2']);
  });

  test('one that would hold up only the proxy’s own pod gets one too', () => {
    const strict = guard({ namespaceSelector: named('In', 'blackstart') }, 'late');
    const rules = on(['*/*']);
    const found = init([network(), guard({ rules }), strict]);
    expect(found.values.config.engines.map(({ name }) => name)).toEqual(['guard', 'late']);
    expect(found.restart).toBe('safe');
  });

  test('an adopted engine is kept though nothing needs it any more', () => {
    const harmless = adopted({}).map((each) =>
      each.webhooks ? { ...each, webhooks: each.webhooks.map((one) => ({ ...one, rules: on(['ingresses']) })) } : each,
    );
    const { values, warnings } = init([network(), engine(), harmless]);
    expect(values.config.engines).toEqual([{ name: 'kyverno', type: 'kyverno' }]);
    expect(warnings).toContainEqual(expect.stringContaining('Blackstart is installed in blackstart'));
  });
});

describe('where entries go in place', () => {
  const shared = webhook('shared');
  shared.webhooks = ['a', 'b'].map((name) => calling(name, { namespace: name, name }));
  const capsule = { ownerReferences: [{ kind: 'CapsuleConfiguration', name: 'default', controller: true }] };
  const kubewarden = { labels: { 'app.kubernetes.io/part-of': 'kubewarden' } };
  const except = (name, other) => ({ name, exceptWebhooks: [`${other}.example.com`] });

  test.each([
    ['that Kubewarden rewrites', withMetadata(guard({}), kubewarden), [{ name: 'guard' }]],
    ['that an operator rewrites', withMetadata(mutating(guard({})), capsule), [{ name: 'guard' }]],
    ['that two servers share', [shared, server('a'), server('b')], [except('a', 'b'), except('b', 'a')]],
  ])('a configuration %s is protected, and elsewhere it is told why not', (_name, objects, engines) => {
    const { values, shortfalls, restart, risks, after } = init([network(), ...objects], { inPlace: true });
    expect(values.config.engines).toMatchObject(engines);
    expect({ shortfalls, restart, risks }).toEqual({ shortfalls: [], restart: 'safe', risks: [] });
    expect(after.configurations.all).toHaveLength(1);
    const again = planFor(after, 'blackstart').engines.map(({ entry }) => entry);
    expect(again, 'a second init changes nothing').toEqual(values.config.engines);

    const older = init([network(), ...objects]);
    expect(older.restart).toBe('deadlock');
    expect(older.shortfalls[0]).toMatch(/^Cannot protect .*only on a cluster that serves MutatingAdmissionPolicy/);
  });
});

describe('what cannot be protected', () => {
  const operator = { ownerReferences: [{ kind: 'Mesh', name: 'main', controller: true }] };
  test.each([
    [operator, 'the operator of Mesh main rewrites it'],
    [{ labels: { 'app.kubernetes.io/part-of': 'kubewarden' } }, 'Kubewarden rewrites it'],
    [{ labels: { 'addonmanager.kubernetes.io/mode': 'Reconcile' } }, 'the add-on manager rewrites it'],
    [{ name: 'rancher.cattle.io' }, "Rancher's webhook rewrites it"],
    [{ name: 'longhorn-webhook-validator' }, 'Longhorn rewrites it'],
    [{ name: 'mine-blackstart' }, 'kept for mirrors'],
  ])('a configuration with %j', (metadata, reason) => {
    const { text, shortfalls, restart } = init([network(), withMetadata(guard({}), metadata)]);
    expect({ text, restart }).toEqual({ text: undefined, restart: 'deadlock' });
    expect(shortfalls[0]).toMatch(new RegExp(`^Cannot protect .*"guard.example.com": .*${reason}`));
    expect(shortfalls.join()).not.toContain('Put Blackstart in front');
  });

  test('a Service that the cluster does not have', () => {
    const live = { server: 'https://127.0.0.1', complete: new Set(['services']) };
    expect(init([network(), webhook('gone')], live).shortfalls[0]).toContain('Service gone/gone does not exist');
  });

  test('the second server of a configuration, which is left unparked', () => {
    const both = webhook('shared');
    both.webhooks = ['a', 'b'].map((name) => calling(name, { namespace: name, name }));
    const { values, shortfalls, restart } = init([network(), both, server('a'), server('b')]);
    expect(values.config.engines).toMatchObject([{ name: 'a', exceptWebhooks: ['b.example.com'] }]);
    expect(shortfalls[0]).toContain('"b.example.com": its configuration also calls a/a');
    expect(restart).toBe('deadlock');
  });

  test('a CNI that was not seen is no reason to open its possible namespaces', () => {
    const { values, shortfalls } = init(guard({}));
    expect(values.config).not.toHaveProperty('rules');
    expect(values.config.presets).toEqual(['core', 'drain']);
    expect(shortfalls).toEqual([expect.stringContaining("the CNI's DaemonSet was not seen")]);
  });
});

describe('rules', () => {
  const found = () => init([cilium, guard({ rules: on(['*']), namespaceSelector: {} })]);
  const agent = 'system:serviceaccount:net:agent';

  test('a CNI in a namespace of its own gets one for that, and one for its own kinds', () => {
    const { values, restart, warnings } = found();
    expect(restart).toBe('safe');
    expect(values.config.presets).toEqual(['core', 'drain']);
    expect(values.config.rules).toMatchObject([
      { name: 'net', namespaces: ['net'], lifeline: true },
      { name: 'agent-cluster', scope: 'cluster', resources: ['*.cilium.io/*'], users: [agent], lifeline: true },
    ]);
    expect(warnings).toEqual([expect.stringMatching(/^Rule net opens namespace net for the CNI/)]);
  });

  test.each([
    [{}, 'failed_open'],
    [{ namespace: 'shop' }, 'failed_closed'],
    [{ operation: 'CONNECT', subresource: 'exec' }, 'failed_closed'],
    [{ operation: 'UPDATE', subresource: 'ephemeralcontainers' }, 'failed_closed'],
    [{ namespace: '', group: 'cilium.io', resource: 'ciliumnodes', user: agent }, 'failed_open'],
    [{ namespace: '', group: 'cilium.io', resource: 'ciliumnodes', user: `${agent}2` }, 'failed_closed'],
    [{ namespace: '', group: 'rbac.authorization.k8s.io', resource: 'clusterroles', user: agent }, 'failed_closed'],
  ])('under them %j is %s in every outage', (fields, verdict) => {
    const pod = { operation: 'CREATE', group: '', resource: 'pods', subresource: '', namespace: 'net', name: 'a' };
    const request = { ...pod, user: 'anyone', groups: [], ...fields };
    const states = statesOf(found().after.config, request, 'guard');
    expect(states.slice(2).map((each) => each.verdict)).toEqual([verdict, verdict, verdict]);
  });

  test('a component that no webhook holds up gets none', () => {
    const { values } = init([cilium, guard({ namespaceSelector: named('In', 'guard') })]);
    expect(values.config).not.toHaveProperty('rules');
  });
});

test('presets follow the provider and the CNI, and open no add-on just because it runs', () => {
  const eks = node('a', [], { 'eks.amazonaws.com/nodegroup': 'x' });
  const addOns = [deployment('flux-system', 'source-controller'), deployment('cert-manager', 'cert-manager-webhook')];
  const { values, text } = init([network(), guard({}), eks, addOns]);
  expect(values.config.presets).toEqual(['core', 'drain', 'eks', 'calico']);
  expect(values.config).not.toHaveProperty('rules');
  expect(text).toContain('- calico # DaemonSet calico-system/calico-node runs here.');
});

test('a namespace that a preset names and the cluster lacks stays closed, with its accounts', () => {
  const live = { server: 'https://127.0.0.1', complete: new Set(['namespaces']) };
  const { values, after, restart, warnings } = init([network(), guard({})], live);
  expect(values.config.closedNamespaces).toEqual(['tigera-operator', 'calico-apiserver']);
  expect({ restart, warnings }).toEqual({ restart: 'safe', warnings: [] });
  expect(JSON.stringify(after.config.rules)).toContain('calico-system');
  expect(JSON.stringify(after.config.rules)).not.toMatch(/tigera-operator|calico-apiserver/);
});

describe('the network', () => {
  const gke = node('a', [], { 'cloud.google.com/gke-nodepool': 'x' });
  const listening = (targetPort, spec = {}) =>
    guard({}, 'guard', {
      ...spec,
      containers: [{ name: 'main', ports: [{ name: 'https', containerPort: 9443 }] }],
    })
      .flat()
      .map((each) =>
        each.kind === 'Service' ? { ...each, spec: { ...each.spec, ports: [{ port: 443, targetPort }] } } : each,
      );
  const other = guard({}, 'other');
  const closed = [expect.stringContaining('reach port 9743 through the firewall of GKE')];

  test.each([
    ['an engine on the pod network', [listening(8443)], undefined, undefined, []],
    ['one on the host network', [listening(8443, onHost)], true, undefined, []],
    ['one on each', [listening(8443, onHost), other], undefined, undefined, []],
    ['a firewall', [listening(8443), gke], undefined, 8443, []],
    ['a firewall and a named port', [listening('https'), gke], undefined, 9443, []],
    ['a firewall and a port for root', [listening(443), gke], undefined, undefined, closed],
    ["a firewall and the engine's host port", [listening(8443, onHost), gke], true, undefined, closed],
  ])('with %s', (_name, objects, hostNetwork, port, warnings) => {
    const { values, warnings: said } = init([network(), ...objects]);
    expect([values.proxy.hostNetwork, values.config.listen?.port, said]).toEqual([hostNetwork, port, warnings]);
  });

  test('keeps the port that is installed', () => {
    const { values } = init([network(), engine(), adopted({ listen: { port: 9750 } }), gke]);
    expect(values.config.listen).toEqual({ port: 9750 });
  });
});

describe('warnings', () => {
  const live = { server: 'https://127.0.0.1', complete: new Set(['namespaces']) };
  const calicoHomes = ['tigera-operator', 'calico-apiserver'].map((name) => namespace(name));
  const unmutated = (fields) => init([network(), calicoHomes, mutating(guard(fields))], live).warnings;

  test('an injector is warned about for the namespaces that exist, are opened and that it matches', () => {
    expect(unmutated({ namespaceSelector: named('NotIn', 'guard', 'kube-system', 'calico-apiserver') })).toEqual([
      expect.stringMatching(
        /^While engine "guard" is down, pods in calico-system, tigera-operator are admitted without .* sidecar/,
      ),
    ]);
  });

  test('not if no pod of its own fails open, nor is a validator', () => {
    expect(unmutated({ rules: on(['nodes']) })).toEqual([]);
    expect(init([network(), calicoHomes, guard({})], live).warnings).toEqual([]);
  });

  test("a preset's namespaces that do not exist are not named", () => {
    expect(init([network(), mutating(guard({}))], live).warnings).toEqual([
      expect.stringContaining('pods in kube-system, calico-system are admitted'),
    ]);
  });

  test('an engine in default opens that', () => {
    const service = { namespace: 'default', name: 'hook' };
    expect(init([network(), webhook('guard', { clientConfig: { service } })]).warnings).toEqual([
      expect.stringContaining('`core` opens that namespace'),
    ]);
  });
});

const controlPlane = { key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' };
test.each([
  ['one node', [node('a')], 1],
  ['three', ['a', 'b', 'c'].map((name) => node(name)), 2],
  ['a worker and a control-plane node', [node('a'), node('b', [controlPlane])], 1],
  ['a Linux and a Windows node', [node('a'), node('b', [], { 'kubernetes.io/os': 'windows' })], 1],
  ['two, of which one is cordoned', [node('a'), node('b', [{ key: 'node.kubernetes.io/unschedulable' }])], 2],
  ['two, of which one is for critical pods', [node('a'), node('b', [{ key: 'CriticalAddonsOnly' }])], 2],
])('replicas fit %s', (_name, nodes, replicas) => {
  expect(init([network(), guard({}), nodes]).values).toMatchObject({ proxy: { replicas }, controller: { replicas } });
});

test('nodes that all bar the proxy are a warning', () => {
  expect(init([network(), guard({}), node('a', [controlPlane])]).warnings).toEqual([
    expect.stringContaining('such as node-role.kubernetes.io/control-plane. Add it to proxy.tolerations'),
  ]);
});

describe('the text', () => {
  test('gives a reason on or above every line that holds a value', () => {
    const plan = planFor(snapshotOf([cilium, guard({ rules: on(['*']) }), engine(), engineWebhooks()]), 'blackstart');
    const lines = valuesText(plan, parseImage('a/b:1')).split('\n');
    const bare = lines.filter(
      (line, index) => /: \S|- /.test(line) && !/# \S/.test(line) && !/^ *# \S/.test(lines[index - 1]),
    );
    expect(lines.length).toBeGreaterThan(30);
    expect(bare).toEqual([]);
    expect(lines.join()).not.toContain('undefined');
  });

  test('keeps names as text, whatever they look like or hold', () => {
    const cni = (home, name) =>
      dumped(daemonSet(home, name, { spec: { volumes: [{ hostPath: { path: '/cni/bin' } }] } }));
    const { values, text } = init([cni('no', 'a\nimage: {repository: evil}'), cni('1e3', 'b'), guard({})]);
    expect(values.config.rules.map(({ namespaces }) => namespaces)).toEqual([['no'], ['1e3']]);
    expect(parse(text, { version: '1.1' })).toEqual(values);
    expect(values).not.toHaveProperty('image');
  });

  const digest = `sha256:${'a'.repeat(64)}`;
  test.each([
    ['blackstart', { repository: 'blackstart' }],
    ['localhost:5000/a/b', { repository: 'localhost:5000/a/b' }],
    ['r.example:5000/a:1.10', { repository: 'r.example:5000/a', tag: '1.10' }],
    [`a/b:1@${digest}`, { repository: 'a/b', tag: '1', digest }],
  ])('takes the image %s', (reference, image) => {
    const text = valuesText(planFor(snapshotOf([network(), guard({})]), 'blackstart'), parseImage(reference));
    expect(parse(text).image).toEqual(image);
  });
});
