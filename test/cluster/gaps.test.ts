import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { totalOf } from '../../src/history/store/admission.ts';
import { blackstart, blackstartJson, mirrorPaths, sourcePaths, waitForRoute } from './support/blackstart.ts';
import { FORBIDDEN } from './support/driver.ts';
import { waitForDenial } from './support/enforcement.ts';
import {
  addLabel,
  denyForbidden,
  engineNames,
  setPolicies,
  startLocalEngine,
  waitForEnforcement,
} from './support/engine.ts';
import { auditedFailOpens, watchFromNow } from './support/fail-opens.ts';
import { apiServerOnly, clusterForTest } from './support/fixtures.ts';
import { startLocalBlackstart } from './support/local-blackstart.ts';
import { pod } from './support/objects.ts';
import { admitted, keepWriting } from './support/traffic.ts';

const seed = Number(process.env.GAPS_SEED ?? 1);
const policies = { 'deny-forbidden': denyForbidden, 'add-label': addLabel };
const NEW = { new: 'true' };

/** As an engine's values do it, with no Blackstart in the cluster. */
async function parkByHand({ api }) {
  const path = `/api/v1/namespaces/${engineNames.namespace}/configmaps/${engineNames.settings}`;
  const objectSelector = { matchExpressions: [{ key: 'blackstart.io/parked', operator: 'Exists' }] };
  const webhooks = JSON.stringify({ ...JSON.parse((await api.read(path)).data.webhooks), objectSelector });
  await api.patch(path, { data: { webhooks } });
}

/** Each gets a time of up to 3 s, and one of the two replicas. */
function faultsOf(cluster, engine, local, replicas) {
  const slipIn = (name, labels) =>
    expect.poll(() => cluster.api.create(pod('shop', name, { labels }))).toMatchObject({ status: 201 });
  const crash = async (index) => {
    await replicas[index].stop();
    replicas[index] = await local.restartProxy(replicas[index]);
  };
  const flap = async (ms) => {
    await engine.stop();
    await sleep(ms);
    await engine.start();
  };
  const withoutController = async (signal, meanwhile) => {
    await local.controller.stop(signal);
    await meanwhile();
    await local.startController();
    await expect.poll(() => local.controller.status()).toMatchObject({ leading: true });
  };
  return {
    'a replica crashes': (_ms, index) => crash(index),
    'both replicas crash': () => Promise.all([crash(0), crash(1)]),
    'a replica freezes': async (ms, index) => {
      process.kill(replicas[index].pid, 'SIGSTOP');
      await sleep(ms * 3);
      process.kill(replicas[index].pid, 'SIGCONT');
    },
    'the engine flaps': async (ms) => {
      for (let round = 0; round < 2; round++) await flap(ms);
    },
    'the engine flaps and a replica crashes during a handover': (ms, index) =>
      withoutController('SIGTERM', () => flap(ms).then(() => crash(index))),
    'the controller is killed, and both replicas crash': () =>
      withoutController('SIGKILL', () => Promise.all([crash(0), crash(1)])),
    'a policy comes while no controller runs': () =>
      withoutController('SIGTERM', async () => {
        await setPolicies(cluster, { ...policies, new: { deny: NEW } });
        await expect.poll(async () => JSON.stringify(await cluster.api.read(sourcePaths.validating))).toContain('/new');
        await slipIn('past-a-stale-mirror', NEW);
      }).then(() => waitForDenial(cluster, NEW, /Policy new failed/)),
    'the mirror is deleted while the controller is frozen': async () => {
      process.kill(local.controller.pid, 'SIGSTOP');
      await cluster.api.delete(mirrorPaths.validating);
      await slipIn('past-no-mirror', FORBIDDEN);
      await sleep(3000);
      process.kill(local.controller.pid, 'SIGCONT');
    },
  };
}

