import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { blackstartJson, helmApply, mirrorPaths, podsOf, succeeded, waitForRoute } from './support/blackstart.ts';
import { FORBIDDEN } from './support/driver.ts';
import { waitForHostPod } from './support/enforcement.ts';
import {
  addLabel,
  denyForbidden,
  engineNames,
  installEngine,
  setPolicies,
  waitForEnforcement,
} from './support/engine.ts';
import { clusterForTest } from './support/fixtures.ts';
import { RELEASES, requireCommit } from './support/history.ts';
import { addNodes, isReady } from './support/nodes.ts';
import { images, pod } from './support/objects.ts';
import { installPrevious } from './support/previous.ts';
import { admitted, keepSubmittingForbiddenPods } from './support/traffic.ts';
import { expectUndisturbedBy } from './support/undisturbed.ts';

const rule = { name: 'storage', namespaces: ['storage'], during: 'any-outage', maxDuration: '1h', lifeline: true };
const config = { presets: ['core', 'calico'], rules: [rule] };
const [FIRST_FORMAT, SECOND_FORMAT] = RELEASES;
const home = '/api/v1/namespaces/blackstart';

/** A sweep goes back this far before the time at which policy was last seen in force. */
const BLIND_SPOT_MS = 15_000;

async function sweepRecord({ api }) {
  return JSON.parse((await api.read(`${home}/configmaps/blackstart-sweep`)).data['record.json']);
}

async function slipPodsInDuringOutage(cluster, nodes) {
  const names = nodes.map(({ name }) => name);
  succeeded(await cluster.kubectl('cordon', ...names));
  succeeded(await cluster.kubectl('-n', engineNames.namespace, 'delete', 'pods', '--all'));
  for (const slipped of [pod('storage', 'bad', { labels: FORBIDDEN }), pod('storage', 'bare')]) {
    // Each replica notices the outage in its own time.
    await expect.poll(() => cluster.api.create(slipped)).toMatchObject({ status: 201 });
  }
  // The first release can miss an outage that ends between two of its tests, and then never sweeps.
  await expect.poll(() => sweepRecord(cluster)).toHaveProperty('uncheckedSince');
  succeeded(await cluster.kubectl('uncordon', ...names));
}

/** From then on no sweep would find those pods again, so their findings can only come from the record. */
async function waitUntilSweptPast(cluster, time) {
  await expect
    .poll(() => sweepRecord(cluster))
    .toSatisfy(({ enforcingAt, uncheckedSince }) => !uncheckedSince && Date.parse(enforcingAt) > time + BLIND_SPOT_MS);
}

async function readStored({ api }) {
  const secret = async (name) => {
    const { metadata, data } = await api.read(`${home}/secrets/${name}`);
    return { uid: metadata.uid, data };
  };
  const mirrors = await Promise.all(Object.values(mirrorPaths).map((path) => api.read(path)));
  return {
    config: parse((await api.read(`${home}/configmaps/blackstart`)).data['config.yaml']),
    secrets: await Promise.all(['blackstart-ca', 'blackstart-tls'].map(secret)),
    mirrorUids: mirrors.map(({ metadata }) => metadata.uid),
  };
}

/** Until no old pod is left, and a new controller has led for long enough to rewrite the mirrors and the records. */
async function upgrade(cluster, values) {
  succeeded(await helmApply(cluster, values));
  const states = async (component) =>
    (await podsOf(cluster, component)).map((each) => [each.spec.containers[0].image, isReady(each)]);
  for (const component of ['proxy', 'controller'])
    await expect
      .poll(() => states(component))
      .toEqual(Array(values[component].replicas).fill([images.blackstart, true]));
  const controllers = new RegExp((await podsOf(cluster, 'controller')).map(({ metadata }) => metadata.name).join('|'));
  await expect.poll(() => cluster.logs(controllers), { interval: 500 }).toContain('"swept"');
}

/** A release that has adopted the engine, with one replica of each part for each node. */
async function installRelease(commit, replicas) {
  await requireCommit(commit);
  const values = { config, proxy: { replicas }, controller: { replicas } };
  const cluster = await clusterForTest({ audit: false });
  const nodes = await addNodes(cluster, replicas);
  for (const name of ['shop', 'storage', 'bank']) await cluster.createNamespace(name);
  await installEngine(cluster);
  const previous = await installPrevious(cluster, commit, values);
  await cluster.waitForRollout('deployment', 'blackstart', 'blackstart');
  succeeded(await previous('adopt', 'kyverno'));
  await waitForEnforcement(cluster);
  return { cluster, nodes, values, previous };
}

/** Resolves with the findings that the release stored. */
async function liveThroughOutage({ cluster, nodes, previous }) {
  await slipPodsInDuringOutage(cluster, nodes);
  await waitUntilSweptPast(cluster, Date.now());
  await expect.poll(() => previous('status'), { interval: 1000 }).toMatchObject({ code: 0 });
  const { findings } = JSON.parse((await previous('report', '--output=json')).stdout);
  expect(findings.filter(({ namespace }) => namespace === 'storage')).toMatchObject([
    { pod: 'bad', rule: 'storage', verdict: 'denied' },
    { pod: 'bare', rule: 'storage', verdict: 'unmutated' },
  ]);
  return findings;
}

