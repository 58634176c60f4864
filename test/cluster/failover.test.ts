import { request } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { REPLACED_LINGER_MS } from '../../src/verdict/callers.ts';
import {
  adopt,
  blackstart,
  blackstartJson,
  mirrorPaths,
  sourcePaths,
  succeeded,
  waitForRoute,
} from './support/blackstart.ts';
import { APPENDED_VARIABLE, FORBIDDEN } from './support/driver.ts';
import { timesMutated } from './support/enforcement.ts';
import { addLabel, denyForbidden, startLocalEngine, tryForbiddenPod, waitForEnforcement } from './support/engine.ts';
import { apiServerOnly, shareCluster } from './support/fixtures.ts';
import { eventsAbout } from './support/handover.ts';
import { startLocalBlackstart } from './support/local-blackstart.ts';
import { pod } from './support/objects.ts';
import { takePrecedence } from './support/precedence.ts';
import { admitted, keepSubmittingForbiddenPods } from './support/traffic.ts';
import { expectUndisturbedBy } from './support/undisturbed.ts';

const policies = { 'deny-forbidden': denyForbidden, mutate: { ...addLabel, appendEnv: APPENDED_VARIABLE } };
const PORT = 9743;
const PROMISED_MS = 5000;
const WATCHED_MS = 7000;

// Each test but the last leaves two replicas that work, and mirrors that call them.
let cluster, api, engine, local;
const replicas = [];
const start = async (index) => {
  replicas[index] = await local.startProxy(index);
};
const signal = (name, ...processes) => processes.map(({ pid }) => process.kill(pid, name));
const status = () => blackstartJson(cluster, 'status');

takePrecedence();
shareCluster(apiServerOnly, async (started) => {
  cluster = started;
  ({ api } = cluster);
  await cluster.createNamespace('shop');
  engine = await startLocalEngine(cluster, { policies });
  local = await startLocalBlackstart(cluster);
  replicas.push(local.proxy);
  await start(1);
  await local.publish(PORT + 1, 1);
  await adopt(cluster);
});

let created = 0;

/** Each create is sent on time, whether or not the one before it hangs. */
function keepCreating(namespace, labels) {
  const sent = [];
  const timer = setInterval(() => {
    const sentAt = performance.now();
    sent.push(api.create(pod(namespace, `pod-${created++}`, { labels })).then((reply) => ({ ...reply, sentAt })));
  }, 150);
  return () => {
    clearInterval(timer);
    return Promise.all(sent);
  };
}

/** The kubelet is slow to notice, so the replicas stay listed as ready throughout. */
async function expectFailover(route, disturb, mend) {
  await waitForRoute(cluster, route);
  await waitForEnforcement(cluster, 'kube-system');
  const writers = [keepCreating('shop'), keepCreating('kube-system', FORBIDDEN), keepCreating('kube-system')];
  await disturb();
  const disturbedAt = performance.now();
  const failedOver = waitForRoute(cluster, 'failover').then(() => performance.now());
  await sleep(WATCHED_MS);
  console.log(`The mirrors failed over after ${Math.round((await failedOver) - disturbedAt)} ms`);
  await mend();
  await waitForRoute(cluster, route);
  await sleep(1000);

  const [tenants, forbidden, system] = await Promise.all(writers.map((stop) => stop()));
  const late = (replies) => replies.filter(({ sentAt }) => sentAt > disturbedAt + PROMISED_MS);
  expect(late(forbidden).length).toBeGreaterThan(20);
  expect(late(forbidden).filter(({ body }) => !/Policy deny-forbidden failed/.test(body.message))).toEqual([]);
  // Under `all` a tenant's write depends on the proxy until the failover.
  const safe = [...(route === 'all' ? late(tenants) : tenants), ...late(system)];
  expect(safe.filter(({ status, body }) => status !== 201 || timesMutated(body) !== 1)).toEqual([]);
  expect(admitted([...tenants, ...system]).filter(({ body }) => timesMutated(body) > 1)).toEqual([]);
}

