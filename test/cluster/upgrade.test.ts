import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { blackstartJson, helmApply, mirrorPaths, podsOf, succeeded } from './support/blackstart.ts';
import { FORBIDDEN } from './support/driver.ts';
import { engineNames, installEngine, waitForEnforcement } from './support/engine.ts';
import { clusterForTest } from './support/fixtures.ts';
import { previousCommit, requirePreviousCommit } from './support/history.ts';
import { addNodes, isReady } from './support/nodes.ts';
import { images, pod } from './support/objects.ts';
import { installPrevious } from './support/previous.ts';
import { admitted, keepSubmittingForbiddenPods } from './support/traffic.ts';
import { expectUndisturbedBy } from './support/undisturbed.ts';

const rule = { name: 'storage', namespaces: ['storage'], during: 'any-outage', maxDuration: '1h', lifeline: true };
const values = { config: { presets: ['core', 'calico'], rules: [rule] } };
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
  // That version can miss an outage that ends between two of its tests, and then never sweeps.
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
async function upgrade(cluster) {
  succeeded(await helmApply(cluster, values));
  const states = async (component) =>
    (await podsOf(cluster, component)).map((each) => [each.spec.containers[0].image, isReady(each)]);
  for (const component of ['proxy', 'controller'])
    await expect.poll(() => states(component)).toEqual(Array(2).fill([images.blackstart, true]));
  const controllers = new RegExp((await podsOf(cluster, 'controller')).map(({ metadata }) => metadata.name).join('|'));
  await expect.poll(() => cluster.logs(controllers), { interval: 500 }).toContain('"swept"');
}

test(`an upgrade from ${previousCommit} fails no write, and keeps all that was stored`, async () => {
  await requirePreviousCommit();
  const cluster = await clusterForTest({ audit: false });
  const nodes = await addNodes(cluster, 2);
  for (const name of ['shop', 'storage']) await cluster.createNamespace(name);
  await installEngine(cluster);
  const previous = await installPrevious(cluster, values);
  await cluster.waitForRollout('deployment', 'blackstart', 'blackstart');
  succeeded(await previous('adopt', 'kyverno'));
  await waitForEnforcement(cluster);

  await slipPodsInDuringOutage(cluster, nodes);
  await waitUntilSweptPast(cluster, Date.now());
  await expect.poll(() => previous('status'), { interval: 1000 }).toMatchObject({ code: 0 });
  const { findings } = JSON.parse((await previous('report', '--output=json')).stdout);
  expect(findings.filter(({ namespace }) => namespace === 'storage')).toMatchObject([
    { pod: 'bad', rule: 'storage', verdict: 'denied' },
    { pod: 'bare', rule: 'storage', verdict: 'unmutated' },
  ]);
  const before = await readStored(cluster);

  const forbidden = ['shop', 'storage'].map((namespace) => keepSubmittingForbiddenPods(cluster, namespace));
  await expectUndisturbedBy(cluster, async () => {
    await upgrade(cluster);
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
  expect(await blackstartJson(cluster, 'report')).toMatchObject({ findings, omitted: 0 });
});
