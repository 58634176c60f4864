import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { diagnose } from '../../src/advice/doctor/diagnose.ts';
import { snapshotOfCluster } from '../../src/advice/read/cluster.ts';
import { wake } from '../../src/recovery/wake.ts';
import { findings } from '../doctor/support.ts';
import { startApiServer } from '../support/api-server.ts';
import { seeded } from '../support/generated.ts';

const at = (minute) => new Date(Date.UTC(2026, 0, 1, 0, minute)).toISOString();
const WEBHOOK = 'Error creating: failed calling webhook "guard": EOF';
const TIMEOUT =
  'Error creating: Timeout: request did not complete within requested timeout - context deadline exceeded';
const QUOTA = 'Error creating: exceeded quota';
const replicaFailure = (message, minute) => ({
  conditions: [
    { type: 'ReplicaFailure', status: 'True', reason: 'FailedCreate', message, lastTransitionTime: at(minute) },
  ],
});

/** A workload in a namespace of its own, with its pods as [phase, minute] and its Events as [message, minute]. */
function objectsOf(namespace, { kind, spec = {}, status = {}, metadata = {}, pods = [], events = [] }) {
  const self = { kind, namespace, name: 'web', uid: `${namespace}-uid` };
  const named = (name) => ({ namespace, name, uid: `${namespace}-${name}` });
  const apiVersion = kind === 'Job' ? 'batch/v1' : 'apps/v1';
  return [
    { apiVersion, kind, metadata: { ...named('web'), uid: self.uid, ...metadata }, spec, status },
    ...pods.map(([phase, minute], n) => ({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: {
        ...named(`pod-${n}`),
        creationTimestamp: at(minute),
        deletionTimestamp: phase === 'Terminating' ? at(59) : undefined,
        ownerReferences: [{ ...self, controller: true }],
      },
      status: { phase: phase === 'Terminating' ? 'Running' : phase },
    })),
    ...events.map(([message, minute, uid = self.uid], n) => ({
      apiVersion: 'v1',
      kind: 'Event',
      metadata: named(`event-${n}`),
      involvedObject: { ...self, uid },
      type: 'Warning',
      reason: 'FailedCreate',
      message,
      lastTimestamp: at(minute),
    })),
  ];
}

const namespacesIn = (found) =>
  found
    .filter(({ check }) => check === 'stalled-workloads')
    .flatMap(({ evidence }) => evidence.flatMap((line) => /^\w+ (.*)\/web lacks pods$/.exec(line)?.[1] ?? []));

/** What wake and doctor each make of one live cluster. */
async function opinionsOn(objects) {
  const server = await startApiServer();
  for (const object of objects) server.store.put(`${object.kind.toLowerCase()}s`, object);
  server.intercept = (call, proceed) => (call.resource ? proceed() : { body: { gitVersion: 'v1.34.3', groups: [] } });
  const api = await server.connect();
  const woken = [];
  const options = { isSystem: () => true, since: Number.POSITIVE_INFINITY, dryRun: true };
  await wake(api, { ...options, woke: (each) => woken.push(each) });
  const snapshot = await snapshotOfCluster(api, { resolve: async () => [], progress() {}, kubectlVersion() {} });
  return { woken, blamed: namespacesIn(diagnose(snapshot).findings) };
}

const running = ['Running', 0];
const refused = [[WEBHOOK, 5]];

