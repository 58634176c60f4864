import { expect, test } from 'vitest';
import { blackstartJson, sourcePaths, succeeded } from '../cluster/support/blackstart.ts';
import { FORBIDDEN_BY_GENERATED_POLICY } from '../cluster/support/driver.ts';
import { waitForDenial } from '../cluster/support/enforcement.ts';
import { tryForbiddenPod } from '../cluster/support/engine.ts';
import { clusterForTest } from '../cluster/support/fixtures.ts';
import { expectEnforcedAndWritable, follow, installFor } from '../cluster/support/handover.ts';
import { addNodes } from '../cluster/support/nodes.ts';
import { admitted, keepSubmittingForbiddenPods, keepWriting } from '../cluster/support/traffic.ts';
import { chosenEngine } from './support/choice.ts';
import { installRealEngine } from './support/real-engine.ts';

async function start() {
  const cluster = await clusterForTest({ audit: false });
  await addNodes(cluster);
  return { cluster, engine: await installRealEngine(cluster) };
}

test.runIf(chosenEngine().name === 'kyverno')(
  'a Kyverno that never updates its configurations is protected all the same, and records nothing of the probes',
  async () => {
    const { cluster, engine } = await start();
    succeeded(await engine.upgrade({ features: { autoUpdateWebhooks: { enabled: false } } }));
    await installFor(cluster, engine);
    await expectEnforcedAndWritable(cluster, engine);
    for (const command of ['release', 'adopt']) {
      expect(await blackstartJson(cluster, command, engine.name)).toMatchObject({ done: true });
      await expectEnforcedAndWritable(cluster, engine);
    }
    const events = JSON.stringify(await cluster.api.list('/api/v1/events'));
    expect(events).toContain('PolicyViolation');
    expect(events).not.toContain('blackstart-probe');
  },
);

test.runIf(chosenEngine().name === 'gatekeeper')(
  'a Gatekeeper that generates no policies is adopted as it is, and its webhook enforces the same constraint',
  async () => {
    const { cluster, engine } = await start();
    const forbidden = keepSubmittingForbiddenPods(cluster, 'shop', FORBIDDEN_BY_GENERATED_POLICY);
    const enforcementPoints = [{ name: 'vap.k8s.io' }, { name: 'validation.gatekeeper.sh' }];
    const patch = { spec: { scopedEnforcementActions: [{ action: 'deny', enforcementPoints }] } };
    const constraint = '/apis/constraints.gatekeeper.sh/v1beta1/denybycel/deny-forbidden-by-vap';
    expect((await cluster.api.patch(constraint, patch)).status).toBe(200);
    succeeded(await engine.upgrade({ defaultCreateVAPForTemplates: false }));
    await installFor(cluster, engine);
    await follow(cluster, engine, 'adopt');
    const values = await cluster.helm('get', 'values', engine.name, `--namespace=${engine.namespace}`);
    expect(succeeded(values).stdout).not.toContain('syncVAPEnforcementScope');
    await waitForDenial(cluster, FORBIDDEN_BY_GENERATED_POLICY, /admission webhook .*\[deny-forbidden-by-vap\]/);
    expect(admitted(await forbidden.stop())).toEqual([]);
  },
);

test.runIf(chosenEngine().name === 'kyverno')('a Kyverno that is scaled to zero keeps its tenants closed', async () => {
  const { cluster, engine } = await start();
  await installFor(cluster, engine);
  const forbidden = keepWriting(cluster, () => tryForbiddenPod(cluster, 'shop'), 0);
  const scale = async (replicas) =>
    succeeded(
      await cluster.kubectl('-n', engine.namespace, 'scale', 'deployment', engine.deployment, `--replicas=${replicas}`),
    );
  await scale(0);
  await expect.poll(async () => (await cluster.api.get(sourcePaths.validating)).status).toBe(404);
  await expect.poll(() => cluster.api.list(`/api/v1/namespaces/${engine.namespace}/pods`)).toEqual([]);
  await scale(1);
  await expectEnforcedAndWritable(cluster, engine);
  await expect.poll(() => blackstartJson(cluster, 'status'), { interval: 1000 }).toMatchObject({ problems: [] });
  expect(admitted(await forbidden.stop())).toEqual([]);
});
