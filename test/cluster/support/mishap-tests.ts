// What befalls an engine's release over the years, under one way of registering.
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import type { Json } from './api.ts';
import { blackstart, blackstartJson, sourcePaths, succeeded } from './blackstart.ts';
import type { Cluster } from './cluster.ts';
import { APPENDED_VARIABLE } from './driver.ts';
import { timesMutated, waitForDenial } from './enforcement.ts';
import { setPolicies } from './engine.ts';
import { apiServerOnly, clusterForTest, shareCluster } from './fixtures.ts';
import {
  CONFIGURATIONS,
  commit,
  eventsAbout,
  expectEnforcedAndWritable,
  isParked,
  readConfigurations,
  setReleased,
  waitForProtection,
} from './handover.ts';
import { type LocalBlackstart, startLocalBlackstart } from './local-blackstart.ts';
import { startLocalServer } from './local-server.ts';
import { pod } from './objects.ts';
import { installKyvernoStandIn, type KyvernoStandIn } from './stand-ins.ts';
import { admitted, keepSubmittingForbiddenPods, keepWriting, type Traffic } from './traffic.ts';

const IN_VALUES = { matchExpressions: [{ key: 'blackstart.io/parked', operator: 'Exists' }] };
const SETTINGS = '/api/v1/namespaces/kyverno/configmaps/kyverno';
const withSelector = (objectSelector: Json) => [{ values: { config: { webhooks: { objectSelector } } } }];
const tryPod = ({ api }: Cluster, namespace: string, labels = {}) =>
  api.create(pod(namespace, 'trial', { labels }), { dryRun: true });
const managersOf = ({ metadata }: Json): string[] => metadata.managedFields.map(({ manager }: Json) => manager);

/** With the engine, the proxy and the controller all gone, the CNI's pod gets in and a tenant's does not. */
async function expectNightToEndWell(
  cluster: Cluster,
  { engine }: KyvernoStandIn,
  local: LocalBlackstart,
): Promise<void> {
  await local.controller.stop('SIGTERM');
  await Promise.all([engine.stop(), local.proxy.stop()]);
  await expect.poll(async () => (await tryPod(cluster, 'calico-system')).status).toBe(201);
  expect((await tryPod(cluster, 'shop')).body.message).toContain('failed calling webhook');
  await engine.start();
  await local.startProxy();
  await local.startController();
}