test.each([
  ['a ReplicaSet that a webhook refused', { kind: 'ReplicaSet', status: replicaFailure(WEBHOOK, 1) }, 'webhook'],
  [
    'one that has since met a quota',
    { kind: 'ReplicaSet', status: replicaFailure(WEBHOOK, 1), events: [[QUOTA, 5]] },
    'no',
  ],
  [
    'one that has since met a webhook',
    { kind: 'ReplicaSet', status: replicaFailure(QUOTA, 1), events: refused },
    'webhook',
  ],
  ['one that has its pod after all', { kind: 'ReplicaSet', status: replicaFailure(WEBHOOK, 1), pods: [running] }, 'no'],
  ['one that is being deleted', { kind: 'ReplicaSet', metadata: { deletionTimestamp: at(9) }, events: refused }, 'no'],
  [
    'one whose status still counts a lost pod',
    { kind: 'ReplicaSet', status: { replicas: 1 }, events: refused },
    'webhook',
  ],
  ['one whose pod create ran out of time', { kind: 'ReplicaSet', events: [[TIMEOUT, 5]] }, 'timeout'],
  ['one with nothing on record', { kind: 'ReplicaSet' }, 'unexplained'],
  ["one with only a namesake's Event", { kind: 'ReplicaSet', events: [[WEBHOOK, 5, 'other']] }, 'unexplained'],
  ['a DaemonSet whose status was refused too', { kind: 'DaemonSet', events: refused }, 'webhook'],
  [
    'a DaemonSet whose pod may be on a node that has gone',
    { kind: 'DaemonSet', status: { desiredNumberScheduled: 1 }, pods: [running], events: refused },
    'unexplained',
  ],
  [
    'one that has made a pod since',
    { kind: 'DaemonSet', status: { desiredNumberScheduled: 1 }, pods: [running, ['Pending', 9]], events: refused },
    'no',
  ],
  ['a DaemonSet that selects no node', { kind: 'DaemonSet' }, 'no'],
  [
    'a Job with one pod of three',
    { kind: 'Job', spec: { parallelism: 3 }, status: { active: 1 }, pods: [running], events: refused },
    'webhook',
  ],
  ['a Job whose pod ran and failed since', { kind: 'Job', pods: [['Failed', 9]], events: refused }, 'no'],
  [
    'a StatefulSet that has made a pod since, and waits for it',
    { kind: 'StatefulSet', spec: { replicas: 2 }, status: { replicas: 1 }, pods: [['Pending', 9]], events: refused },
    'no',
  ],
])('wake and doctor agree on %s', async (_name, workload, stalled) => {
  const { woken, blamed } = await opinionsOn(objectsOf('shop', workload));
  expect(woken.map(({ webhook }) => webhook)).toEqual(
    { webhook: ['guard'], timeout: [undefined], unexplained: [undefined], no: [] }[stalled],
  );
  expect(blamed).toEqual(['webhook', 'timeout'].includes(stalled) ? ['shop'] : []);
});

const among = (...values) => fc.constantFrom(...values);
const count = among(undefined, 0, 1, 2, 3);
const anyFailure = fc.tuple(among(WEBHOOK, WEBHOOK, QUOTA), fc.nat(9));
const anyWorkload = fc.record({
  kind: among('ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'),
  spec: fc.record({ replicas: count, parallelism: count, completions: count, suspend: among(false, false, true) }),
  status: fc
    .tuple(
      fc.record({ replicas: count, readyReplicas: count, desiredNumberScheduled: count, active: count, failed: count }),
      fc.option(anyFailure, { freq: 2 }),
    )
    .map(([counts, failure]) => ({ ...counts, ...(failure && replicaFailure(...failure)) })),
  pods: fc.array(fc.tuple(among('Running', 'Pending', 'Failed', 'Succeeded', 'Terminating'), fc.nat(9)), {
    maxLength: 3,
  }),
  events: fc.array(anyFailure, { maxLength: 2 }),
});

test('in a generated cluster, doctor blames a webhook for exactly the workloads that wake does', async () => {
  // Doctor shortens a long list, so each workload meets a webhook of its own.
  const objects = fc
    .sample(anyWorkload, seeded(400))
    .flatMap((each, n) => JSON.parse(JSON.stringify(objectsOf(`n${n}`, each)).replaceAll('guard', `guard-${n}`)));
  const { woken, blamed } = await opinionsOn(objects);
  expect(blamed.sort()).toEqual(woken.flatMap(({ namespace, webhook }) => (webhook ? namespace : [])).sort());
  expect(blamed.length).toBeGreaterThan(40);
});

describe('in files, which may hold only some of the pods,', () => {
  const elsewhere = ['a', 'b'].flatMap((namespace) => objectsOf(namespace, { kind: 'Job', pods: [running] }));
  const blamedIn = (...objects) => namespacesIn(findings('stalled-workloads', [elsewhere, objects]));

  test.each([
    { kind: 'ReplicaSet', status: { replicas: 1 } },
    { kind: 'StatefulSet', status: { replicas: 1, readyReplicas: 1 } },
    { kind: 'StatefulSet', spec: { replicas: 3 }, status: { replicas: 1 } },
    { kind: 'Job', status: { active: 1 } },
    { kind: 'Job', spec: { parallelism: 3 }, status: { active: 1, failed: 2 } },
  ])('an old Event raises nothing against %j', (workload) => {
    expect(blamedIn(objectsOf('shop', { ...workload, events: refused }))).toEqual([]);
  });

  test('a status that shows the lack is believed', () => {
    expect(blamedIn(objectsOf('shop', { kind: 'StatefulSet', events: refused }))).toEqual(['shop']);
  });

  test("a Deployment's copy of the condition counts only while its ReplicaSet is not there to speak", () => {
    const deployment = objectsOf('shop', {
      kind: 'Deployment',
      status: { replicas: 1, ...replicaFailure(WEBHOOK, 1) },
    });
    const metadata = { name: 'web-1', ownerReferences: [{ kind: 'Deployment', name: 'web' }] };
    expect(blamedIn(deployment)).toEqual(['shop']);
    expect(blamedIn(deployment, objectsOf('shop', { kind: 'ReplicaSet', metadata, status: { replicas: 1 } }))).toEqual(
      [],
    );
  });
});