test(`whatever gets in during crashes, freezes, flaps and changes of controller is reported and swept (seed ${seed})`, async () => {
  const cluster = await clusterForTest({ ...apiServerOnly, audit: true });
  const { api } = cluster;
  await cluster.createNamespace('shop');
  const engine = await startLocalEngine(cluster, { policies });
  await waitForEnforcement(cluster);
  await parkByHand(cluster);
  await expect
    .poll(() => api.create(pod('shop', 'before-install', { labels: FORBIDDEN })))
    .toMatchObject({ status: 201 });
  const local = await startLocalBlackstart(cluster);
  const replicas = [local.proxy, await local.startProxy(1)];
  await local.publish(9744, 1);
  await waitForEnforcement(cluster, 'kube-system');
  await waitForRoute(cluster, 'covered');

  const writers = ['kube-system', 'kube-system', 'shop'].map((namespace, writer) =>
    keepWriting(cluster, (index) => api.create(pod(namespace, `${writer}-${index}`, { labels: FORBIDDEN })), 600),
  );
  const faults = Object.entries(faultsOf(cluster, engine, local, replicas));
  const sample = (arbitrary, numRuns) => fc.sample(arbitrary, { seed, numRuns, unbiased: true });
  const [order] = sample(fc.shuffledSubarray(faults, { minLength: faults.length }), 1);
  const chances = sample(fc.tuple(fc.nat(3000), fc.nat(1), fc.nat(3000)), faults.length);
  for (const [index, [name, fault]] of order.entries()) {
    const [ms, replica, pauseMs] = chances[index];
    await fault(ms, replica);
    await waitForEnforcement(cluster, 'kube-system');
    await waitForRoute(cluster, 'covered');
    await sleep(pauseMs);
    console.log(`${name}: ${writers.flatMap(({ replies }) => admitted(replies)).length} have got in so far`);
  }
  await Promise.all(writers.map((writer) => writer.stop()));

  const stored = (await api.list('/api/v1/pods'))
    .filter(({ metadata }) => metadata.namespace !== 'blackstart')
    .map(({ metadata }) => `${metadata.namespace}/${metadata.name}`);
  expect(stored.filter((name) => name.startsWith('kube-system/')).length).toBeGreaterThan(5);
  const missingFrom = (lines) => stored.filter((name) => !lines.includes(name));
  const reported = async (...flags) => {
    const { admissions } = await blackstartJson(cluster, 'report', '--all', ...flags);
    return missingFrom(admissions.map(({ namespace, name }) => `${namespace}/${name}`));
  };
  const swept = async () => {
    const { findings } = await blackstartJson(cluster, 'report');
    return missingFrom(findings.filter(({ verdict }) => verdict === 'denied').map((f) => `${f.namespace}/${f.pod}`));
  };
  await expect.poll(swept, { interval: 3000 }).toEqual([]);
  await expect.poll(reported, { interval: 3000 }).toEqual([]);
  expect(await reported(`--audit-log=${cluster.logFolder}/audit.jsonl`)).toEqual([]);

  const { complete, outages } = await blackstartJson(cluster, 'history');
  console.log((await blackstart(cluster, 'history')).stdout);
  expect(complete).toBe(false);
  expect(outages[0]).toMatchObject({ cause: expect.stringContaining('parked with no mirror'), tenants: 'exposed' });
  expect(outages.flatMap(({ gaps }) => gaps.map(({ kind }) => kind))).toEqual(
    expect.arrayContaining(['mirror-behind', 'replica-unread', 'proxy-unreachable', 'failover']),
  );

  // Nothing has scraped so far, so each controller has had to pass its counts on.
  const targets = [local.controller, ...replicas].map(({ adminPort }) => `127.0.0.1:${adminPort}`);
  const { risen } = await watchFromNow(cluster, { static_configs: [{ targets }] });
  const { alone, byProxy } = auditedFailOpens(cluster);
  await expect.poll(() => risen('proxy-unreachable')).toBe(alone);
  // A replica takes along what nobody has collected, but all that is on record is exported, and once.
  const { outages: all } = await blackstartJson(cluster, 'history');
  const collected = totalOf(all.flatMap(({ byRule }) => byRule.filter(({ rule }) => rule !== 'lifeline')));
  console.log(
    `The API server admitted ${alone} alone. Of the proxy's ${byProxy} fail-opens, ${collected} were collected`,
  );
  await expect.poll(() => risen('cold|down|error')).toBe(collected);
  expect(collected).toBeLessThanOrEqual(byProxy);
});