function testKyverno(inPlace: boolean): void {
  let cluster: Cluster, kyverno: KyvernoStandIn, local: LocalBlackstart, forbidden: Traffic;
  let inGit: Json;
  const helmGet = async (what: string) =>
    succeeded(await cluster.helm('get', what, 'kyverno', '-n', 'kyverno', ...(what === 'values' ? ['-o', 'json'] : [])))
      .stdout;
  const healthy = () => expect.poll(() => blackstartJson(cluster, 'status'), { interval: 500 });
  const withPolicy = (name: string) =>
    setPolicies(cluster, { ...kyverno.policies, [name]: { deny: { [name]: 'true' } } });
  const waitForPolicy = (name: string) =>
    waitForDenial(cluster, { [name]: 'true' }, new RegExp(`Policy ${name} failed`));
  const sourceLists = (name: string) =>
    expect
      .poll(async () => JSON.stringify((await cluster.api.read(sourcePaths.validating)).webhooks))
      .toContain(`/${name}`);

  // Each test starts where the one before it ended.
  describe('Kyverno', () => {
    shareCluster({ ...apiServerOnly, inPlace }, async (started) => {
      cluster = started;
      for (const name of ['shop', 'calico-system']) await cluster.createNamespace(name);
      kyverno = await installKyvernoStandIn(cluster);
      forbidden = keepSubmittingForbiddenPods(cluster, 'shop');
    });

    test('is protected by the install alone, which puts nothing into its release, and says so in an Event', async () => {
      local = await startLocalBlackstart(cluster, { presets: ['core', 'calico'] });
      await waitForProtection(cluster);
      await healthy().toMatchObject({ code: 0, sources: [{ inPlace }, { inPlace }] });
      inGit = JSON.parse(await helmGet('values'));
      expect((await helmGet('manifest')) + JSON.stringify(inGit)).not.toContain('blackstart');
      expect(managersOf(await cluster.api.read(SETTINGS))).toEqual(['helm']);
      await expect.poll(() => eventsAbout(cluster, 'kyverno-resource-validating-webhook-cfg')).toEqual(['Protected']);
      expect(await blackstartJson(cluster, 'doctor')).toMatchObject({ restart: 'safe' });
    });

    test('has a ConfigMap in which the controller may change one key, and no other of that name', async () => {
      const controller = cluster.api.as('system:serviceaccount:blackstart:blackstart-controller');
      await cluster.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: 'shop', name: 'kyverno' } });
      const change = async (path: string, data: Json) => {
        const live = await cluster.api.read(path);
        const { status, body } = await controller.put(`${path}?dryRun=All`, {
          ...live,
          data: { ...live.data, ...data },
        });
        return status === 200 || body.message;
      };
      expect(await change(SETTINGS, { webhooks: '{}' })).toBe(true);
      expect(await change(SETTINGS, { resourceFilters: '[*/*,*,*]' })).toContain('but the key webhooks');
      expect(await change(SETTINGS.replace('kyverno', 'shop'), { webhooks: '{}' })).toContain('but the key webhooks');
    });

    test.each(['true', 'false'])(
      'is still protected after an upgrade with its original values, server-side %s',
      async (side) => {
        await commit(kyverno, [], `--server-side=${side}`);
        if (!inPlace)
          await expect
            .poll(async () => (await cluster.api.read(SETTINGS)).data.webhooks)
            .toContain('blackstart.io/replaced');
        await healthy().toMatchObject({ code: 0 });
        await expectNightToEndWell(cluster, kyverno, local);
      },
    );

    test('says in Events that it failed over, and that it is back', async () => {
      await healthy().toMatchObject({ code: 0 });
      const last = async () => (await eventsAbout(cluster, 'kyverno-resource-mutating-webhook-cfg')).at(-1);
      await local.proxy.stop();
      await expect.poll(last).toBe('FailedOver');
      await local.startProxy();
      await expect.poll(last).toBe('Protected');
    });

    test('has a new policy enforced while no controller leads', async () => {
      const leader = local.controller;
      const follower = await local.startController();
      // The Lease is held for good, as by a leader that has just died.
      const lease = '/apis/coordination.k8s.io/v1/namespaces/blackstart/leases/blackstart-controller';
      await leader.stop();
      const renewing = keepWriting(
        cluster,
        () => cluster.api.patch(lease, { spec: { renewTime: new Date().toISOString().replace('Z', '000Z') } }),
        500,
      );
      await withPolicy('first');
      await waitForPolicy('first');
      expect(await follower.metric('blackstart_controller_leader')).toBe(0);
      await renewing.stop();
      await cluster.api.delete(lease);
      await healthy().toMatchObject({ code: 0 });
    });

    test.runIf(inPlace)(
      'with no controller and no proxy, has a new policy enforced at once, and still starts',
      async () => {
        await local.controller.stop('SIGTERM');
        await local.proxy.stop();
        await withPolicy('second');
        await sourceLists('second');
        for (const namespace of ['shop', 'kube-system'])
          await waitForDenial(cluster, { second: 'true' }, /Policy second failed/, namespace);
        await expectEnforcedAndWritable(cluster, kyverno);
        await expectNightToEndWell(cluster, kyverno, local);
        await healthy().toMatchObject({ code: 0 });
      },
    );

    test.runIf(!inPlace)(
      'with no controller at all, has the skipped policy alerted on, and recorded as a gap',
      async () => {
        const outages = async () => (await blackstartJson(cluster, 'history')).outages;
        await expect
          .poll(async () => (await outages()).every(({ endedAt }: Json) => endedAt), { interval: 500 })
          .toBe(true);
        await local.controller.stop('SIGTERM');
        await withPolicy('second');
        await sourceLists('second');
        const skippedAt = Date.now();
        expect((await tryPod(cluster, 'shop', { second: 'true' })).status).toBe(201);
        await expect.poll(() => local.proxy.metric('blackstart_mirror_problem', { problem: 'stale' })).toBe(1);
        await local.startController();
        await waitForPolicy('second');
        const covers = ({ kind, from, to }: Json) =>
          kind === 'mirror-behind' && Date.parse(from) <= skippedAt && skippedAt <= Date.parse(to);
        await expect
          .poll(async () => (await outages()).flatMap(({ gaps }: Json) => gaps).some(covers), { interval: 500 })
          .toBe(true);
      },
    );

    test('keeps its tenants closed when it deletes its configurations at zero replicas', async () => {
      const scale = (replicas: number) =>
        cluster.api.patch(`/apis/apps/v1/namespaces/kyverno/deployments/${kyverno.deployment}/scale`, {
          spec: { replicas },
        });
      await scale(0);
      // A kubelet takes longer to stop the pod than the controller does to see this.
      await expect.poll(async () => (await cluster.api.get(`${sourcePaths.validating}-blackstart`)).status).toBe(200);
      await kyverno.engine.stop('SIGTERM');
      expect((await cluster.api.get(sourcePaths.validating)).status).toBe(404);
      await expect.poll(async () => (await cluster.api.get(`${sourcePaths.mutating}-blackstart`)).status).toBe(200);
      expect((await tryPod(cluster, 'shop')).status).toBeGreaterThanOrEqual(500);
      await expect.poll(async () => (await tryPod(cluster, 'calico-system')).status).toBe(201);
      await scale(1);
      await kyverno.engine.start();
      await healthy().toMatchObject({ code: 0, sources: [{ inPlace }, { inPlace }] });
      await expect.poll(async () => (await readConfigurations(cluster)).mirrors).toHaveLength(2);
    });

    test('stays protected when parking is in its values, and when that is taken out as advised', async () => {
      // As the last release left it.
      succeeded(await blackstart(cluster, 'release', 'kyverno'));
      await local.controller.stop('SIGTERM');
      await forbidden.stop();
      expect(admitted(forbidden.replies)).toEqual([]);
      await commit(kyverno, withSelector(IN_VALUES));
      await expect.poll(async () => (await cluster.api.read(sourcePaths.mutating)).webhooks.every(isParked)).toBe(true);
      await setReleased(cluster, 'kyverno', false);
      await local.startController();
      await waitForProtection(cluster);
      await expectEnforcedAndWritable(cluster, kyverno);
      forbidden = keepSubmittingForbiddenPods(cluster, 'shop');

      const advice = expect.stringContaining(
        "Take the expression with the key blackstart.io/parked out of the engine's values",
      );
      await healthy().toMatchObject({
        code: 0,
        sources: [{ inPlace: false }, { inPlace: false }],
        warnings: expect.arrayContaining([advice]),
      });
      expect((await blackstartJson(cluster, 'doctor')).findings).toContainEqual(
        expect.objectContaining({ severity: 'warning', fix: advice }),
      );
      const rendered = cluster.writeFile('rendered.yaml', await helmGet('manifest'));
      expect((await blackstartJson(cluster, 'doctor', '-f', rendered)).findings).toContainEqual(
        expect.objectContaining({ check: 'parking', severity: 'error' }),
      );
      expect(await blackstart(cluster, 'uninstall')).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("parked by the engine's own values"),
      });

      await commit(kyverno, withSelector({ matchExpressions: [] }));
      await healthy().toMatchObject({
        code: 0,
        sources: [{ inPlace }, { inPlace }],
        warnings: expect.not.arrayContaining([advice]),
      });
      await expectEnforcedAndWritable(cluster, kyverno);
      await expectNightToEndWell(cluster, kyverno, local);
      expect(forbidden.replies.length).toBeGreaterThan(10);
      expect(admitted(await forbidden.stop())).toEqual([]);
    });
  });

  test('Kyverno enforces on a cluster that is rebuilt from its values, with no Blackstart', async () => {
    const rebuilt = await clusterForTest({ ...apiServerOnly, inPlace });
    await rebuilt.createNamespace('shop');
    await expectEnforcedAndWritable(rebuilt, await installKyvernoStandIn(rebuilt, { values: inGit }));
  });
}

