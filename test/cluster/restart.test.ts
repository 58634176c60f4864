import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import {
  adopt,
  blackstart,
  blackstartJson,
  chosenRoute,
  helmApply,
  installBlackstart,
  mirrorPaths,
  routesOf,
  succeeded,
} from './support/blackstart.ts';
import { engineNames, installEngine, waitForEnforcement } from './support/engine.ts';
import { clusterForTest } from './support/fixtures.ts';
import { bootUntilEngineIsReady, podsIn, tenants, waitForTenants } from './support/morning.ts';
import { addNodes, bootNode, isReady, scaleToZero } from './support/nodes.ts';
import { admitted, keepSubmittingForbiddenPods } from './support/traffic.ts';

const presets = ['core', 'calico'];

/** The engine's policies cover every resource and fail closed, which without Blackstart keeps even a Node out. */
async function adoptedCluster({ aggregatorRouting, values }) {
  const cluster = await clusterForTest({ aggregatorRouting });
  await addNodes(cluster);
  await cluster.createNamespace('shop');
  await installEngine(cluster, { wildcard: true });
  await waitForEnforcement(cluster);
  const forbidden = keepSubmittingForbiddenPods(cluster, 'shop');
  await cluster.apply(tenants);
  await installBlackstart(cluster, values);
  await adopt(cluster);
  await expectRoute(cluster, values.config.mirrors.route);
  await waitForTenants(cluster);
  expect(await blackstartJson(cluster, 'doctor')).toMatchObject({ code: 0, restart: 'safe', findings: [] });
  return { cluster, forbidden };
}

/** A restart spares the wait for the kubelet to deliver the config. */
async function reconfigure(cluster, values, config) {
  succeeded(await helmApply(cluster, { ...values, config: { ...values.config, ...config } }));
  succeeded(await cluster.kubectl('-n', 'blackstart', 'rollout', 'restart', 'deployment/blackstart-controller'));
}

const expectRoute = (cluster, route) => expect.poll(() => routesOf(cluster)).toEqual([route, route]);

/** Each test has a night under each route. */
const [oneRoute, otherRoute] = chosenRoute === 'covered' ? ['covered', 'all'] : ['all', 'covered'];

async function switchRoute(cluster, values, route) {
  await reconfigure(cluster, values, { mirrors: { route } });
  await expectRoute(cluster, route);
}

/** A minute in which the dead endpoints drop packets, and at first are still listed. */
async function nightOfDroppedPackets(cluster) {
  const dawn = sleep(60_000);
  await scaleToZero(cluster, { deadAddresses: 'drop', forget: false });
  const lease = {
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: { namespace: 'kube-system', name: 'leader' },
  };
  await cluster.apply(lease);
  const start = performance.now();
  const renewal = await cluster.api.patch(await cluster.api.pathOf(lease), { spec: { holderIdentity: 'next' } });
  const tookMs = performance.now() - start;
  expect(renewal.status).toBe(200);
  expect(tookMs, 'it waits for the dead proxy').toBeGreaterThan(1900);
  expect(tookMs).toBeLessThan(5000);
  await scaleToZero(cluster);
  await dawn;
}

/** Returns when the engine turned Ready. */
async function morning(cluster) {
  const { node, readyAt } = await bootUntilEngineIsReady(cluster, engineNames);
  expect(readyAt - node.startedAt).toBeLessThan(30_000);
  return readyAt;
}

async function releaseAndExpectNoneGotIn(cluster, forbidden) {
  succeeded(await blackstart(cluster, 'release', 'kyverno'));
  expect((await cluster.api.get(mirrorPaths.validating)).status).toBe(404);
  const soFar = forbidden.replies.length;
  await expect.poll(() => forbidden.replies.length).toBeGreaterThan(soFar + 10);
  const replies = await forbidden.stop();
  expect(admitted(replies)).toEqual([]);
  const messages = replies.map(({ body }) => body.message);
  expect(messages).toContainEqual(expect.stringContaining('failed calling webhook'));
  expect(messages.at(-1)).toContain('Policy deny-forbidden failed');
}

function lastTimeLogged(cluster, message) {
  const lines = cluster.logs(/blackstart-controller/).split('\n');
  const times = lines.filter((line) => line.includes(message)).map((line) => /"time":"(.*?)"/.exec(line)[1]);
  return times.map(Date.parse).sort();
}