/** The API server keeps its connections, so one replica gets most requests. */
async function byLoad() {
  const count = () => Promise.all(replicas.map((each) => each.metric('blackstart_requests_total')));
  const before = await count();
  for (let sent = 0; sent < 5; sent++) await tryForbiddenPod(cluster, 'kube-system');
  const [first, second] = (await count()).map((total, index) => total - before[index]);
  return first >= second ? replicas : replicas.toReversed();
}

test('a change that a leader slept through is still announced in an Event', async () => {
  const { controller } = local;
  await expect.poll(() => controller.metric('blackstart_controller_leader')).toBe(1);
  const last = async () => (await eventsAbout(cluster, sourcePaths.validating.split('/').at(-1))).at(-1);
  await expect.poll(last).toBe('Protected');
  signal('SIGSTOP', controller);
  // Its right to lead lasts 10 s.
  const [released] = await Promise.all([blackstart(cluster, 'release', 'kyverno'), sleep(11_000)]);
  signal('SIGCONT', controller);
  succeeded(released);
  await expect.poll(last).toBe('Unprotected');
  expect(controller.logged('no longer leading')).not.toEqual([]);
  await adopt(cluster);
});

describe.each([
  ['all', { mirrors: { route: 'all' } }, 0],
  ['covered', {}, 1],
])('under steady writes and the route %s, the engine checks every write within 5 s', (route, config, frozen) => {
  test('when the proxy is killed', async () => {
    await local.configure(config);
    const kill = () => Promise.all(replicas.map((each) => each.stop()));
    await expectFailover(route, kill, () => start(0).then(() => start(1)));
  });

  test('when it is frozen', () =>
    expectFailover(
      route,
      () => signal('SIGSTOP', ...replicas),
      () => signal('SIGCONT', ...replicas),
    ));

  test(`when the ${frozen ? 'idler' : 'busier'} of two replicas is frozen`, async () => {
    const replica = (await byLoad())[frozen];
    await expectFailover(
      route,
      () => signal('SIGSTOP', replica),
      () => signal('SIGCONT', replica),
    );
  });
});

test('a controller that does not lead fails over when the leader freezes with a replica, as on one node', async () => {
  const leader = local.controller;
  const follower = await local.startController();
  const [busier] = await byLoad();
  const mend = async () => {
    expect(follower.logged('failed over, though this replica does not lead')).toHaveLength(2);
    signal('SIGCONT', leader, busier);
    await leader.stop('SIGTERM');
  };
  await expectFailover('covered', () => signal('SIGSTOP', leader, busier), mend);
});

