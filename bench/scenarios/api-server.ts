import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import type { Json } from '../../test/cluster/support/api.ts';
import { waitFor } from '../../test/cluster/support/processes.ts';
import { passing } from '../support/load.ts';
import { atMost, rowsOf, type Scenario } from '../support/result.ts';
import { pod, reviewOfSize } from '../support/reviews.ts';
import { type Blackstart, CHART, CLI, type Engine, type Rig } from '../support/rig.ts';
import { startRival } from '../support/rivals.ts';
import { percentiles } from '../support/statistics.ts';
import { warmUp } from './beside-rivals.ts';
import { onStage } from './in-cluster.ts';

const CONTROLLER = 'system:serviceaccount:default:blackstart-controller';
const WARM_UP_ROUNDS = 1000;

/** All are registered at once and a pod's label picks one, so they can take turns pod by pod. */
const WAYS = {
  direct: 'directly',
  nginx: 'through nginx',
  mirrors: 'through mirrors',
  sweep: "through mirrors, with sweep's admission policy",
};
type Way = keyof typeof WAYS;

const labelled = (...ways: Way[]): object[] => [{ key: 'way', operator: 'In', values: ways }];

/** Webhooks that catch every write, which is what gives a mirror the most entries. */
function sources(rig: Rig, name: string, matchExpressions: object[], url?: string): Json[] {
  const service = { namespace: 'policy', name: 'policy', path: '/echo' };
  return ['Mutating', 'Validating'].map((kind) => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: `${kind}WebhookConfiguration`,
    metadata: { name },
    webhooks: [
      {
        name: `${kind.toLowerCase()}.policy.example`,
        clientConfig: { caBundle: btoa(rig.ca.cert), ...(url ? { url } : { service }) },
        rules: [{ apiGroups: ['*'], apiVersions: ['*'], resources: ['*'], operations: ['CREATE', 'UPDATE'] }],
        objectSelector: { matchExpressions },
        failurePolicy: 'Fail',
        sideEffects: 'None',
        admissionReviewVersions: ['v1'],
      },
    ],
  }));
}

function printed(command: string, args: string[], input?: string): Json[] {
  return parseAllDocuments(execFileSync(command, args, { input }).toString()).map((document) => document.toJS());
}

function parkedAndMirrored(rig: Rig, proxy: Blackstart): Json[] {
  const parking = { key: 'blackstart.io/parked', operator: 'Exists' };
  const parked = sources(rig, 'policy', [parking, ...labelled('mirrors', 'sweep')]);
  const flags = ['--config', proxy.configFile, '--ca-file', join(rig.folder, 'ca.crt'), '-f', '-'];
  return [...parked, ...printed(process.execPath, [CLI, 'mirror', ...flags], JSON.stringify(parked))];
}

function sweepPolicy(): Json[] {
  const [policy, binding] = printed('helm', ['template', CHART, '--show-only=templates/admission-policy.yaml']).filter(
    ({ metadata }) => metadata.name === 'blackstart-sweep',
  );
  policy.spec.matchConstraints.objectSelector = { matchExpressions: labelled('sweep') };
  return [policy, binding];
}

function podFor(way: Way): Json {
  const { metadata, ...rest } = pod('shop', 3);
  return { ...rest, metadata: { ...metadata, labels: { way } } };
}

async function inTurns(ways: Way[], rounds: number, time: (way: Way) => Promise<number>): Promise<Map<Way, number[]>> {
  const times = new Map(ways.map((way): [Way, number[]] => [way, []]));
  for (let round = 0; round < rounds; round++) {
    for (const way of round % 2 === 0 ? ways : ways.toReversed()) times.get(way)?.push(await time(way));
  }
  return times;
}

export const apiServer: Scenario = (rig, { rounds = 2000 }) =>
  onStage(rig, [0], async ({ cluster, engines, proxy }) => {
    const engine = engines[0] as Engine;
    const nginx = await startRival(rig, 'nginx', engine);
    const ways = (Object.keys(WAYS) as Way[]).filter((way) => nginx || way !== 'nginx');
    await cluster.apply(
      sources(rig, 'direct', labelled('direct')),
      nginx ? sources(rig, 'nginx', labelled('nginx'), `${nginx.base}/echo`) : [],
      parkedAndMirrored(rig, proxy),
      sweepPolicy(),
    );
    const create = async (way: Way): Promise<number> => {
      const start = performance.now();
      const { status, body } = await cluster.api.create(podFor(way), { dryRun: true });
      if (status !== 201) throw new Error(`the pod was refused: ${body.message}`);
      return performance.now() - start;
    };
    await waitFor("sweep's policy to apply", async () => {
      const real = podFor('sweep');
      const { body } = await cluster.api.as(CONTROLLER, ['system:masters']).create(real);
      await cluster.api.delete(await cluster.api.pathOf(real));
      return body.message?.includes('dry run');
    });
    const counts = (): Promise<number[]> =>
      Promise.all([engine.tell({}), proxy.metric('blackstart_requests_total', { outcome: 'passed' })]);
    for (const way of ways) {
      await waitFor(`a pod to meet the engine twice, ${WAYS[way]}`, async () => {
        const before = await counts();
        await create(way);
        const [atEngine, atProxy] = (await counts()).map((count, index) => count - (before[index] as number));
        return atEngine === 2 && atProxy === (WAYS[way].includes('mirrors') ? 2 : 0);
      });
    }

    await warmUp(proxy, passing(reviewOfSize('7 KB'), true));
    await inTurns(ways, WARM_UP_ROUNDS, create);
    const timesMs = await inTurns(ways, rounds, create);
    const taken = (way: Way): Record<'p50' | 'p99' | 'p999', number> => percentiles(timesMs.get(way) ?? []);
    const direct = { theirs: taken('direct').p50, unit: 'µs', whose: "a direct registration's" };
    return {
      rows: rowsOf('Engine registered', Object.fromEntries(ways.map((way) => [WAYS[way], taken(way)]))),
      targets: (['mirrors', 'sweep'] as const).map((way) =>
        atMost(1.1, `A tenant's dry-run pod create ${WAYS[way]}, p50`, { ...direct, ours: taken(way).p50 }),
      ),
    };
  });
