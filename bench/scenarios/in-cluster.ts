import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import type { Json } from '../../test/cluster/support/api.ts';
import type { Cluster } from '../../test/cluster/support/cluster.ts';
import { hostAddress } from '../../test/cluster/support/network.ts';
import { localService } from '../../test/cluster/support/objects.ts';
import { waitFor } from '../../test/cluster/support/processes.ts';
import { withCluster } from '../support/cluster.ts';
import { closedLoop, type Measurement, passing } from '../support/load.ts';
import { residentMb } from '../support/processes.ts';
import { atMost, columnsOf, figure, type Result, rowsOf, type Scenario, under } from '../support/result.ts';
import { pod, reviewOfSize } from '../support/reviews.ts';
import { type Blackstart, CHART, CLI, type Engine, type Rig, type Server } from '../support/rig.ts';
import { startRival } from '../support/rivals.ts';
import { alternate, median, percentiles } from '../support/statistics.ts';
import { saturate, warmUp } from './beside-rivals.ts';

const CONTROLLER = 'system:serviceaccount:default:blackstart-controller';

interface Stage {
  cluster: Cluster;
  engines: Engine[];
  proxy: Blackstart;
}

/** A real API server, with one engine replica for each delay and a proxy that finds them through EndpointSlices. */
function onStage(rig: Rig, delaysMs: number[], work: (stage: Stage) => Promise<Result>): Promise<Result> {
  return withCluster({}, async (cluster) => {
    for (const name of ['policy', 'blackstart', 'shop']) await cluster.createNamespace(name);
    const engines = await Promise.all(delaysMs.map((delayMs) => rig.engine({ host: hostAddress, delayMs })));
    const service = { namespace: 'policy', name: 'policy' };
    await cluster.apply(localService({ ...service, targetPorts: engines.map(({ port }) => port) }));
    const configurations = { validating: ['policy'], mutating: ['policy'] };
    const more = {
      engines: [{ name: 'policy', service, configurations, caFile: 'ca.crt' }],
      kubernetes: { kubeconfig: cluster.kubeconfig },
    };
    const proxy = await rig.proxy(await rig.config(0, more, hostAddress));
    await cluster.apply(
      localService({ namespace: 'blackstart', name: 'blackstart', port: proxy.port, targetPorts: [proxy.port] }),
    );
    await waitFor('every replica to be healthy', async () => {
      const endpoints = (await proxy.status()).engines[0]?.endpoints ?? [];
      return endpoints.filter(({ state }) => state === 'healthy').length === engines.length;
    });
    return work({ cluster, engines, proxy });
  });
}

/** Webhooks that catch every write, which is what gives a mirror the most entries. */
function sources(ca: string, parked: boolean, through?: Server): Json[] {
  const service = { namespace: 'policy', name: 'policy', path: '/echo' };
  return ['Mutating', 'Validating'].map((kind) => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: `${kind}WebhookConfiguration`,
    metadata: { name: 'policy' },
    webhooks: [
      {
        name: `${kind.toLowerCase()}.policy.example`,
        clientConfig: { caBundle: btoa(ca), ...(through ? { url: `${through.base}/echo` } : { service }) },
        rules: [{ apiGroups: ['*'], apiVersions: ['*'], resources: ['*'], operations: ['CREATE', 'UPDATE'] }],
        objectSelector: { matchExpressions: parked ? [{ key: 'blackstart.io/parked', operator: 'Exists' }] : [] },
        failurePolicy: 'Fail',
        sideEffects: 'None',
        admissionReviewVersions: ['v1'],
      },
    ],
  }));
}

function mirrorsOf(rig: Rig, proxy: Blackstart): Json[] {
  const input = sources(rig.ca.cert, true).map((source) => JSON.stringify(source));
  const flags = ['--config', proxy.configFile, '--ca-file', join(rig.folder, 'ca.crt'), '-f', '-'];
  return documentsOf(execFileSync(process.execPath, [CLI, 'mirror', ...flags], { input: input.join('\n---\n') }));
}

function documentsOf(printed: Buffer): Json[] {
  return parseAllDocuments(printed.toString()).map((document) => document.toJS());
}

const MIRRORED = ['through mirrors', "through mirrors, with sweep's admission policy"] as const;
type Way = 'directly' | 'through nginx' | (typeof MIRRORED)[number];

