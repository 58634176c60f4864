// A cluster with Blackstart on a real node, and the ways in which its night can begin.

import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import type { Json } from './api.ts';
import {
  adopt,
  blackstart,
  chosenRoute,
  helmApply,
  installBlackstart,
  mirrorPaths,
  succeeded,
  waitForRoute,
} from './blackstart.ts';
import type { Cluster, ClusterOptions } from './cluster.ts';
import { type EngineOptions, installEngine, waitForEnforcement } from './engine.ts';
import { clusterForTest } from './fixtures.ts';
import { readConfigurations } from './handover.ts';
import { tenants, waitForTenants } from './morning.ts';
import { addNodes, type Node, scaleToZero } from './nodes.ts';
import { images, statefulSet } from './objects.ts';
import { takePrecedence } from './precedence.ts';
import { waitFor } from './processes.ts';
import { admitted, keepSubmittingForbiddenPods, type Traffic } from './traffic.ts';

/** Each test has a night under each route. */
export const [oneRoute, otherRoute] = chosenRoute === 'all' ? ['all', 'covered'] : ['covered', 'all'];

/** A stalled workload retries by itself 82 s after its first refusal, and next at 164 s. The morning falls between. */
export const NIGHT_MS = 120_000;
export const GRACE_SECONDS = 15;

/** It ignores SIGTERM, so the engine and the proxy are gone before it is. */
const slowToStop = statefulSet('shop', 'db', {
  spec: {
    terminationGracePeriodSeconds: GRACE_SECONDS,
    containers: [{ name: 'main', image: images.pause, command: ['sh', '-c', "trap '' TERM; exec sleep 86400"] }],
  },
});

export const slowTenants = tenants.map((each) => (each.kind === slowToStop.kind ? slowToStop : each));

export async function adoptedCluster(options: Partial<ClusterOptions>, engine: EngineOptions, values: Json) {
  takePrecedence();
  const cluster = await clusterForTest(options);
  const [node] = await addNodes(cluster);
  await cluster.createNamespace('shop');
  await installEngine(cluster, engine);
  await waitForEnforcement(cluster);
  const forbidden = keepSubmittingForbiddenPods(cluster, 'shop');
  await cluster.apply(slowTenants);
  await installBlackstart(cluster, values);
  await adopt(cluster);
  await waitForRoute(cluster, values.config.mirrors.route);
  await waitForTenants(cluster);
  return { cluster, node: node as Node, forbidden };
}

export async function reconfigure(cluster: Cluster, values: Json, config: Json): Promise<void> {
  succeeded(await helmApply(cluster, { ...values, checkConfig: false, config: { ...values.config, ...config } }));
}

export async function switchRoute(cluster: Cluster, values: Json, route: string): Promise<void> {
  await reconfigure(cluster, values, { mirrors: { route } });
  await waitForRoute(cluster, route);
}

/** The proxy's pods go and cannot come back, while the engine and the controller run on. */
export async function loseProxy(cluster: Cluster, { name }: Node): Promise<void> {
  succeeded(await cluster.kubectl('cordon', name));
  const proxies = '--selector=app.kubernetes.io/component=proxy';
  succeeded(await cluster.kubectl('-n', 'blackstart', 'delete', 'pods', proxies, '--now', '--wait=false'));
  await waitFor('the failover', async () =>
    (await readConfigurations(cluster)).mirrors.every(({ webhooks }) =>
      webhooks.every(({ clientConfig }: Json) => clientConfig.service.name !== 'blackstart'),
    ),
  );
}

/** Resolves with how long it took, in milliseconds. */
export async function drain(cluster: Cluster, { name }: Node): Promise<number> {
  const start = Date.now();
  succeeded(await cluster.kubectl('drain', name, '--ignore-daemonsets', '--delete-emptydir-data', '--timeout=90s'));
  console.log(`The drain took ${Date.now() - start} ms`);
  return Date.now() - start;
}

/** A minute in which the dead endpoints drop packets, and at first are still listed. */
export async function nightOfDroppedPackets(cluster: Cluster, exceptNamespaces?: string[]): Promise<void> {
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
  await scaleToZero(cluster, { exceptNamespaces });
  await dawn;
}

export async function releaseAndExpectNoneGotIn(cluster: Cluster, forbidden: Traffic): Promise<void> {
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