describe("the paths' secret", () => {
  const signedPath = async () =>
    (await api.read(mirrorPaths.validating)).webhooks
      .map(({ clientConfig }) => clientConfig.service.path)
      .find((path) => path.includes('.secret-'));
  const tlsSecret = async () => (await api.read('/api/v1/namespaces/blackstart/secrets/blackstart-tls')).data;

  /** A review in the name of a system user, as any pod could send. Resolves with the status. */
  async function sendAsStranger(path) {
    const object = pod('kube-system', 'made-up');
    const resource = { group: '', version: 'v1', resource: 'pods' };
    const review = { uid: 'made-up', operation: 'CREATE', resource, ...object.metadata, object };
    const body = {
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      request: { ...review, kind: { group: '', version: 'v1', kind: 'Pod' }, userInfo: { username: 'system:admin' } },
    };
    const tls = { ca: atob((await tlsSecret())['ca.crt']), servername: 'blackstart.blackstart.svc' };
    const headers = { 'content-type': 'application/json' };
    return new Promise((resolve, reject) =>
      request(`https://127.0.0.1:${PORT}${path}?timeout=5s`, { method: 'POST', headers, ...tls }, (response) =>
        resolve(response.resume().statusCode),
      )
        .on('error', reject)
        .end(JSON.stringify(body)),
    );
  }

  test('is replaced under steady writes, by a new leader and by a new TLS key, with none unchecked and none failed', async () => {
    const forbidden = keepSubmittingForbiddenPods(cluster, 'kube-system');
    const first = await signedPath();
    expect(await sendAsStranger(first)).toBe(200);
    await expectUndisturbedBy(cluster, async () => {
      await local.controller.stop('SIGTERM');
      await local.startController();
      await expect.poll(signedPath).not.toBe(first);
      const second = await signedPath();

      const { 'tls.key': key } = await tlsSecret();
      await api.delete('/api/v1/namespaces/blackstart/secrets/blackstart-tls');
      await expect.poll(async () => (await tlsSecret())['tls.key']).not.toBe(key);
      await local.deliverCertificate(1);
      await expect.poll(() => replicas[1].logged('reloaded')).not.toEqual([]);
      await sleep(REPLACED_LINGER_MS);
      expect(await signedPath(), 'while one replica lacks the new key').toBe(second);
      await expect.poll(() => sendAsStranger(first), { interval: 500 }).toBe(403);

      await local.deliverCertificate(0);
      await expect.poll(signedPath).not.toBe(second);
      const soFar = forbidden.replies.length;
      await expect.poll(() => forbidden.replies.length).toBeGreaterThan(soFar + 15);
    });
    const replies = await forbidden.stop();
    expect(replies.filter(({ body }) => !/Policy deny-forbidden failed/.test(body.message))).toEqual([]);
  });

  test('keeps a stranger from being relayed, recorded, counted or told any name', async () => {
    const signed = await signedPath();
    const guesses = [
      signed.replace(/\.secret-[^/]*/, ''),
      signed.replace(/(\.secret-\w+)-[^/]*/, `$1-${'0'.repeat(32)}`),
    ];
    const relayed = () => engine.logged().filter(({ name }) => name === 'made-up').length;
    const before = relayed();
    for (const path of guesses) expect(await sendAsStranger(path)).toBe(403);
    expect(await sendAsStranger(signed)).toBe(200);
    expect(relayed()).toBe(before + 1);

    await engine.stop();
    await expect.poll(() => api.create(pod('kube-system', 'by-the-api-server'))).toMatchObject({ status: 201 });
    const counted = () => replicas[0].metric('blackstart_fail_open_total');
    const failOpens = await counted();
    for (const path of guesses) expect(await sendAsStranger(path)).toBe(403);
    expect(await counted()).toBe(failOpens);
    for (const { adminPort } of replicas)
      for (const path of ['/status', '/fail-opens', '/metrics'])
        expect(await (await fetch(`http://127.0.0.1:${adminPort}${path}`)).text()).not.toContain('by-the-api-server');
    expect(JSON.stringify((await status()).replicas)).toContain('by-the-api-server');

    await engine.start();
    const recorded = async () => JSON.stringify((await blackstartJson(cluster, 'report', '--all')).admissions);
    await expect.poll(recorded, { interval: 500 }).toContain('by-the-api-server');
    expect(await recorded()).not.toContain('made-up');
  });
});

test("Blackstart's own namespace is checked while the engine is healthy, and open while both are dead", async () => {
  await waitForEnforcement(cluster, 'blackstart');
  await expect.poll(status).toMatchObject({ code: 0, problems: [] });

  await local.controller.stop();
  expect(await blackstart(cluster, 'status')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/no controller leads.* The last report is \S+ old/),
  });

  await Promise.all([engine.stop(), ...replicas.map((each) => each.stop())]);
  await Promise.all([local.deletePod(0), local.deletePod(1)]);
  expect((await tryForbiddenPod(cluster, 'blackstart')).status).toBe(201);
  expect((await tryForbiddenPod(cluster, 'shop')).status).toBe(500);
  expect(await status()).toMatchObject({
    code: 1,
    problems: expect.arrayContaining([expect.stringContaining('the proxy has no pods')]),
  });
});