async function expectWoken(cluster, engineReadyAt) {
  await waitForTenants(cluster);
  const backAt = Date.now();
  const conditionsMetAt = lastTimeLogged(cluster, 'looking for stalled workloads').find(
    (at) => at > engineReadyAt - 5000,
  );
  console.log(`Tenants were back ${backAt - engineReadyAt} ms after that, ${backAt - conditionsMetAt} ms into wake`);
  expect(backAt - conditionsMetAt).toBeLessThan(10_000);
  expect(backAt - engineReadyAt).toBeLessThan(45_000);
}

test('with aggregator routing, the cluster comes back alone from two nights at zero nodes', {
  timeout: 600_000,
}, async () => {
  const values = { config: { presets, mirrors: { route: oneRoute } }, controller: { replicas: 1 } };
  const { cluster, forbidden } = await adoptedCluster({ aggregatorRouting: true, values });

  await scaleToZero(cluster);
  await sleep(120_000);
  await expectWoken(cluster, await morning(cluster));
  for (const pod of await podsIn(cluster, 'shop')) expect(pod.metadata.labels.mutated).toBe('true');
  expect(await cluster.metric('apiserver_admission_webhook_fail_open_count', { name: /^lifeline\./ })).toBeGreaterThan(
    0,
  );
  // The API server alone admitted the network's pods, so they missed the engine's label.
  await expect
    .poll(async () => (await blackstartJson(cluster, 'report')).findings.map(({ rule, verdict }) => [rule, verdict]), {
      interval: 1000,
    })
    .toEqual(
      expect.arrayContaining([
        ['calico/namespaces', 'unmutated'],
        ['core/namespaces', 'unmutated'],
      ]),
    );

  await switchRoute(cluster, { ...values, checkConfig: false }, otherRoute);
  await nightOfDroppedPackets(cluster);
  await expectWoken(cluster, await morning(cluster));
  await releaseAndExpectNoneGotIn(cluster, forbidden);
});

test('through the ClusterIP it comes back too, but tenants wait without wake, and it sticks without the preset', {
  timeout: 600_000,
}, async () => {
  const config = { presets, wake: { enabled: false }, mirrors: { route: otherRoute } };
  const values = { config, controller: { replicas: 1 }, checkConfig: false };
  const { cluster, forbidden } = await adoptedCluster({ aggregatorRouting: false, values });

  await scaleToZero(cluster);
  await sleep(120_000);
  const readyAt = await morning(cluster);
  await waitForTenants(cluster);
  const waitedMs = Date.now() - readyAt;
  console.log(`Without wake, tenants were back ${waitedMs} ms after that`);
  // A ReplicaSet retries 82 s into an outage, and next at 164 s.
  expect(waitedMs).toBeGreaterThan(10_000);

  await switchRoute(cluster, values, oneRoute);
  await nightOfDroppedPackets(cluster);
  await morning(cluster);
  await waitForEnforcement(cluster, 'shop');
  await releaseAndExpectNoneGotIn(cluster, forbidden);
  await adopt(cluster);

  await reconfigure(cluster, values, { presets: ['core'], mirrors: { route: 'all' } });
  await expect.poll(async () => JSON.stringify(await cluster.api.read(mirrorPaths.validating))).not.toContain('calico');
  const cure = { check: 'deadlock', fix: "Add the `calico` preset to Blackstart's config." };
  expect(await blackstartJson(cluster, 'doctor')).toMatchObject({
    code: 1,
    restart: 'deadlock',
    findings: [cure, cure],
  });
  await scaleToZero(cluster);
  const node = await bootNode(cluster);
  const refusals = () =>
    cluster
      .auditEvents()
      .filter(
        ({ objectRef, responseStatus }) =>
          objectRef?.namespace === 'calico-system' &&
          /blackstart: engine "kyverno" is unavailable/.test(responseStatus.message) &&
          objectRef.resource === 'pods',
      );
  await expect
    .poll(() => refusals().filter(({ stageTimestamp }) => Date.parse(stageTimestamp) > node.startedAt), {
      interval: 1000,
    })
    .not.toEqual([]);
  expect(await podsIn(cluster, 'calico-system')).toEqual([]);
  expect(isReady(await cluster.api.read(`/api/v1/nodes/${node.name}`))).toBe(false);
});
