import { describe, expect, test } from 'vitest';
import {
  adopt,
  blackstart,
  blackstartJson,
  mirrorPaths,
  routesOf,
  succeeded,
  waitForRoute,
} from './support/blackstart.ts';
import { APPENDED_VARIABLE } from './support/driver.ts';
import { timesMutated } from './support/enforcement.ts';
import {
  addLabel,
  denyForbidden,
  engineNames,
  startLocalEngine,
  tryForbiddenPod,
  waitForEnforcement,
} from './support/engine.ts';
import { engineHost, engineSecret } from './support/engine-objects.ts';
import { apiServerOnly, shareCluster } from './support/fixtures.ts';
import { startLocalBlackstart } from './support/local-blackstart.ts';
import { pod, replicaSet } from './support/objects.ts';
import { createAuthority } from './support/pki.ts';
import { admitted, keepSubmittingForbiddenPods, keepWriting } from './support/traffic.ts';
import { expectUndisturbedBy } from './support/undisturbed.ts';

const rules = [{ name: 'teams', namespaces: ['team-*'], during: 'any-outage' }];
const policies = {
  'deny-forbidden': { ...denyForbidden, classic: true, wildcard: true },
  mutate: { ...addLabel, appendEnv: APPENDED_VARIABLE },
};

// Each test starts where the one before it ended.
describe('the route covered', () => {
  let cluster, api, engine, local, forbidden;
  const configure = (route) => local.configure({ rules, mirrors: { route } });
  const expectRoute = (route) => waitForRoute(cluster, route);
  const tryPod = (namespace, options) => api.create(pod(namespace, 'allowed', options), { dryRun: true });
  const calls = (name) => cluster.metric('apiserver_admission_webhook_request_total', { name });
  const status = () => blackstartJson(cluster, 'status');

  /** Returns once the API server has sent this many more requests by entries of that name. */
  async function awaitCalls(name, more = 80) {
    const before = await calls(name);
    await expect.poll(() => calls(name), { interval: 250 }).toBeGreaterThan(before + more);
  }

  shareCluster(apiServerOnly, async (started) => {
    cluster = started;
    ({ api } = cluster);
    await cluster.createNamespace('shop');
    engine = await startLocalEngine(cluster, { policies });
    await waitForEnforcement(cluster);
    forbidden = keepSubmittingForbiddenPods(cluster, 'shop');
    local = await startLocalBlackstart(cluster, { rules, mirrors: { route: 'all' } });
    await adopt(cluster);
  });

  test('is not taken while only the proxy can reach the engine, and status says why', async () => {
    const service = `/api/v1/namespaces/${engineNames.namespace}/services/${engineNames.service}`;
    const setPort = (value) => api.patch(service, [{ op: 'replace', path: '/spec/ports/0/port', value }], 'json');
    await setPort(444);
    // The API server would go on using a connection that it has.
    await engine.stop();
    await engine.start();
    await waitForEnforcement(cluster);
    await expectUndisturbedBy(cluster, async () => {
      await configure('covered');
      await expect
        .poll(async () => (await status()).problems.join())
        .toMatch(/stay on the proxy until the API server can call engine "kyverno" itself: .*port/);
      expect(await routesOf(cluster)).toEqual(['all', 'all']);
      await setPort(443);
      await expectRoute('covered');
    });
    await expect.poll(status).toMatchObject({ code: 0, sources: [{ route: 'covered' }, { route: 'covered' }] });
  });

  test('is left and taken again under load with no failed write, and no pod mutated twice', async () => {
    const writes = keepWriting(cluster, () => tryPod('shop'), 0);
    await expectUndisturbedBy(cluster, async () => {
      await configure('all');
      await awaitCalls(/^validate\./);
      await configure('covered');
      await expectRoute('covered');
      await awaitCalls(/^to-engine\./);
    });
    expect(new Set((await writes.stop()).map(({ body }) => timesMutated(body)))).toEqual(new Set([1]));
    expect(timesMutated((await tryPod('shop', { labels: { 'blackstart.io/parked': 'true' } })).body)).toBe(1);
  });

  test("follows a rotation of the engine's CA with no failed write, and the proxy's own bundle never holds it", async () => {
    const next = await createAuthority(cluster.folder, '*.kyverno.svc next');
    const trusted = async () => {
      const mirrors = await Promise.all(Object.values(mirrorPaths).map((path) => api.read(path)));
      return mirrors.map(({ webhooks }) => atob(webhooks[0].clientConfig.caBundle));
    };
    const trust = async (cert) => {
      await cluster.apply(engineSecret('ca', { ...next, cert }));
      await expect.poll(trusted).toEqual([cert, cert]);
      await awaitCalls(/^to-engine\./);
    };
    await expectUndisturbedBy(cluster, async () => {
      await trust(engine.ca.cert + next.cert);
      await cluster.apply(engineSecret('pair', await next.issue(engineNames.service, { hosts: [engineHost] })));
      await trust(next.cert);
    });

    const serving = '/api/v1/namespaces/blackstart/secrets/blackstart-tls';
    const before = atob((await api.read(serving)).data['ca.crt']);
    await api.delete(serving);
    await expect.poll(async () => atob((await api.get(serving)).body.data?.['ca.crt'] ?? '')).toBe(before);
  });

  test('gives a namespace that is created later the rule whose glob it matches', async () => {
    await cluster.createNamespace('team-late');
    await expect.poll(async () => JSON.stringify(await api.read(mirrorPaths.validating))).toContain('team-late');
    await waitForEnforcement(cluster, 'team-late');
    await engine.stop();
    await expect
      .poll(() => tryPod('team-late'))
      .toMatchObject({ status: 201, warnings: expect.arrayContaining([expect.stringContaining('teams')]) });
    expect((await tryPod('shop')).body.message).toContain('failed calling webhook "to-engine.');
    await engine.start();
    await waitForEnforcement(cluster, 'team-late');
  });

  test('wakes tenants when the engine is back, though the proxy is not', async () => {
    // With no controller manager, it lacks its pod for good.
    const web = replicaSet('shop', 'web');
    await cluster.apply(web);
    await engine.setEndpointsReady(false);
    await local.proxy.stop();
    await expect.poll(() => local.controller.metric('blackstart_proxy_reachable')).toBe(0);
    const backAt = Date.now();
    await engine.setEndpointsReady(true);
    const wokenAt = async () =>
      (await api.read(await api.pathOf(web))).metadata.annotations?.['blackstart.io/woken-at'];
    await expect.poll(async () => Date.parse(await wokenAt())).toBeGreaterThan(backAt);
  });

  test('with every proxy and the controller killed, fails no write of a tenant', async () => {
    await local.startProxy();
    await expectRoute('covered');
    await waitForEnforcement(cluster, 'team-late');
    const writes = keepWriting(cluster, (index) => api.create(pod('shop', `real-${index}`)), 20);
    await awaitCalls(/^to-engine\./);
    await Promise.all([local.proxy.stop('SIGKILL'), local.controller.stop('SIGKILL')]);
    await awaitCalls(/^to-engine\./, 300);
    const replies = await writes.stop();
    expect(replies.length).toBeGreaterThan(50);
    expect(replies.filter(({ status, body }) => status !== 201 || timesMutated(body) !== 1)).toEqual([]);
    expect((await tryForbiddenPod(cluster, 'shop')).body.message).toContain('Policy deny-forbidden failed');
    expect((await tryPod('team-late')).body.message).toContain('failed calling webhook "covered.');
  });

  test('is released with both still dead, and in all that time no forbidden pod got in', async () => {
    succeeded(await blackstart(cluster, 'release', 'kyverno'));
    await waitForEnforcement(cluster, 'team-late');
    const replies = await forbidden.stop();
    expect(replies.length).toBeGreaterThan(100);
    expect(admitted(replies)).toEqual([]);
  });
});
