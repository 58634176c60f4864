import { describe, expect, test } from 'vitest';
import { isParked, isReplaced } from '../../src/engines/parking.ts';
import { toBase64 } from '../../src/objects/kinds.ts';
import { ignoreRuleFor } from '../../src/plan/gitops.ts';
import { hasStandbyEntry } from '../../src/plan/names.ts';
import { PathKeys } from '../../src/wire/secret.ts';
import { refusal } from '../support/api-server.ts';
import { ca, leaf } from '../support/pki.ts';
import { configuration, parked, parkedByLabel, webhook } from '../support/webhooks.ts';
import { startCluster, startController, VALIDATING } from './support.ts';

const HELM = { labels: { 'app.kubernetes.io/managed-by': 'Helm' } };

/** A cluster with no MutatingAdmissionPolicy. `apply` writes the source `one` as its owner does. */
async function start({ owner, declared, ...keys } = {}) {
  const cluster = await startCluster({ sweep: { enabled: false }, ...keys });
  const { store, config, calls } = cluster;
  const inHome = (name) => ({ namespace: 'blackstart', name });
  const data = { 'ca.crt': toBase64(ca.cert), 'tls.key': toBase64(leaf.key) };
  store.put('secrets', { metadata: inHome('blackstart-tls'), data });
  cluster.reached = { keyId: new PathKeys(leaf.key).id };
  const clientConfig = { service: config.engines[0].service };
  const apply = (more) =>
    store.put(VALIDATING, {
      ...configuration('one', [webhook({ clientConfig, ...declared, ...more })]),
      metadata: { name: 'one', ...owner },
    });
  apply();
  const source = () => store.get(VALIDATING, 'one');
  const mirror = () => store.get(VALIDATING, 'one-blackstart');
  const isLive = () => mirror() !== undefined && !hasStandbyEntry(mirror());
  const tests = () => calls.filter(({ query }) => query.has('dryRun'));
  return {
    cluster,
    apply,
    source,
    mirror,
    isLive,
    sourceWrites: () => calls.filter(({ method, name }) => method !== 'GET' && name === 'one'),
    record: (records) => store.put('configmaps', { metadata: inHome('blackstart-released'), data: records }),
    untilProtected: () => expect.poll(() => source().webhooks.every(isReplaced) && isLive()).toBe(true),
    /** Until the controller has gone on testing the proxy for longer than it rests between looks for what to park. */
    async looksAgain() {
      const before = tests().length;
      await expect.poll(() => tests().at(-1)?.at - tests()[before]?.at).toBeGreaterThan(1500);
    },
  };
}

describe('an engine is parked, and the controller ready, only once', () => {
  test('every source has a mirror', async () => {
    const { cluster, mirror, looksAgain, sourceWrites, untilProtected } = await start({ sources: ['one', 'two'] });
    cluster.intercept = (call, proceed) =>
      call.body.metadata?.name === 'two-blackstart' ? refusal(500, 'not now') : proceed();
    const { controller } = await startController(cluster);
    await expect.poll(mirror).toBeDefined();
    await looksAgain();
    expect(sourceWrites()).toEqual([]);
    expect(controller.unready()).toBe('one is not protected yet');
    cluster.intercept = (_call, proceed) => proceed();
    await untilProtected();
    await expect.poll(() => controller.unready()).toBeUndefined();
  });

  test.each([
    ['the engine is healthy', { state: 'down' }],
    ['the proxy is of this release', { reached: {} }],
  ])('%s', async (_name, trouble) => {
    const { cluster, looksAgain, sourceWrites, untilProtected } = await start();
    const { state, reached } = cluster;
    Object.assign(cluster, trouble);
    const { controller } = await startController(cluster);
    await looksAgain();
    expect(sourceWrites()).toEqual([]);
    expect(controller.unready()).toBe('one is not protected yet');
    Object.assign(cluster, { state, reached });
    await untilProtected();
    await expect.poll(() => controller.unready()).toBeUndefined();
  });
});

test('an upgrade that changes a webhook is parked again only once the mirror has followed it', async () => {
  const { cluster, apply, mirror, source, looksAgain, untilProtected } = await start();
  const { controller } = await startController(cluster);
  await untilProtected();
  await expect.poll(() => controller.unready()).toBeUndefined();
  cluster.intercept = (call, proceed) => (call.name === 'one-blackstart' ? refusal(500, 'not now') : proceed());
  apply({ timeoutSeconds: 3 });
  await looksAgain();
  expect(source().webhooks.some(isParked)).toBe(false);
  expect(controller.unready(), 'only the first adoption is waited for').toBeUndefined();
  cluster.intercept = (_call, proceed) => proceed();
  await untilProtected();
  expect(mirror().webhooks[0].timeoutSeconds).toBe(4);
});

