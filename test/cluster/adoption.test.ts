import { describe, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import {
  blackstart,
  blackstartJson,
  chart,
  helmApply,
  mirrorPaths,
  program,
  sourcePaths,
  succeeded,
  waitForMirrors,
  waitForRoute,
} from './support/blackstart.ts';
import { FORBIDDEN, FORBIDDEN_BY_GENERATED_POLICY } from './support/driver.ts';
import { waitForDenial } from './support/enforcement.ts';
import { denyForbidden, setPolicies, startLocalEngine, waitForEnforcement } from './support/engine.ts';
import { apiServerOnly, clusterForTest, shareCluster } from './support/fixtures.ts';
import {
  commit,
  controllerWarnings,
  expectEnforcedAndWritable,
  follow,
  helmUninstall,
  installFor,
  readConfigurations,
  valuesFor,
  waitForProtection,
} from './support/handover.ts';
import { startLocalBlackstart } from './support/local-blackstart.ts';
import { LocalKubelet } from './support/local-kubelet.ts';
import { pod } from './support/objects.ts';
import { installGatekeeperStandIn, installKyvernoStandIn } from './support/stand-ins.ts';
import { openTerminal } from './support/terminal.ts';
import { keepWriting } from './support/traffic.ts';

const parked = { matchExpressions: [{ key: 'blackstart.io/parked', operator: 'Exists' }] };
const byHand = { adopt: { automatic: false } };
const tryPod = ({ api }, namespace = 'shop', labels = {}) =>
  api.create(pod(namespace, 'trial', { labels }), { dryRun: true });
const volumesOf = ({ body }) => body.message ?? body.spec.volumes?.map(({ name }) => name);

// Each test starts where the one before it ended.
describe('a Kyverno that appends a volume, and whose CA is an intermediate', () => {
  let cluster, engine, kubelet;
  const run = (...args) => blackstartJson(cluster, ...args, 'kyverno');

  shareCluster(apiServerOnly, async (started) => {
    cluster = started;
    await cluster.createNamespace('shop');
    const policies = { volume: { appendVolume: 'scratch', classic: true } };
    engine = await installKyvernoStandIn(cluster, { policies, intermediateCa: true });
    kubelet = new LocalKubelet(cluster);
  });

  test('is not disturbed by an install that adopts nothing, even once the proxy is dead', async () => {
    const writes = keepWriting(cluster, () => tryPod(cluster));
    const goOn = async (soFar = writes.replies.length) =>
      expect.poll(() => writes.replies.length).toBeGreaterThan(soFar + 5);
    await installFor(cluster, engine, byHand);
    const { blackstart: local } = kubelet;
    await expect.poll(() => local.proxy.metric('blackstart_requests_total', { outcome: 'standby' })).toBeGreaterThan(5);
    await local.proxy.stop();
    await goOn();
    await local.startProxy();
    expect(new Set((await writes.stop()).map((reply) => String(volumesOf(reply))))).toEqual(new Set(['scratch']));
  });

  test('--check tells the state by its exit code, and adopt needs no values though Helm manages the engine', async () => {
    expect(await run('adopt', '--check')).toMatchObject({ code: 1, done: false, changes: [] });
    expect(await blackstartJson(cluster, 'adopt', '--all', '--check')).toMatchObject({ code: 1, done: false });
    expect(await blackstartJson(cluster, 'adopt', 'kyvrno', '--check')).toMatchObject({ code: 2, done: false });
    const { code, changes } = await run('adopt');
    expect([code, changes.filter(({ owner, applied }) => owner || !applied)]).toEqual([0, []]);
    expect(await run('adopt', '--check')).toMatchObject({ code: 0, done: true, problems: [] });
    const all = { code: 0, done: true, engines: [{ engine: 'kyverno', done: true }] };
    expect(await blackstartJson(cluster, 'adopt', '--all')).toMatchObject(all);
    expect(await run('release', '--check')).toMatchObject({ code: 1, done: false });
    for (const labels of [{}, { 'blackstart.io/parked': 'true' }])
      expect(volumesOf(await tryPod(cluster, 'shop', labels))).toEqual(['scratch']);
  });

  test("tenants' namespaced policies take no time from a slow policy on system pods", async () => {
    const tenants = Array.from({ length: 10 }, (_, n) => [`t${n}`, { addLabels: { a: 'b' }, namespace: `t${n}` }]);
    const slow = { deny: { slow: 'true' }, delayMs: 1500 };
    await setPolicies(cluster, { ...engine.policies, ...Object.fromEntries(tenants), slow });
    await expect.poll(async () => JSON.stringify((await readConfigurations(cluster)).mirrors)).toContain('/nmpol/t9');
    await waitForDenial(cluster, { slow: 'true' }, /Policy slow failed/, 'kube-system');
    expect(await tryPod(cluster, 'kube-system')).toMatchObject({ status: 201, warnings: [] });
    await expect
      .poll(() => blackstartJson(cluster, 'status'))
      .toMatchObject({
        code: 0,
        warnings: expect.arrayContaining([expect.stringContaining('gets 8 s where its source has 10 s')]),
      });
    await setPolicies(cluster, engine.policies);
  });

  test('neither a rollback nor a render without a cluster, as by Argo CD, can strand its mirrors', async () => {
    const refusal = 'sends writes to engine "kyverno", which the new config drops';
    const others = valuesFor(engine, { engines: [{ name: 'other', type: 'gatekeeper' }] });
    expect((await helmApply(cluster, others)).code).toBe(1);
    expect(kubelet.hookOutput).toContain(refusal);
    kubelet.hookOutput = '';
    expect((await cluster.helm('rollback', 'blackstart', '2', '--namespace=blackstart')).code).toBe(1);
    expect(kubelet.hookOutput).toContain(refusal);

    const values = cluster.writeFile('argo.json', valuesFor(engine, { listen: { port: 9750 } }));
    const { stdout } = succeeded(await cluster.helm('template', chart, '--namespace=blackstart', '--values', values));
    const preSync = parseAllDocuments(stdout)
      .map((each) => each.toJS())
      .filter((each) => each?.metadata.annotations?.['helm.sh/hook']?.includes('pre-upgrade'));
    await cluster.api.delete('/apis/batch/v1/namespaces/blackstart/jobs/blackstart-check?propagationPolicy=Background');
    await cluster.apply(preSync.toSorted((a, b) => (a.kind === 'Job') - (b.kind === 'Job')));
    await expect.poll(() => kubelet.hookOutput).toContain('still calls port 9743');
    expect(kubelet.hookOutput).toContain('roll back to the revision that is deployed');
    succeeded(await cluster.helm('rollback', 'blackstart', '1', '--namespace=blackstart'));
    succeeded(await helmApply(cluster, valuesFor(engine)));
    expect(await run('adopt', '--check')).toMatchObject({ code: 0 });
  });

  test("with the controller dead, the proxy follows unparking and parking in the engine's values alone", async () => {
    const { blackstart: local } = kubelet;
    // An entry that calls the engine cannot stand by.
    succeeded(await helmApply(cluster, valuesFor(engine, { ...byHand, mirrors: { route: 'all' } })));
    await waitForRoute(cluster, 'all');
    const settles = async (wanted) => {
      await commit(engine, [{ values: { config: { webhooks: { objectSelector: wanted } } } }]);
      const isParked = async () =>
        JSON.stringify((await cluster.api.read(sourcePaths.mutating)).webhooks).includes('blackstart.io/');
      await expect.poll(isParked).toBe(wanted === parked);
      // Whoever mutates now, the engine is called once, and the proxy's counter says by whom.
      await expect
        .poll(async () => {
          const standbys = () => local.proxy.metric('blackstart_requests_total', { outcome: 'standby' });
          const before = await standbys();
          return [volumesOf(await tryPod(cluster)), (await standbys()) > before];
        })
        .toEqual([['scratch'], wanted !== parked]);
    };
    await local.controller.stop('SIGTERM');
    await cluster.api.delete('/api/v1/namespaces/blackstart/configmaps/blackstart-released');
    await settles({ matchExpressions: [] });
    await local.startController();
    await expect
      .poll(async () => (await cluster.api.read(mirrorPaths.mutating)).webhooks[0].failurePolicy)
      .toBe('Ignore');
    await local.controller.stop('SIGTERM');
    await settles(parked);
    expect((await blackstartJson(cluster, 'status')).problems.join()).toContain('still on standby');
    await local.startController();
  });

  test('helm uninstall is refused while its values park it, though it has no policy to show that', async () => {
    await setPolicies(cluster, {});
    await expect
      .poll(async () => (await readConfigurations(cluster)).mirrors.map(({ webhooks }) => webhooks))
      .toEqual([undefined, undefined]);
    expect((await helmUninstall(cluster)).code).toBe(1);
    expect(kubelet.hookOutput).toContain('ConfigMap kyverno/kyverno is parked');
  });

  test('release --wait lasts until the values are applied', async () => {
    const { code, changes } = await run('release', '--wait', '--timeout=3s');
    expect({ code, changes }).toMatchObject({ code: 1, changes: [{ owner: 'Helm', applied: false }] });
    const args = [program, 'release', 'kyverno', '--wait', '--kubeconfig', cluster.kubeconfig];
    const waiting = cluster.spawn('release', 'node', args);
    await waiting.waitFor('the values', () => waiting.log().includes('Waiting for the values'));
    succeeded(await openTerminal(cluster)(changes[0].command));
    await expect.poll(waiting.log).toContain('is released');
  });

  test('once it is uninstalled, release needs no --force and no controller', async () => {
    await setPolicies(cluster, engine.policies);
    expect(await run('adopt')).toMatchObject({ code: 0, done: true });
    await expectEnforcedAndWritable(cluster, engine);
    await kubelet.blackstart.controller.stop('SIGTERM');
    succeeded(await engine.uninstall());
    expect((await tryPod(cluster)).status).toBe(503);
    expect(await run('release')).toMatchObject({ code: 0, done: true });
    await expect.poll(async () => (await tryPod(cluster)).status).toBe(201);
    succeeded(await helmUninstall(cluster));
  });
});

test('release wins against a live controller under strict mirrors, with the proxy dead and the config broken', async () => {
  const cluster = await clusterForTest(apiServerOnly);
  await startLocalEngine(cluster, {
    policies: { 'deny-forbidden': denyForbidden },
    wildcard: true,
    excludeNamespaces: ['none'],
  });
  const local = await startLocalBlackstart(cluster, { mirrors: { strict: true } });
  await waitForMirrors(cluster);
  succeeded(await blackstart(cluster, 'adopt', 'kyverno'));
  await local.proxy.stop();
  await cluster.api.patch('/api/v1/namespaces/blackstart/configmaps/blackstart', { data: { 'config.yaml': '[' } });
  const settings = '/api/v1/namespaces/kyverno/configmaps/kyverno?dryRun=All';
  await expect.poll(async () => (await cluster.api.patch(settings, { data: { a: 'b' } })).status).toBe(500);

  expect(await blackstart(cluster, 'release', 'kyvrno')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Did you mean "kyverno"?'),
  });
  succeeded(await blackstart(cluster, 'release', 'kyverno'));
  await waitForEnforcement(cluster);
  await expect.poll(async () => (await readConfigurations(cluster)).mirrors).toEqual([]);
  expect(await local.controller.metric('blackstart_controller_leader')).toBe(1);
});