function testInjector(inPlace: boolean): void {
  test('an injector is upgraded to a new CA, also after a forced adoption took a field from Helm', async () => {
    const cluster = await clusterForTest({ ...apiServerOnly, inPlace });
    await cluster.createNamespace('shop');
    const service = { namespace: 'mesh', name: 'injector' };
    const server = await startLocalServer(cluster, service, { namespace: 'shop', appendEnv: APPENDED_VARIABLE });
    const helm = async (...args: string[]) => {
      const chart = join(import.meta.dirname, '../engine/charts/mesh');
      succeeded(
        await cluster.helm(
          'upgrade',
          '--install',
          'mesh',
          chart,
          '-n',
          'mesh',
          '--disable-openapi-validation',
          `--set=caBundle=${server.caBundle}`,
          ...args,
        ),
      );
    };
    const path = `${CONFIGURATIONS[0]}/mesh`;
    const expectInjected = async () => {
      await waitForProtection(cluster, 1);
      await expect
        .poll(async () => {
          const { status, body } = await tryPod(cluster, 'shop');
          return status === 201 ? timesMutated(body) : body.message;
        })
        .toBe(1);
    };
    await helm();
    const [own] = (await cluster.api.read(path)).webhooks[0].objectSelector.matchExpressions;
    const forced = [
      { op: 'add', path: '/webhooks/0/objectSelector/matchExpressions/-', value: IN_VALUES.matchExpressions[0] },
    ];
    await cluster.api.patch(`${path}?fieldManager=blackstart`, forced, 'json');
    await startLocalBlackstart(cluster, {
      engines: [{ name: 'mesh', service, configurations: { mutating: ['mesh'] } }],
    });
    await expectInjected();
    await expect.poll(async () => managersOf(await cluster.api.read(path))).toEqual(['helm']);

    for (const flag of ['--server-side=true', '--server-side=true', '--server-side=false']) {
      const present = await server.renew();
      await helm(flag);
      present();
      await expect
        .poll(() => blackstartJson(cluster, 'status'), { interval: 500 })
        .toMatchObject({ code: 0, sources: [{ inPlace }] });
      await expectInjected();
    }
    const advice = async (metadata: Json) => {
      await cluster.api.patch(path, { metadata });
      return (await blackstart(cluster, 'init')).stderr;
    };
    expect(await advice({ annotations: { 'argocd.argoproj.io/tracking-id': 'mesh' } })).toMatch(
      /Argo CD manages .*ignoreDifferences:/s,
    );
    expect(
      /Flux manages .*driftDetection:/s.test(await advice({ labels: { 'helm.toolkit.fluxcd.io/name': 'mesh' } })),
    ).toBe(!inPlace);
    succeeded(await cluster.helm('rollback', 'mesh', '-n', 'mesh'));
    succeeded(await blackstart(cluster, 'release', 'mesh'));
    const released = await cluster.api.read(path);
    expect(released.webhooks).toMatchObject([{ objectSelector: { matchExpressions: [own] } }]);
    expect(managersOf(released)).not.toContain('blackstart');
  });
}

export function testMishaps(inPlace: boolean): void {
  testKyverno(inPlace);
  testInjector(inPlace);
}
