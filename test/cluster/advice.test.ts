import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { failedWebhook, ranOutOfTime } from '../../src/kube/webhook-failure.ts';
import { narrowed } from '../doctor/advice.ts';
import { named, on, webhook } from '../doctor/support.ts';
import { configuration } from '../support/webhooks.ts';
import { blackstartJson } from './support/blackstart.ts';
import { shareCluster } from './support/fixtures.ts';
import { daemonSet, pod } from './support/objects.ts';

let cluster, api;

shareCluster({}, async (started) => {
  cluster = started;
  ({ api } = cluster);
  await cluster.createNamespace('shop');
});

async function registered(object) {
  await api.apply(object);
  onTestFinished(async () => api.delete(await api.pathOf(object)));
}

test("the API server takes doctor's selector and condition, which spare the boot chain and no one else", async () => {
  await cluster.apply(daemonSet('kube-system', 'cilium'));
  const hook = webhook('guard', { rules: on(['*']), namespaceSelector: named('NotIn', 'guard', 'kube-system') });
  const object = (apiVersion, kind, namespace) => ({ apiVersion, kind, metadata: { namespace, name: 'new' } });
  const [node, endpoints] = [object('v1', 'Node'), object('v1', 'Endpoints', 'default')];
  const as = (user, ...groups) => api.as(user, [...groups, 'system:masters']);
  const writes = [
    [as('system:node:new', 'system:nodes'), node],
    [as('system:node:new', 'system:nodes'), object('coordination.k8s.io/v1', 'Lease', 'kube-node-lease')],
    [as('system:apiserver'), endpoints],
    [as('alice'), node],
    [as('alice'), endpoints],
    [as('system:apiserver'), pod('default', 'new')],
  ];
  const refused = () =>
    Promise.all(
      writes.map(async ([client, each]) => {
        const { status, body } = await client.create(each, { dryRun: true });
        return status === 201 ? false : failedWebhook(body.message) === 'guard.example.com' || body.message;
      }),
    );
  await registered(hook);
  await expect.poll(refused).toEqual([true, true, true, true, true, true]);
  const { restart, findings } = await blackstartJson(cluster, 'doctor');
  expect(restart).toBe('deadlock');

  await api.apply(narrowed([hook], findings[0].fix));
  await expect.poll(refused).toEqual([false, false, false, true, true, true]);
  expect(await blackstartJson(cluster, 'doctor')).toMatchObject({ restart: 'safe' });
});

test('mutating webhooks that hang in turn fail a write under Ignore, with an error that names none of them', async () => {
  const silent = createServer((socket) => socket.resume().on('error', () => {}));
  await once(silent.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void silent.close());
  const clientConfig = { url: `https://127.0.0.1:${silent.address().port}` };
  const [hook] = webhook('slow', {
    clientConfig,
    failurePolicy: 'Ignore',
    timeoutSeconds: 2,
    namespaceSelector: named('In', 'shop'),
  }).webhooks;
  await registered(configuration('slow', [hook, { ...hook, name: 'slower.example.com' }], 'Mutating'));
  // A client may shorten the 34 s.
  const create = async () =>
    (await api.request('POST', '/api/v1/namespaces/shop/pods?dryRun=All&timeout=3s', pod('shop', 'new'))).body
      .message ?? '';
  await expect.poll(create).toSatisfy((message) => ranOutOfTime(message) && !failedWebhook(message));
});
