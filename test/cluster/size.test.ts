import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { versionOfAll } from '../../src/plan/source.ts';
import { inParallel } from '../../src/retry.ts';
import { blackstartJson, chart, sourcePaths } from './support/blackstart.ts';
import { waitForDenial } from './support/enforcement.ts';
import { setPolicies } from './support/engine.ts';
import { apiServerOnly, shareCluster } from './support/fixtures.ts';
import {
  CONFIGURATIONS,
  controllerWarnings,
  eventsAbout,
  isEntry,
  isParked,
  readConfigurations,
  waitForProtection,
} from './support/handover.ts';
import { startLocalBlackstart } from './support/local-blackstart.ts';
import { deployment, namespace, pod } from './support/objects.ts';
import { installKyvernoStandIn } from './support/stand-ins.ts';
import { admitted, keepSubmittingForbiddenPods } from './support/traffic.ts';

const NAMESPACES = 5000;
const DEPLOYMENTS = 2000;
const limitMiB = Number.parseInt(
  parse(readFileSync(join(chart, 'values.yaml'), 'utf8')).controller.resources.limits.memory,
  10,
);
const peakMiB = ({ pid }) => Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;

// Each test starts where the one before it ended.
describe.each([
  ['in place', true, 150],
  ['with mirrors', false, 200],
])(`%s, among ${NAMESPACES} namespaces that a rule's glob matches`, (_way, inPlace, halved) => {
  let cluster, engine, local, forbidden;
  const validating = async () =>
    (await readConfigurations(cluster)).mirrors.find(({ metadata }) => metadata.name.includes('validating'))
      ?.webhooks ?? [];

  /** Each of these policies has a webhook of its own, and the newest must come to be enforced. */
  async function grow(count) {
    const policies = Array.from({ length: count - 2 }, (_, n) => [
      `p${n}`,
      {
        deny: { [`of-${count}`]: `${n}` },
        timeoutSeconds: 5,
        objectSelector: { matchLabels: { [`of-${count}`]: `${n}` } },
      },
    ]);
    await setPolicies(cluster, { ...engine.policies, ...Object.fromEntries(policies) });
    await waitForDenial(cluster, { [`of-${count}`]: `${count - 3}` }, new RegExp(`Policy p${count - 3} failed`));
    expect((await cluster.api.read(sourcePaths.validating)).webhooks.filter((each) => !isEntry(each))).toHaveLength(
      count,
    );
  }

  /** Within its thread's limits, the standing drill comes to a verdict on the webhooks as they are now. */
  async function expectDrilled() {
    const drilled = async () => {
      const all = (await Promise.all(CONFIGURATIONS.map((path) => cluster.api.list(path)))).flat();
      const { drill } = await local.controller.status();
      return drill?.webhooksVersion === versionOfAll({ all: all.map((object) => ({ object })) }) && drill.result;
    };
    await expect.poll(drilled, { timeout: 400_000, interval: 2000 }).toBe('passed');
  }

  shareCluster({ ...apiServerOnly, inPlace }, async (started) => {
    cluster = started;
    await cluster.createNamespace('shop');
    const names = Array.from({ length: NAMESPACES }, (_, n) => `team-with-a-long-name-${n}`);
    await inParallel(names, (name) => cluster.api.create(namespace(name)));
    await inParallel(names.slice(0, DEPLOYMENTS), (name) => cluster.api.create(deployment(name, 'web')));
    engine = await installKyvernoStandIn(cluster);
    forbidden = keepSubmittingForbiddenPods(cluster, 'shop');
    local = await startLocalBlackstart(cluster, { rules: [{ name: 'teams', namespaces: ['team-*'] }] });
    await waitForProtection(cluster);
  });

  test('a few webhooks name every namespace', async () => {
    await expect
      .poll(async () => JSON.stringify(await validating()))
      .toContain(`team-with-a-long-name-${NAMESPACES - 1}`);
    await expectDrilled();
  });

  test('15 do without the glob', async () => {
    await grow(15);
    await expect.poll(() => controllerWarnings(cluster)).toContain('a glob in a rule stands for no namespace');
    await waitForProtection(cluster);
    expect(JSON.stringify(await validating())).not.toMatch(/team-with|halved/);
  });

  test('150 are protected', async () => {
    await grow(150);
    await waitForProtection(cluster);
    await expectDrilled();
  });

  test(`${halved} are split by a condition alone, and still let the CNI in while the engine is down`, async () => {
    await grow(halved);
    await expect
      .poll(async () => (await validating()).filter(({ name }) => name.includes('halved.')).length)
      .toBe(2 * halved);
    // The controller publishes its status once a second.
    await expect
      .poll(async () => (await blackstartJson(cluster, 'status')).problems.join())
      .toContain('split by a condition alone');
    await engine.engine.stop();
    const create = async (name) =>
      (await cluster.api.create(pod(name, 'trial', { labels: { [`of-${halved}`]: '1' } }), { dryRun: true })).status;
    await expect.poll(async () => [await create('kube-system'), await create('shop')]).toEqual([201, 500]);
    await engine.engine.start();
  });

  test('300 are handed back to the engine, and protected again once there are fewer', async () => {
    await grow(300);
    await expect.poll(async () => (await readConfigurations(cluster)).mirrors).toEqual([]);
    expect((await cluster.api.read(sourcePaths.validating)).webhooks.filter(isParked)).toEqual([]);
    await expect
      .poll(() => controllerWarnings(cluster))
      .toMatch(/engine "kyverno" is not protected: .* would not fit in etcd/);
    await expect
      .poll(async () => (await eventsAbout(cluster, 'kyverno-resource-validating-webhook-cfg')).at(-1))
      .toBe('Unprotected');
    await grow(3);
    await waitForProtection(cluster);
  });

  test("no forbidden pod got in, and the controller stayed within the chart's limit", async () => {
    expect(admitted(await forbidden.stop())).toEqual([]);
    console.log(`The controller peaked at ${Math.round(peakMiB(local.controller))} MiB`);
    expect(peakMiB(local.controller)).toBeLessThan(limitMiB);
  });
});
