import { stringify } from 'yaml';
import { inParallel } from '../../src/doctor/read/probes.ts';
import type { Json } from '../../test/cluster/support/api.ts';
import { adopt } from '../../test/cluster/support/blackstart.ts';
import type { Cluster } from '../../test/cluster/support/cluster.ts';
import { startLocalEngine } from '../../test/cluster/support/engine.ts';
import { startLocalBlackstart } from '../../test/cluster/support/local-blackstart.ts';
import { deployment, replicaSet } from '../../test/cluster/support/objects.ts';
import { run, waitFor } from '../../test/cluster/support/processes.ts';
import { configuration, everything, pods, webhook } from '../../test/support/webhooks.ts';
import { withCluster } from '../support/cluster.ts';
import { residentMb } from '../support/processes.ts';
import { type Scenario, under } from '../support/result.ts';
import { pod } from '../support/reviews.ts';
import { CLI, type Rig } from '../support/rig.ts';

function createMany({ api }: Cluster, count: number, make: (index: number) => Json): Promise<void> {
  return inParallel([...Array(count).keys()], async (index) => {
    const { status, body } = await api.create(make(index));
    if (status !== 201) throw new Error(body.message);
  });
}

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

const [NAMESPACES, PODS, WEBHOOKS] = [100, 10_000, 200];

function guard(index: number): Json {
  const namespace = `team-${index % NAMESPACES}`;
  const hook = webhook({
    clientConfig: { service: { namespace, name: 'guard' } },
    rules: [index % 4 === 0 ? everything : pods],
    namespaceSelector: index % 2 === 0 ? {} : { matchLabels: { guard: namespace } },
    matchConditions: [{ name: 'not-the-benchmark', expression: 'request.userInfo.username != "admin"' }],
  });
  return configuration(`guard-${index}`, [hook]);
}

async function timeDoctor(rig: Rig, args: string[]): Promise<{ seconds: number; peakMb: number }> {
  const reporter = rig.write('peak.cjs', "process.on('exit', () => console.error(process.resourceUsage().maxRSS));");
  const start = performance.now();
  const { stdout, stderr } = await run(process.execPath, [
    '--require',
    reporter,
    CLI,
    'doctor',
    '--output=json',
    ...args,
  ]);
  const { examined } = JSON.parse(stdout);
  if (examined.pods !== PODS || examined.webhooks !== WEBHOOKS)
    throw new Error(`doctor saw ${JSON.stringify(examined)}`);
  return { seconds: (performance.now() - start) / 1000, peakMb: (Number(stderr) * 1024) / 1e6 };
}

export const doctor: Scenario = (rig) =>
  withCluster({}, async (cluster) => {
    const team = (index: number): string => `team-${index % NAMESPACES}`;
    for (let index = 0; index < NAMESPACES; index++) await cluster.createNamespace(team(index));
    const template = pod('', 2);
    await createMany(cluster, PODS, (index) => ({
      ...template,
      metadata: { ...template.metadata, namespace: team(index), name: `web-${index}` },
    }));
    await createMany(cluster, PODS / 10, (index) => deployment(team(index), `web-${index}`, { spec: template.spec }));
    await createMany(cluster, WEBHOOKS, guard);
    const { stdout } = await cluster.kubectl(
      'get',
      '--all-namespaces',
      '--output=json',
      'namespaces,deployments,pods,validatingwebhookconfigurations',
    );
    const inputs = {
      'a live cluster': ['--kubeconfig', cluster.kubeconfig],
      'a JSON dump': ['-f', rig.write('dump.json', stdout)],
      'a YAML dump': ['-f', rig.write('dump.yaml', stringify(JSON.parse(stdout), { indentSeq: false }))],
    };
    const taken = [];
    for (const [input, args] of Object.entries(inputs)) taken.push({ input, ...(await timeDoctor(rig, args)) });
    return {
      rows: taken.map(({ input, seconds, peakMb }) => ({
        Input: input,
        Seconds: Math.round(seconds),
        'Peak, MB': Math.round(peakMb),
      })),
      targets: [
        under(
          30,
          "doctor's time for 10,000 pods and 200 webhooks, worst input",
          Math.max(...taken.map(({ seconds }) => seconds)),
          's',
        ),
        under(512, "doctor's peak memory for the same", Math.max(...taken.map(({ peakMb }) => peakMb)), 'MB'),
      ],
    };
  });
