import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { pod } from '../cluster/support/objects.ts';
import { refusal } from '../support/api-server.ts';
import { runCli } from '../support/cli.ts';
import { tempFolder } from '../support/folder.ts';
import { deniedBy, mostTriesSince, startCluster, startController } from './support.ts';

const ENTRY = 'validate.kyverno.svc';
const since = new Date(Date.now() - 60_000).toISOString();
const byProxy = (text) => () => deniedBy(ENTRY, `blackstart: engine "guard" ${text}`, 503);
const answers500 = byProxy('failed on this request: HTTP 500');
const unavailable = byProxy('is unavailable (down since 2026-01-01T00:00:00Z): refused');
const FAILURES = [
  ['answers 500', answers500],
  ['times out', byProxy('timed out after 10000 ms: no answer')],
  ['cannot be called', () => refusal(500, `Internal error occurred: failed calling webhook "${ENTRY}": EOF`)],
  [
    'fails under Ignore',
    ({ body }) => ({
      body,
      headers: { warning: '299 - "blackstart: admitted unchecked under failure-policy-ignore"' },
    }),
  ],
];

const nameIn = ({ body }) => body.metadata.generateName.slice(0, -1);
const isReplay = ({ resource, query }) => resource === 'pods' && query.has('dryRun');

/** Three pods got in unchecked. Policy denies `bad`, and `engine` may answer any dry run in its place. */
async function afterAnOutage(engine) {
  const cluster = await startCluster();
  for (const name of ['poison', 'bad', 'good']) {
    const { metadata, ...rest } = pod('kube-system', name);
    cluster.store.put('pods', { ...rest, metadata: { ...metadata, creationTimestamp: since } });
  }
  const stored = { version: 1, enforcingAt: since, findings: [], omitted: 0 };
  const metadata = { namespace: 'blackstart', name: 'blackstart-sweep' };
  cluster.store.put('configmaps', { metadata, data: { 'record.json': JSON.stringify(stored) } });
  cluster.intercept = (call, proceed) => {
    if (!isReplay(call)) return proceed();
    return engine(call, cluster) ?? (nameIn(call) === 'bad' ? deniedBy(ENTRY, 'policy says no') : proceed());
  };
  return {
    cluster,
    ...(await startController(cluster)),
    record: () => JSON.parse(cluster.store.get('configmaps', metadata.name, metadata.namespace).data['record.json']),
    listings: () => cluster.calls.filter((call) => call.resource === 'pods' && !call.namespace).length,
  };
}

const onlyPoison = (fail) => (call) => (nameIn(call) === 'poison' ? fail(call) : undefined);
const verdictsIn = ({ findings }) => Object.fromEntries(findings.map(({ pod, verdict }) => [pod, verdict]));

test.each(FAILURES)('a pod on which a working engine %s is undetermined, and the sweep ends', async (_name, fail) => {
  const { record, listings } = await afterAnOutage(onlyPoison(fail));
  await expect.poll(() => verdictsIn(record())).toEqual({ bad: 'denied', poison: 'undetermined' });
  expect(record().uncheckedSince).toBeUndefined();
  expect(listings()).toBe(1);
});

test('a pod that fails once is tried again after the others, and gets its real verdict', async () => {
  const tried = [];
  const { record } = await afterAnOutage((call) => (tried.push(nameIn(call)) === 1 ? answers500() : undefined));
  await expect.poll(() => verdictsIn(record())).toEqual({ bad: 'denied' });
  expect(tried.filter((name) => !name.startsWith('blackstart'))).toEqual(['poison', 'bad', 'good', 'poison']);
});

test("a policy's denial is a finding, whatever its code", async () => {
  const { record } = await afterAnOutage(onlyPoison(() => deniedBy(ENTRY, 'too many pods', 429)));
  await expect.poll(() => verdictsIn(record())).toEqual({ bad: 'denied', poison: 'denied' });
});

describe('an outage during the sweep leaves the time unchecked until it is over', () => {
  const proxySeesIt = (call, cluster) => {
    cluster.state = 'down';
    return onlyPoison(answers500)(call);
  };

  test.each([
    ['the proxy says so', onlyPoison(unavailable)],
    ['every pod fails, though the engine still counts as healthy', answers500],
    ['only the test of the proxy shows it', proxySeesIt],
  ])('when %s', async (_name, outage) => {
    let engine = outage;
    const { cluster, record, errors } = await afterAnOutage((...args) => engine(...args));
    await expect.poll(() => errors('sweep')).toBeGreaterThan(0);
    expect(record()).toMatchObject({ uncheckedSince: since, findings: [] });
    engine = () => undefined;
    cluster.state = 'healthy';
    await expect.poll(() => record().uncheckedSince).toBeUndefined();
    expect(verdictsIn(record())).toEqual({ bad: 'denied' });
  });
});

test('a sweep that keeps failing lists the pods ever more rarely', async () => {
  const start = performance.now();
  const { listings, controller } = await afterAnOutage(answers500);
  await expect.poll(listings).toBeGreaterThan(0);
  await sleep(6000);
  expect(listings()).toBeLessThanOrEqual(mostTriesSince(start));
  expect(controller.status().warnings).toEqual([expect.stringMatching(/^sweep: pods cannot be checked now/)]);
});

test('report --since tells such a pod from an outage in the same way', async () => {
  let engine = onlyPoison(answers500);
  const { cluster, controller } = await afterAnOutage((call) => engine(call));
  await expect.poll(() => controller.status().sources).toMatchObject([{ mirrored: true }]);
  await controller.stop();
  const cwd = tempFolder({ 'config.json': { engines: [{ name: 'guard', type: 'gatekeeper' }] } });
  const args = ['report', '--since=1h', '-o', 'json', '--config', 'config.json', '--kubeconfig', cluster.kubeconfig()];

  const { code, stdout } = await runCli(args, { cwd });
  expect(code).toBe(1);
  expect(JSON.parse(stdout).findings).toMatchObject([
    { pod: 'bad', verdict: 'denied' },
    { pod: 'poison', verdict: 'undetermined', detail: expect.stringContaining('HTTP 500') },
  ]);
  engine = answers500;
  expect(await runCli(args, { cwd })).toMatchObject({ code: 2, stderr: expect.stringContaining('cannot be checked') });
});