export const apiServer: Scenario = (rig, { rounds = 15, seconds = 0.7 }) =>
  onStage(rig, [0], async ({ cluster, engines: [engine], proxy }) => {
    const policies = documentsOf(
      execFileSync('helm', ['template', CHART, '--show-only=templates/admission-policy.yaml']),
    );
    const mirrors = mirrorsOf(rig, proxy);
    const nginx = await startRival(rig, 'nginx', engine as Engine);
    const tenantPod = pod('shop', 3);
    // Its name is taken, so it is refused either way.
    const probe = pod('policy', 1);
    await cluster.apply(probe);
    const create = async (): Promise<number> => {
      const start = performance.now();
      const { status, body } = await cluster.api.create(tenantPod, { dryRun: true });
      if (status !== 201) throw new Error(`the pod was refused: ${body.message}`);
      return performance.now() - start;
    };
    const counts = (): Promise<number[]> =>
      Promise.all([(engine as Engine).tell({}), proxy.metric('blackstart_requests_total', { outcome: 'passed' })]);
    const keep = async (objects: Json[], wanted: boolean): Promise<void> => {
      if (wanted) await cluster.apply(objects);
      else for (const object of objects) await cluster.api.delete(await cluster.api.pathOf(object));
    };
    const register = async (way: Way): Promise<void> => {
      const [mirrored, confined] = [way.includes('mirrors'), way === MIRRORED[1]];
      await keep(mirrors, mirrored);
      await keep(policies, confined);
      await cluster.apply(sources(rig.ca.cert, mirrored, way === 'through nginx' ? nginx : undefined));
      await waitFor(
        'the policies to follow',
        async () =>
          (await cluster.api.as(CONTROLLER, ['system:masters']).create(probe)).body.message.includes('dry run') ===
          confined,
      );
      await waitFor('a pod to meet the engine twice, by the intended way', async () => {
        const before = await counts();
        await create();
        const [atEngine, atProxy] = (await counts()).map((count, index) => count - (before[index] as number));
        return atEngine === 2 && atProxy === (mirrored ? 2 : 0);
      });
    };

    await warmUp(proxy, passing(reviewOfSize('7 KB'), true));
    await register('through mirrors');
    for (let sent = 0; sent < 2000; sent++) await create();
    const ways: Way[] = ['directly', ...(nginx ? (['through nginx'] as const) : []), ...MIRRORED];
    const taken = await alternate(ways, rounds, async (name) => {
      await register(name);
      const timesMs: number[] = [];
      for (const end = performance.now() + seconds * 1000; performance.now() < end; ) timesMs.push(await create());
      const { p50, p99 } = percentiles(timesMs);
      return { p50, p99 };
    });
    const direct = { theirs: taken.directly.p50, unit: 'µs', whose: "a direct registration's" };
    return {
      rows: rowsOf('Engine registered', taken),
      targets: MIRRORED.map((way) =>
        atMost(1.1, `A tenant's dry-run pod create on kube-apiserver ${way}, p50`, { ...direct, ours: taken[way].p50 }),
      ),
    };
  });

export const replicas: Scenario = (rig, { rounds = 5, seconds = 1.5 }) =>
  onStage(rig, [2, 2, 40], async ({ engines, proxy }) => {
    const traffic = passing(reviewOfSize('7 KB'));
    await warmUp(proxy, traffic);
    const ways = { pinned: engines.map(({ base }) => base), Blackstart: [proxy.base] };
    const taken = await alternate(['pinned', 'Blackstart'], rounds, async (name) => {
      const { p50, p99, p999, perSecond } = await closedLoop({ ...proxy, bases: ways[name] }, traffic, 12, seconds);
      return { p50, p99, p999, perSecond };
    });
    const figures = { ours: taken.Blackstart.p99, theirs: taken.pinned.p99, unit: 'µs', whose: '' };
    const target = atMost(1, 'p99 with three replicas, one 20 times slower', figures);
    return {
      rows: rowsOf('Connections', taken),
      targets: [{ ...target, target: 'lower than with pinned connections' }],
    };
  });

const SAMPLES = 20;
const FLAT_FOR_SECONDS = 600;

export const memory: Scenario = (rig, { seconds = FLAT_FOR_SECONDS }) =>
  onStage(rig, [0], async ({ proxy }) => {
    const body = reviewOfSize('7 KB');
    const samples: Measurement[] = [];
    while (samples.length < SAMPLES) {
      samples.push(await saturate(proxy, passing(body, samples.length % 2 === 1), seconds / SAMPLES));
      await proxy.metric('blackstart_requests_total');
    }
    const peak = residentMb(proxy.child, 'VmHWM');
    const quarter = (index: number): number =>
      median(samples.slice((index * SAMPLES) / 4, ((index + 1) * SAMPLES) / 4).map((each) => each.residentMb));
    // The heap finds its working size during the first quarter.
    const growth = { ours: quarter(3), theirs: quarter(1), unit: 'MB', whose: "the second quarter's" };
    const flat = atMost(1.05, `Resident memory in the last quarter of ${figure(seconds)} s at full load`, growth);
    const measure = 'Peak resident memory at full load, cluster client loaded';
    return {
      rows: samples.map(({ perSecond, residentMb }, index) => ({
        'After, s': Math.round(((index + 1) * seconds) / SAMPLES),
        ...columnsOf({ perSecond, residentMb }),
      })),
      targets: [under(200, measure, peak, 'MB'), flat],
    };
  });