async function expectUpgradeToKeep({ cluster, values }, findings) {
  const before = await readStored(cluster);
  const forbidden = ['shop', 'storage'].map((namespace) => keepSubmittingForbiddenPods(cluster, namespace));
  await expectUndisturbedBy(cluster, async () => {
    await upgrade(cluster, values);
    await waitForRoute(cluster, 'covered');
    await expect
      .poll(() => blackstartJson(cluster, 'status'), { interval: 1000 })
      .toMatchObject({ code: 0, problems: [], sources: [{ mirrored: true }, { mirrored: true }] });
  });
  const replies = (await Promise.all(forbidden.map((traffic) => traffic.stop()))).flat();
  expect(admitted(replies)).toEqual([]);
  expect(replies.filter(({ body }) => !body.message.includes('Policy deny-forbidden failed'))).toEqual([]);

  const after = await readStored(cluster);
  expect(after).toMatchObject(before);
  expect(after.secrets).toEqual(before.secrets);
  for (const path of Object.values(mirrorPaths)) {
    const lifelines = (await cluster.api.read(path)).webhooks.filter(({ failurePolicy }) => failurePolicy === 'Ignore');
    for (const namespace of ['storage', 'calico-system']) expect(JSON.stringify(lifelines)).toContain(namespace);
  }
  // The release's mirrors let the new pods in unchecked, and the sweep finds that too.
  const report = await blackstartJson(cluster, 'report');
  expect(report.findings.filter(({ namespace }) => namespace !== 'blackstart')).toMatchObject(findings);
  expect(report.omitted).toBe(0);
  const nodes = (await podsOf(cluster, 'proxy')).map(({ spec }) => spec.nodeName);
  expect(new Set(nodes).size).toBe(values.proxy.replicas);
}

/** The release's own pod is on the host network, and its mirrors let that in whatever policy says. */
async function expectUnsafeUpgradesToBeRefused({ cluster, values }) {
  const noHost = { denyHostNetwork: true };
  await setPolicies(cluster, { 'deny-forbidden': denyForbidden, 'add-label': addLabel, 'no-host': noHost });
  await waitForHostPod(cluster, 'shop', 400);
  await waitForHostPod(cluster, 'blackstart', 201);
  const network = { name: 'network', namespaces: ['calico-system'], during: 'any-outage' };
  for (const [change, refusal] of [
    [
      { proxy: { replicas: 1, hostNetwork: true } },
      /policy would deny the pod of Deployment blackstart\/blackstart.*host network/,
    ],
    [{ config: { rules: [network] } }, /a restart would deadlock: only the proxy admits .* by rule \W+network/],
  ]) {
    const { code, stdout, stderr } = await helmApply(cluster, { ...values, ...change });
    expect([code, stdout + stderr]).toEqual([1, expect.stringMatching(refusal)]);
  }
}

test(`an upgrade from ${FIRST_FORMAT} on two nodes fails no write, and keeps all that was stored`, async () => {
  const release = await installRelease(FIRST_FORMAT, 2);
  await expectUpgradeToKeep(release, await liveThroughOutage(release));
});

test(`an upgrade from ${SECOND_FORMAT} on one node fails no write, and keeps the history and allowances too`, async () => {
  const release = await installRelease(SECOND_FORMAT, 1);
  const { cluster, previous } = release;
  succeeded(await previous('allow', 'bank', '--for=30m', '--reason=before the upgrade'));
  const findings = await liveThroughOutage(release);
  const reports = [['history'], ['report', '--all'], ['allow', '--list']];
  const stored = [];
  for (const args of reports) stored.push(JSON.parse((await previous(...args, '--output=json')).stdout));
  const [{ outages }, { admissions }, { allowances }] = stored;
  expect(outages).toMatchObject([{ allowances: [{ reason: 'before the upgrade' }] }]);
  // The node's own pods may be among them, if they were made just before the outage.
  expect(outages[0].findings.named.filter(({ namespace }) => namespace === 'storage')).toEqual([
    { namespace: 'storage', pod: 'bad', verdict: 'denied' },
    { namespace: 'storage', pod: 'bare', verdict: 'unmutated' },
  ]);
  expect(admissions).toContainEqual(expect.objectContaining({ name: 'bad', source: 'recorded' }));
  expect(allowances).toMatchObject([{ namespaces: ['bank'], inForce: true }]);

  await expectUnsafeUpgradesToBeRefused(release);
  await expectUpgradeToKeep(release, findings);
  const opened = await Promise.all(reports.map((args) => blackstartJson(cluster, ...args)));
  expect(opened).toMatchObject([{ outages }, { admissions }, { allowances }]);
  expect((await cluster.api.read(mirrorPaths.validating)).metadata.annotations['blackstart.io/allowed']).toBe('bank');
  await waitForHostPod(cluster, 'blackstart', 400);

  await expectUndisturbedBy(cluster, async () => {
    succeeded(await cluster.kubectl('-n', 'blackstart', 'rollout', 'restart', 'deployment/blackstart'));
    await cluster.waitForRollout('deployment', 'blackstart', 'blackstart');
    await expect.poll(() => podsOf(cluster, 'proxy')).toHaveLength(1);
  });
  expect(cluster.logs(/blackstart-controller/)).not.toContain('failed over');
});
