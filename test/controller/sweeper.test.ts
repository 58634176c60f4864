import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { pod } from '../cluster/support/objects.ts';
import { refusal } from '../support/api-server.ts';
import { FAULTS } from '../support/engine.ts';
import { tempFolder } from '../support/folder.ts';
import { runHere } from '../support/in-process.ts';
import { startPair } from '../support/proxy.ts';
import { systemPod } from '../support/reviews.ts';
import { afterAnOutage, nameIn, policy, since, verdictsIn } from './outage.ts';
import { deniedBy, mostTriesSince, VALIDATING } from './support.ts';

const [answers500] = FAULTS['answers 500'];
const onlyPoison = (fail) => (call) => (nameIn(call) === 'poison' ? fail : policy)(call);

test.each(['answers 500', 'hangs', 'resets'])(
  'a pod on which a working engine %s is undetermined, and the sweep ends',
  async (fault) => {
    const { record, listings } = await afterAnOutage(onlyPoison(FAULTS[fault][0]));
    await expect.poll(() => verdictsIn(record())).toEqual({ bad: 'denied', poison: 'undetermined' });
    expect(record().uncheckedSince).toBeUndefined();
    expect(listings()).toBe(1);
  },
);

test('a pod that fails once is tried again after the others, and gets its real verdict', async () => {
  const tried = [];
  const { record } = await afterAnOutage((call) => (tried.push(nameIn(call)) === 1 ? answers500 : policy)(call));
  await expect.poll(() => verdictsIn(record())).toEqual({ bad: 'denied' });
  expect(tried.filter((name) => !name.startsWith('blackstart'))).toEqual(['poison', 'bad', 'good', 'poison']);
});

test('a pod is swept though every test of the proxy passed, and none met the replica that admitted it', async () => {
  const { cluster, record, listings } = await afterAnOutage(policy, { pods: [], onRecord: false });
  await expect.poll(record).toMatchObject({ findings: [] });
  const { proxy } = await startPair({ running: false });
  await proxy.send(systemPod({ name: 'bad' }));
  const bad = pod('kube-system', 'bad');
  cluster.store.put('pods', { ...bad, metadata: { ...bad.metadata, creationTimestamp: new Date().toISOString() } });
  expect(listings()).toBe(0);

  const labels = { 'app.kubernetes.io/name': 'blackstart', 'app.kubernetes.io/component': 'proxy' };
  const containers = [{ ports: [{ name: 'admin', containerPort: proxy.adminPort }] }];
  const replica = pod('blackstart', 'replica', { labels, spec: { containers } });
  cluster.store.put('pods', { ...replica, status: { podIP: '127.0.0.1' } });
  await expect.poll(() => verdictsIn(record())).toEqual({ bad: 'denied' });
  expect(record().uncheckedSince).toBeUndefined();
});

test('no pod is swept while a mirror is missing, since it would pass', async () => {
  const { cluster, record, controller } = await afterAnOutage(policy);
  const isMirror = ({ method, resource }) => method === 'POST' && resource === VALIDATING;
  cluster.intercept = (call, proceed) => (isMirror(call) ? refusal(403, 'no') : proceed());
  await expect.poll(() => controller.status().sources.map(({ mirrored }) => mirrored)).toContain(true);
  await sleep(5000);
  expect(record().uncheckedSince).toBeDefined();
  cluster.intercept = (_call, proceed) => proceed();
  await expect.poll(() => verdictsIn(record())).toEqual({ bad: 'denied' });
});

describe('an outage during the sweep leaves the time unchecked until it is over', () => {
  test.each([
    ['every pod fails, though the engine still counts as healthy', answers500, 'healthy'],
    ['only the test of the proxy shows it', onlyPoison(answers500), 'down'],
  ])('when %s', async (_name, fail, state) => {
    const { cluster, engines, record, errors } = await afterAnOutage((call) => {
      cluster.state = state;
      fail(call);
    });
    await expect.poll(() => errors('sweep')).toBeGreaterThan(0);
    expect(record()).toMatchObject({ uncheckedSince: since, findings: [] });
    engines[0].behave = policy;
    cluster.state = 'healthy';
    await expect.poll(() => record().uncheckedSince).toBeUndefined();
    expect(verdictsIn(record())).toEqual({ bad: 'denied' });
  });
});

test('a controller that cannot reach the engine says so, and lists the pods ever more rarely', async () => {
  const start = performance.now();
  const { listings, controller, engines } = await afterAnOutage(policy);
  engines[0].stop();
  await expect.poll(listings).toBeGreaterThan(0);
  await sleep(6000);
  expect(listings()).toBeLessThanOrEqual(mostTriesSince(start));
  expect(controller.status().warnings).toEqual([
    expect.stringMatching(/^sweep: pods cannot be checked now.*cannot reach engine "guard".*NetworkPolicy/),
  ]);
});

describe('report --since, which submits dry runs to the API server,', () => {
  const ENTRY = 'validate.kyverno.svc';
  const byProxy = (text) => () => deniedBy(ENTRY, `blackstart: engine "guard" ${text}`, 503);
  const failed = byProxy('failed on this request: HTTP 500');
  const unchecked = { warning: '299 - "blackstart: admitted unchecked under failure-policy-ignore"' };

  async function report(answers) {
    const { cluster, controller } = await afterAnOutage(policy);
    await expect.poll(() => controller.status().sources).toMatchObject([{ mirrored: true }, { mirrored: true }]);
    await controller.stop();
    cluster.intercept = (call, proceed) => {
      if (call.resource !== 'pods' || !call.query.has('dryRun')) return proceed();
      const name = call.body.metadata.generateName.slice(0, -1);
      const all = { bad: () => deniedBy(ENTRY, 'too many pods', 429), ...answers };
      return (all[name] ?? proceed)(call);
    };
    const cwd = tempFolder({ 'config.json': { engines: [{ name: 'guard', type: 'gatekeeper' }] } });
    const flags = ['-o', 'json', '--config', 'config.json', '--kubeconfig', cluster.kubeconfig()];
    return runHere(['report', '--since=1h', ...flags], cwd);
  }

  test.each([
    ['answers 500', failed],
    ['cannot be called', () => refusal(500, `Internal error occurred: failed calling webhook "${ENTRY}": EOF`)],
    ['fails under Ignore', ({ body }) => ({ body, headers: unchecked })],
  ])('finds a pod undetermined on which the engine %s, and a denial whatever its code', async (_name, poison) => {
    const { code, stdout } = await report({ poison });
    expect([code, verdictsIn(JSON.parse(stdout))]).toEqual([1, { bad: 'denied', poison: 'undetermined' }]);
  });

  test.each([
    ['the proxy says so', { poison: byProxy('is unavailable (down since 2026-01-01T00:00:00Z): refused') }],
    ['a plain pod fails too', { poison: failed, 'blackstart-plain': failed }],
  ])('tells an outage when %s', async (_name, answers) => {
    expect(await report(answers)).toMatchObject({ code: 2, stderr: expect.stringContaining('cannot be checked') });
  });
});
