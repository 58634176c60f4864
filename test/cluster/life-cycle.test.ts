import { X509Certificate } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import {
  adopt,
  blackstart,
  blackstartJson,
  helmApply,
  mirrorPaths,
  program,
  sourcePaths,
  succeeded,
  waitForMirrors,
  waitForRoute,
} from './support/blackstart.ts';
import {
  addLabel,
  denyForbidden,
  engineNames,
  setPolicies,
  startLocalEngine,
  tryForbiddenPod,
  waitForEnforcement,
} from './support/engine.ts';
import { apiServerOnly, shareCluster } from './support/fixtures.ts';
import { LocalBlackstart } from './support/local-blackstart.ts';
import { pod } from './support/objects.ts';
import { admitted, keepSubmittingForbiddenPods, keepWriting } from './support/traffic.ts';

const policies = { 'deny-forbidden': denyForbidden, 'add-label': addLabel };
const settings = '/api/v1/namespaces/kyverno/configmaps/kyverno';
/** So that a tenant's write fails whenever the API server cannot use the proxy. */
const mirrors = { route: 'all' };
const byHand = { automatic: false };

// One installation, from its first moment to its last. Each test starts where the one before it ended.
describe('an installation', () => {
  let cluster, api, engine, local, forbidden;
  const problems = async () => (await blackstartJson(cluster, 'status')).problems.join('\n');
  const problem = (name) => local.proxy.metric('blackstart_mirror_problem', { problem: name, kind: 'validating' });
  const mirror = () => api.read(mirrorPaths.validating);
  const tenantEntry = async () => (await mirror()).webhooks[0];
  const isParked = async () => JSON.stringify((await api.read(sourcePaths.validating)).webhooks).includes('/replaced');
  const allowedPod = (namespace = 'shop') => api.create(pod(namespace, 'allowed'), { dryRun: true });

  shareCluster(apiServerOnly, async (started) => {
    cluster = started;
    ({ api } = cluster);
    await cluster.createNamespace('shop');
    engine = await startLocalEngine(cluster, { policies });
    await waitForEnforcement(cluster);
    forbidden = keepSubmittingForbiddenPods(cluster, 'shop');
    local = new LocalBlackstart(cluster);
    await local.configure({ mirrors, adopt: byHand });
    await local.startController();
    await local.startProxy();
  });

  test('blocks nothing while the API server cannot reach the proxy, and status says why', async () => {
    await local.publish(9);
    await expect.poll(problems).toMatch(/the API server cannot reach the proxy: .*connection refused/);
    expect((await api.get(mirrorPaths.validating)).status).toBe(404);
    expect((await allowedPod()).status).toBe(201);
    expect(await blackstart(cluster, 'adopt', 'kyverno', '--timeout=1s')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/cannot reach the proxy.*Nothing was parked/),
    });
    expect(await isParked()).toBe(false);
  });

  test('writes mirrors once it can, and reports the source that is not parked yet', async () => {
    await local.publish();
    await waitForMirrors(cluster);
    const { metadata } = await mirror();
    expect(metadata.labels).not.toHaveProperty([engineNames.managedBy]);
    expect(metadata.ownerReferences).toBeUndefined();
    await expect.poll(() => problem('unparked')).toBe(1);
    expect(await problems()).toMatch(/not parked/);
  });

  test('adopt changes nothing in a dry run', async () => {
    const { resourceVersion } = (await api.read(settings)).metadata;
    expect(succeeded(await blackstart(cluster, 'adopt', 'kyverno', '--dry-run')).stdout).toContain(
      'Would change ConfigMap',
    );
    expect((await api.read(settings)).metadata.resourceVersion).toBe(resourceVersion);
  });

  test('adopt parks the source, and can be run twice', async () => {
    await adopt(cluster);
    await adopt(cluster);
    expect(await isParked()).toBe(true);
    expect((await allowedPod()).body.metadata.labels).toEqual({ mutated: 'true' });
    expect(await local.proxy.metric('blackstart_requests_total', { outcome: 'passed' })).toBeGreaterThan(0);
    await expect.poll(() => blackstartJson(cluster, 'status')).toMatchObject({ code: 0, problems: [] });
  });

  test('a mirror follows its source within a second, and an edit of it is undone', async () => {
    const delays = [];
    for (const name of ['a', 'b', 'c']) {
      const seen = async (path) => {
        const [collection, object] = path.split(/\/(?=[^/]+$)/);
        for await (const event of api.watch(`${collection}?fieldSelector=metadata.name=${object}`))
          if (JSON.stringify(event.object).includes(`/vpol/${name}/`)) return performance.now();
      };
      const times = Promise.all([seen(sourcePaths.validating), seen(mirrorPaths.validating)]);
      await setPolicies(cluster, { ...policies, [name]: { deny: { [name]: 'true' } } });
      const [source, copy] = await times;
      delays.push(copy - source);
    }
    expect(delays.sort((a, b) => a - b)[1], 'the median delay').toBeLessThan(1000);
    await api.patch(mirrorPaths.validating, [{ op: 'replace', path: '/webhooks/0/timeoutSeconds', value: 29 }], 'json');
    await expect.poll(tenantEntry).toMatchObject({ timeoutSeconds: 11 });
  });

  test('serve reports a stale mirror while no controller runs, and only one of two replicas then leads', async () => {
    await local.controller.stop('SIGTERM');
    await setPolicies(cluster, policies);
    await expect.poll(() => problem('stale')).toBe(1);
    expect(await problems()).toMatch(/behind its source/);

    const first = await local.startController();
    await expect.poll(() => problem('stale')).toBe(0);
    const second = await local.startController();
    expect([(await first.status()).leading, (await second.status()).leading]).toEqual([true, false]);
    await first.stop('SIGTERM');
    await expect.poll(() => second.metric('blackstart_controller_leader')).toBe(1);
  });

  test('policy holds, and watches carry on, across a crash of the API server', async () => {
    await cluster.stopApiServer();
    await expect.poll(() => local.controller.status()).toMatchObject({ sources: [] });
    expect((await local.proxy.status()).engines).toMatchObject([{ state: 'healthy' }]);
    await cluster.startApiServer();
    await engine.setEndpointsReady(false);
    await expect
      .poll(async () => (await local.proxy.status()).engines)
      .toMatchObject([{ state: 'down', cause: 'its Service has no ready endpoints' }]);
    await engine.setEndpointsReady(true);
    await setPolicies(cluster, { ...policies, later: { deny: { later: 'true' } } });
    await expect.poll(async () => (await tenantEntry()).clientConfig.service.path).toContain('/later');
    // Any failover has ended by then.
    await expect.poll(problems).toBe('');
    await waitForEnforcement(cluster);
  });

  test('a new CA is published beside the old before the leaf changes, and no write fails', async () => {
    const secret = async () => (await api.read('/api/v1/namespaces/blackstart/secrets/blackstart-tls')).data;
    const before = await secret();
    const writes = keepWriting(cluster, () => allowedPod());
    await api.delete('/api/v1/namespaces/blackstart/secrets/blackstart-ca');
    await expect.poll(async () => (await secret())['tls.crt']).not.toBe(before['tls.crt']);
    const trusted = atob((await tenantEntry()).clientConfig.caBundle).split(/(?=-----BEGIN)/);
    const issuers = [before, await secret()].map((data) => new X509Certificate(atob(data['tls.crt'])).issuer);
    expect(trusted.map((pem) => new X509Certificate(pem).subject)).toEqual(issuers);
    await local.deliverCertificate();
    await expect.poll(() => local.proxy.logged('reloaded')).not.toEqual([]);
    expect((await writes.stop()).filter(({ status }) => status !== 201)).toEqual([]);
  });

  test('mirrors move to a new port only once it is proven, and the chart will not drop the old one first', async () => {
    expect(await helmApply(cluster, { config: { listen: { port: 9750 } }, checkConfig: false })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('still calls port 9743'),
    });
    await local.configure({ mirrors, adopt: byHand, listen: { port: 9750, previousPort: 9743 } });
    await expect.poll(problems).toMatch(/cannot reach the proxy/);
    await waitForRoute(cluster, 'failover');
    expect(JSON.parse((await mirror()).metadata.annotations['blackstart.io/target']).service.port).toBe(9743);
    expect((await allowedPod()).status).toBe(201);

    await local.proxy.stop();
    await local.startProxy();
    await local.publish();
    await expect.poll(async () => (await tenantEntry()).clientConfig.service.port).toBe(9750);
    await waitForEnforcement(cluster);
  });

  test('the mirror stays when the engine deletes its source on scaling to zero', async () => {
    const scale = `/apis/apps/v1/namespaces/kyverno/deployments/${engineNames.deployment}/scale`;
    await api.patch(scale, { spec: { replicas: 0 } });
    await engine.stop('SIGTERM');
    expect((await api.get(sourcePaths.validating)).status).toBe(404);
    await expect.poll(problems).toMatch(/is gone. Its mirror stays/);
    await expect.poll(async () => (await allowedPod()).body.message).toMatch(/engine "kyverno" is unavailable/);
    expect((await allowedPod('kube-system')).warnings).toContainEqual(expect.stringContaining('admitted unchecked'));
    expect((await blackstart(cluster, 'release', 'kyverno')).stderr).toContain('its mirror alone enforces policy');
    expect((await blackstart(cluster, 'uninstall')).stderr).toContain('is gone');

    await api.patch(scale, { spec: { replicas: 1 } });
    await engine.start();
    await waitForEnforcement(cluster);
  });

  test.each([0, 300])(
    'release and adopt leave policy enforced when killed %i ms after their first write',
    async (ms) => {
      const released = '/api/v1/namespaces/blackstart/configmaps/blackstart-released';
      for (const command of ['release', 'adopt']) {
        const running = cluster.spawn(command, 'node', [
          program,
          command,
          'kyverno',
          '--kubeconfig',
          cluster.kubeconfig,
        ]);
        await expect
          .poll(async () => 'kyverno' in ((await api.get(released)).body.data ?? {}), { interval: 5 })
          .toBe(command === 'release');
        await sleep(ms);
        await running.stop();
        expect((await tryForbiddenPod(cluster)).status).toBe(400);
        succeeded(await blackstart(cluster, command, 'kyverno'));
        expect(await isParked()).toBe(command === 'adopt');
      }
    },
  );

  test('release works with the proxy and the controller dead', async () => {
    await Promise.all([local.proxy.stop(), local.controller.stop('SIGTERM')]);
    expect(succeeded(await blackstart(cluster, 'release', 'kyverno', '--dry-run')).stdout).toContain(
      'Would then remove',
    );
    expect(await isParked()).toBe(true);
    for (const _ of ['once', 'twice']) succeeded(await blackstart(cluster, 'release', 'kyverno'));
    expect((await api.get(mirrorPaths.validating)).status).toBe(404);
    await expect.poll(async () => (await allowedPod()).status).toBe(201);
  });

  test('in all that time no forbidden pod got in', async () => {
    const replies = await forbidden.stop();
    expect(replies.length).toBeGreaterThan(100);
    expect(admitted(replies)).toEqual([]);
  });

  test('a parked source with no mirror is reported, and the mirror goes when the engine is uninstalled', async () => {
    await local.startController();
    await local.startProxy();
    await adopt(cluster);
    await local.controller.stop('SIGTERM');
    await api.delete(mirrorPaths.validating);
    await expect.poll(() => problem('unmirrored')).toBe(1);
    expect(await problems()).toContain('POLICY IS NOT ENFORCED');
    await local.startController();
    await waitForMirrors(cluster);

    await api.delete(`/apis/apps/v1/namespaces/kyverno/deployments/${engineNames.deployment}`);
    await engine.stop('SIGTERM');
    for (const path of Object.values(mirrorPaths))
      await expect.poll(async () => (await api.get(path)).status).toBe(404);
  });
});
