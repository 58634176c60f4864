import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { issueCa } from '../../src/certificates/issue.ts';
import { CALM_MS } from '../../src/controller/failover.ts';
import { toBase64 } from '../../src/objects/kinds.ts';
import { hasFailedOver } from '../../src/plan/names.ts';
import { targetOf } from '../../src/plan/target.ts';
import { KEY_ID_HEADER } from '../../src/telemetry/admin.ts';
import { PathKeys } from '../../src/wire/secret.ts';
import { refusal } from '../support/api-server.ts';
import { ca, leaf } from '../support/pki.ts';
import { configuration, parked, webhook } from '../support/webhooks.ts';
import { startCluster, startController, VALIDATING } from './support.ts';

const keys = new PathKeys(leaf.key);
const PATIENT = { timeout: 25_000 };

/** A pod of the proxy that is listed as ready. Assign to `frozen` and `keyId` at any time. */
async function addReplica({ store }, name, keyId) {
  const replica = { frozen: false, keyId, asked: 0 };
  const server = createServer((request, response) => {
    if (request.url === '/livez') replica.asked++;
    if (!replica.frozen) response.writeHead(200, replica.keyId ? { [KEY_ID_HEADER]: replica.keyId } : {}).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const labels = { 'app.kubernetes.io/name': 'blackstart', 'app.kubernetes.io/component': 'proxy' };
  store.put('pods', {
    metadata: { namespace: 'blackstart', name, labels },
    spec: { containers: [{ name: 'main', ports: [{ name: 'admin', containerPort: server.address().port }] }] },
    status: { phase: 'Running', podIP: '127.0.0.1', conditions: [{ type: 'Ready', status: 'True' }] },
  });
  return replica;
}

/** An engine that is parked, and two replicas. */
async function start() {
  const cluster = await startCluster({ sweep: { enabled: false } });
  const clientConfig = { service: cluster.config.engines[0].service, caBundle: toBase64(ca.cert) };
  cluster.store.put(VALIDATING, configuration('one', [webhook({ clientConfig, ...parked })]));
  const useTlsKey = (key) => {
    const data = { 'ca.crt': toBase64(ca.cert), 'tls.key': toBase64(key) };
    cluster.store.put('secrets', { metadata: { namespace: 'blackstart', name: 'blackstart-tls' }, data });
  };
  useTlsKey(leaf.key);
  cluster.reached = { keyId: keys.id };
  const replicas = [await addReplica(cluster, 'a', keys.id), await addReplica(cluster, 'b', keys.id)];
  const mirror = () => cluster.store.get(VALIDATING, 'one-blackstart');
  const until = (failover) => expect.poll(() => mirror() && hasFailedOver(mirror()), PATIENT).toBe(failover);
  const askedAgain = async (replica) => {
    const { asked } = replica;
    await expect.poll(() => replica.asked, PATIENT).toBeGreaterThan(asked + 2);
  };
  return { cluster, replicas, mirror, until, askedAgain, useTlsKey, key: () => targetOf(mirror())?.key };
}

test('one frozen replica brings failover and a new key, and the way back takes calm and another key', {
  timeout: 60_000,
}, async () => {
  const { cluster, replicas, until, askedAgain, key } = await start();
  const { controller } = await startController(cluster);
  await until(false);
  await askedAgain(replicas[1]);
  const serials = [key().serial];
  replicas[1].frozen = true;
  await until(true);
  serials.push(key().serial);
  await expect
    .poll(() => controller.status().warnings)
    .toEqual([expect.stringMatching(/^b is listed as ready, but does not answer/)]);
  const thawedAt = performance.now();
  replicas[1].frozen = false;
  await until(false);
  expect(performance.now() - thawedAt).toBeGreaterThan(CALM_MS);
  expect(key().serial).toBeGreaterThan(serials[1]);
  expect(serials[1]).toBeGreaterThan(serials[0]);
  expect(keys.includes(key())).toBe(true);
});

test('behind a firewall, a parked source gets its first mirror in failover', async () => {
  const { cluster, until } = await start();
  cluster.reachError = 'failed to call webhook: Post "https://blackstart": context deadline exceeded';
  await startController(cluster);
  await until(true);
});

test('an API server that gives the controller no answer is no cause for failover', { timeout: 60_000 }, async () => {
  const { cluster, until, mirror } = await start();
  await startController(cluster);
  await until(false);
  const held = [];
  cluster.interceptTest = () => new Promise(() => held.push(performance.now()));
  // By then the first has run out of time, and a new round has begun.
  await expect.poll(() => held.at(-1) - held[0], PATIENT).toBeGreaterThan(5000);
  expect(hasFailedOver(mirror())).toBe(false);
});

test.each([
  ['answers the API server', 'the server could not find the requested resource', true],
  ['does not', 'Post "https://guard": connection refused', false],
])(
  'a proxy that gets no connection to an engine that %s is failed over: %s',
  { timeout: 60_000 },
  async (_name, error, failover) => {
    const { cluster, until, mirror } = await start();
    await startController(cluster);
    await until(false);
    const name = 'engine.blackstart-direct-test.guard.reach.blackstart.io';
    const direct = () =>
      cluster.store
        .get('mutatingwebhookconfigurations', '0-reach-blackstart')
        .webhooks.find((each) => each.name === name);
    let tests = 0;
    cluster.interceptTest = ({ body }) => {
      if (JSON.stringify(body.metadata.labels) !== JSON.stringify(direct()?.objectSelector.matchLabels))
        return undefined;
      tests++;
      return refusal(500, `failed calling webhook "${name}": failed to call webhook: ${error}`);
    };
    Object.assign(cluster, { state: 'down', reached: { keyId: keys.id, cutOff: true } });
    await expect.poll(() => tests, PATIENT).toBeGreaterThan(10);
    expect(hasFailedOver(mirror())).toBe(failover);
  },
);

test('a new TLS key signs no path until every replica has it, and a replica with no keys ends all secrets', {
  timeout: 60_000,
}, async () => {
  const { cluster, replicas, until, askedAgain, key, useTlsKey } = await start();
  await startController(cluster);
  await until(false);
  const tlsKey = issueCa().key;
  const next = new PathKeys(tlsKey);
  useTlsKey(tlsKey);
  cluster.reached.keyId = next.id;
  replicas[0].keyId = next.id;
  await askedAgain(replicas[0]);
  expect(keys.includes(key())).toBe(true);
  replicas[1].keyId = next.id;
  await expect.poll(() => next.includes(key()), PATIENT).toBe(true);
  replicas[1].keyId = undefined;
  await expect.poll(key, PATIENT).toBeUndefined();
});

test('a replica that does not lead fails over only while the leader is silent', { timeout: 60_000 }, async () => {
  const { cluster, replicas, until, askedAgain, mirror } = await start();
  const first = await startController(cluster);
  await until(false);
  await first.controller.stop();
  const renew = () =>
    cluster.store.put('leases', {
      metadata: { namespace: 'blackstart', name: 'blackstart-controller' },
      spec: { holderIdentity: 'another', renewTime: new Date().toISOString() },
    });
  renew();
  const renewing = setInterval(renew, 200);
  onTestFinished(() => clearInterval(renewing));
  replicas[0].frozen = true;
  const { controller } = await startController(cluster);
  await askedAgain(replicas[0]);
  expect(hasFailedOver(mirror())).toBe(false);
  clearInterval(renewing);
  await until(true);
  expect(controller.status().leading).toBe(false);
});