test('a Kyverno that never updates its configurations is parked by patching them', async () => {
  const cluster = await clusterForTest(apiServerOnly);
  await cluster.createNamespace('shop');
  const engine = await installKyvernoStandIn(cluster, {
    values: { features: { autoUpdateWebhooks: { enabled: false } } },
  });
  await startLocalBlackstart(cluster);
  await waitForProtection(cluster);
  await expectEnforcedAndWritable(cluster, engine);
  expect((await cluster.api.read('/api/v1/namespaces/kyverno/configmaps/kyverno')).data.webhooks).not.toContain(
    'blackstart',
  );
  expect(await blackstartJson(cluster, 'release', 'kyverno')).toMatchObject({ done: true });
  await expectEnforcedAndWritable(cluster, engine);
});

test.each([
  ['in place', true],
  ['with mirrors', false],
])('%s, Gatekeeper is handed back when an upgrade would turn its generated policy off', async (_way, inPlace) => {
  const cluster = await clusterForTest({ ...apiServerOnly, inPlace });
  await cluster.createNamespace('shop');
  const engine = await installGatekeeperStandIn(cluster, { values: { syncVAPEnforcementScope: false } });
  await startLocalBlackstart(cluster, { engines: [{ name: 'gatekeeper', type: 'gatekeeper' }] });
  await waitForProtection(cluster);
  await commit(engine, [{ values: { syncVAPEnforcementScope: true } }]);
  await expect.poll(() => controllerWarnings(cluster)).toContain('{"syncVAPEnforcementScope":false}');
  await waitForProtection(cluster, 0);
  await expectEnforcedAndWritable(cluster, engine);
});