test('with adopt.automatic off, an engine is parked once it is adopted, and nothing waits for that', async () => {
  const { cluster, mirror, record, looksAgain, sourceWrites, untilProtected } = await start({
    adopt: { automatic: false },
  });
  record({ 'other.adopted': 'now' });
  const { controller } = await startController(cluster);
  await expect.poll(mirror).toBeDefined();
  await looksAgain();
  expect(sourceWrites()).toEqual([]);
  expect([controller.unready(), controller.status().warnings]).toEqual([undefined, []]);
  record({ 'guard.adopted': 'now' });
  await untilProtected();
});

test('a released engine is unparked before it loses its mirror', async () => {
  const { cluster, source, mirror, record, untilProtected } = await start();
  await startController(cluster);
  await untilProtected();
  const parkedAtRemoval = [];
  cluster.intercept = (call, proceed) => {
    if (call.method === 'DELETE') parkedAtRemoval.push(source().webhooks.some(isParked));
    return proceed();
  };
  record({ guard: 'now' });
  await expect.poll(mirror).toBeUndefined();
  expect(new Set(parkedAtRemoval)).toEqual(new Set([false]));
  expect(source().webhooks[0].objectSelector).toEqual({});
});

describe('parking by label', () => {
  test("is left alone where Helm's values hold it, and keeps its mirror even after a release", async () => {
    const { cluster, isLive, record, looksAgain, sourceWrites } = await start({ owner: HELM, declared: parkedByLabel });
    await startController(cluster);
    await expect.poll(isLive).toBe(true);
    await looksAgain();
    record({ guard: 'now' });
    await looksAgain();
    expect([sourceWrites(), isLive()]).toEqual([[], true]);
  });

  test('is otherwise replaced, with no moment in which the source is not parked', async () => {
    const { cluster, sourceWrites, untilProtected } = await start({ declared: parkedByLabel });
    await startController(cluster);
    await untilProtected();
    for (const { body } of sourceWrites()) expect(body.webhooks[0].objectSelector).toEqual(parked.objectSelector);
  });
});

describe('parking that is undone', () => {
  async function undone(owner, times) {
    const started = await start({ owner });
    const { controller } = await startController(started.cluster);
    for (let round = 0; round < times; round++) {
      await started.untilProtected();
      started.apply();
    }
    return { ...started, warnings: () => controller.status().warnings };
  }

  test.each([
    ['Flux', { labels: { 'helm.toolkit.fluxcd.io/name': 'guard' } }],
    ['Argo CD', { annotations: { 'argocd.argoproj.io/tracking-id': 'guard' } }],
  ])('three times by %s is given up with a warning, until the next adopt', async (tool, owner) => {
    const { source, record, warnings, looksAgain, untilProtected } = await undone(owner, 3);
    await expect.poll(warnings).toEqual([expect.stringContaining(`is not protected: ${tool} keeps undoing`)]);
    expect(warnings()[0]).toContain(JSON.stringify(ignoreRuleFor(source()).rule));
    await looksAgain();
    expect(source().webhooks.some(isParked)).toBe(false);
    record({ 'guard.adopted': 'now' });
    await untilProtected();
    await expect.poll(warnings).toEqual([]);
  });

  test('by Helm is never given up', async () => {
    const { warnings, untilProtected } = await undone(HELM, 5);
    await untilProtected();
    expect(warnings()).toEqual([]);
  });
});

test('a replica that does not lead keeps a mirror up with its source, and parks nothing', async () => {
  const { cluster, apply, mirror, source, untilProtected } = await start();
  const first = await startController(cluster);
  await untilProtected();
  await first.controller.stop();
  cluster.store.put('leases', {
    metadata: { namespace: 'blackstart', name: 'blackstart-controller' },
    spec: { holderIdentity: 'another', renewTime: new Date().toISOString(), leaseDurationSeconds: 600 },
  });
  const { controller } = await startController(cluster);
  apply({ timeoutSeconds: 3 });
  await expect.poll(() => mirror().webhooks[0].timeoutSeconds).toBe(4);
  expect([controller.status().leading, source().webhooks.some(isParked)]).toEqual([false, false]);
});
