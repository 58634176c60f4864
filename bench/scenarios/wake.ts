import { adopt } from '../../test/cluster/support/blackstart.ts';
import { startLocalEngine } from '../../test/cluster/support/engine.ts';
import { startLocalBlackstart } from '../../test/cluster/support/local-blackstart.ts';
import { replicaSet } from '../../test/cluster/support/objects.ts';
import { waitFor } from '../../test/cluster/support/processes.ts';
import { createMany, withCluster } from '../support/cluster.ts';
import { residentMb } from '../support/processes.ts';
import { type Scenario, under } from '../support/result.ts';
import { pod } from '../support/reviews.ts';

const STALLED = 1000;

export const wake: Scenario = () =>
  withCluster({ audit: true }, async (cluster) => {
    await cluster.createNamespace('shop');
    const engine = await startLocalEngine(cluster);
    const { controller } = await startLocalBlackstart(cluster);
    await adopt(cluster);
    const outages = (): number => controller.logged('the engine is out of reach').length;
    const outagesBefore = outages();
    await engine.stop();
    await waitFor('the controller to see the outage', () => outages() > outagesBefore);
    const { spec } = pod('shop', 3);
    await createMany(cluster, STALLED, (index) => replicaSet('shop', `web-${index}`, { spec }));
    const passes = (): number => controller.logged('looking for stalled workloads').length;
    const before = passes();
    await engine.start();
    const start = performance.now();
    await waitFor(
      'every ReplicaSet to be woken',
      async () => (await controller.metric('blackstart_wake_total')) >= STALLED,
      { timeout: 300_000 },
    );
    const seconds = (performance.now() - start) / 1000;
    // With no controller manager they all stay short of pods, so the second pass has every chance to repeat itself.
    await waitFor('the second pass', () => passes() > before + 1);
    await new Promise((resolve) => setTimeout(resolve, 5000));

    const own = cluster
      .auditEvents()
      .filter(({ userAgent, objectRef }) => userAgent === 'blackstart' && objectRef?.resource === 'replicasets');
    const patched = own.filter(({ verb }) => verb === 'patch').map(({ objectRef }) => objectRef.name);
    const lists = own.filter(({ verb }) => verb === 'list');
    const unpaged = lists.filter(({ requestURI }) => !requestURI.includes('limit=')).length;
    const once = patched.length === STALLED && new Set(patched).size === STALLED && unpaged === 0;
    return {
      rows: [
        {
          ReplicaSets: STALLED,
          Patches: patched.length,
          Pages: lists.length,
          'Unpaged lists': unpaged,
          Seconds: Math.round(seconds),
        },
      ],
      targets: [
        {
          measure: 'Waking 1,000 ReplicaSets',
          target: 'one patch each, paged lists',
          figure: `${patched.length} patches`,
          met: once,
        },
        under(256, "The controller's peak memory meanwhile", residentMb(controller, 'VmHWM'), 'MB'),
      ],
    };
  });