test("Gatekeeper's generated policy, once parked by hand, is reported, and adopt's values mend it", async () => {
  const cluster = await clusterForTest(apiServerOnly);
  await cluster.createNamespace('shop');
  const engine = await installGatekeeperStandIn(cluster, { values: { image: { release: 'v3.24.0' } } });
  const local = await startLocalBlackstart(cluster, { engines: [{ name: 'gatekeeper', type: 'gatekeeper' }] });
  const alerting = () => local.controller.metric('blackstart_parked_admission_policies');
  expect(await blackstartJson(cluster, 'adopt', 'gatekeeper')).toMatchObject({
    code: 1,
    changes: [{ values: { defaultCreateVAPForTemplates: false } }],
  });

  const values = { image: { release: 'v3.23.0' }, validatingWebhookObjectSelector: parked };
  await commit(engine, [{ values }]);
  await expect.poll(async () => (await tryPod(cluster, 'shop', FORBIDDEN_BY_GENERATED_POLICY)).status).toBe(201);
  await expect.poll(alerting).toBe(1);
  expect((await blackstartJson(cluster, 'status')).problems.join()).toMatch(/ValidatingAdmissionPolicy \S+ selects by/);
  expect((await blackstartJson(cluster, 'doctor')).findings).toContainEqual(
    expect.objectContaining({ check: 'parking', severity: 'error', fix: expect.stringContaining('blackstart adopt') }),
  );

  // An old pod that is shutting down goes on copying, and its Deployment no longer counts it.
  const audit = await cluster.api.read('/apis/apps/v1/namespaces/gatekeeper-system/deployments/gatekeeper-audit');
  const old = pod('gatekeeper-system', 'old', {
    labels: audit.spec.template.metadata.labels,
    spec: { nodeName: 'gone' },
  });
  const path = await cluster.api.pathOf(old);
  await cluster.apply(old);
  await cluster.api.patch(`${path}/status`, { status: { phase: 'Running' } });
  await cluster.api.delete(`${path}?gracePeriodSeconds=600`);
  await commit(engine, (await blackstartJson(cluster, 'adopt', 'gatekeeper')).changes);
  expect((await blackstart(cluster, 'adopt', 'gatekeeper', '--timeout=1s')).stderr).toContain(
    'not finished its rollout',
  );
  await cluster.api.delete(`${path}?gracePeriodSeconds=0`);

  await follow(cluster, engine, 'adopt');
  await expectEnforcedAndWritable(cluster, engine);
  await expect.poll(alerting).toBe(0);
  await waitForDenial(cluster, FORBIDDEN, engine.denial, 'kube-system');
  const probes = engine.engine.logged().filter(({ name }) => name === 'blackstart-probe');
  expect(new Set(probes.map(({ evaluated }) => evaluated))).toEqual(new Set([false]));
});
