import { appendFileSync } from 'node:fs';
import { stringify } from 'yaml';
import type { Json } from '../../test/cluster/support/api.ts';
import { deployment } from '../../test/cluster/support/objects.ts';
import { run } from '../../test/cluster/support/processes.ts';
import { configuration, everything, pods, webhook } from '../../test/support/webhooks.ts';
import { createMany, withCluster } from '../support/cluster.ts';
import { atMost, type Scenario, type Target, under } from '../support/result.ts';
import { pod } from '../support/reviews.ts';
import { CLI, type Rig } from '../support/rig.ts';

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

interface Cost {
  seconds: number;
  peakMb: number;
}

const TIMES = 10;

/** As kubectl writes a List. */
const FORMATS = {
  JSON: {
    head: '{\n    "apiVersion": "v1",\n    "items": [\n',
    body: (items: Json[]) => JSON.stringify({ items }, null, 4).split('\n').slice(2, -2).join('\n'),
    between: ',\n',
    tail: '\n    ],\n    "kind": "List"\n}\n',
  },
  YAML: {
    head: 'apiVersion: v1\nitems:\n',
    body: (items: Json[]) => stringify(items, { indentSeq: false }),
    between: '',
    tail: 'kind: List\n',
  },
};

/** Each further copy has namespaces, servers and webhooks of its own. The whole is too long for one string. */
function writeDumps(rig: Rig, format: keyof typeof FORMATS, items: Json[]): string[] {
  const { head, body, between, tail } = FORMATS[format];
  const text = body(items);
  return [1, TIMES].map((copies) => {
    const path = rig.write(`dump-${copies}.${format.toLowerCase()}`, head + text);
    for (let copy = 1; copy < copies; copy++)
      appendFileSync(path, between + text.replace(/\b(team|guard)-(?=\d)/g, `$1-${copy}-`));
    appendFileSync(path, tail);
    return path;
  });
}

async function timeDoctor(rig: Rig, args: string[], copies: number): Promise<Cost> {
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
  if (examined.pods !== PODS * copies || examined.webhooks !== WEBHOOKS * copies)
    throw new Error(`doctor saw ${JSON.stringify(examined)}`);
  return { seconds: (performance.now() - start) / 1000, peakMb: (Number(stderr) * 1024) / 1e6 };
}

/** The best of the rounds, since noise only ever adds. */
async function leastCost(rounds: number, measure: () => Promise<Cost>): Promise<Cost> {
  const costs: Cost[] = [];
  while (costs.length < rounds) costs.push(await measure());
  const least = (key: keyof Cost): number => Math.min(...costs.map((each) => each[key]));
  return { seconds: least('seconds'), peakMb: least('peakMb') };
}

function growth(format: string, small: Cost, large: Cost): Target[] {
  const [whose, what] = ["the small dump's", `for ${TIMES} times that, as ${format}`];
  return [
    atMost(TIMES, `doctor's time ${what}`, {
      ours: large.seconds * 1000,
      theirs: small.seconds * 1000,
      unit: 'ms',
      whose,
    }),
    atMost(TIMES, `doctor's peak memory ${what}`, { ours: large.peakMb, theirs: small.peakMb, unit: 'MB', whose }),
  ];
}

/** Fills a cluster, and gives doctor's cost there and the cluster's objects. */
const inCluster = (rig: Rig, rounds: number): Promise<{ live: Cost; items: Json[] }> =>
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
    const live = await leastCost(rounds, () => timeDoctor(rig, ['--kubeconfig', cluster.kubeconfig], 1));
    return { live, items: JSON.parse(stdout).items };
  });

export const doctor: Scenario = async (rig, { rounds = 3 }) => {
  const { live, items } = await inCluster(rig, rounds);
  const [small, large]: [Record<string, Cost>, Record<string, Cost>] = [{ 'a live cluster': live }, {}];
  const targets: Target[] = [];
  for (const format of ['JSON', 'YAML'] as const) {
    const [one = '', many = ''] = writeDumps(rig, format, items);
    const once = await leastCost(rounds, () => timeDoctor(rig, ['-f', one], 1));
    const tenfold = await leastCost(rounds, () => timeDoctor(rig, ['-f', many], TIMES));
    small[`a ${format} dump`] = once;
    large[`${TIMES} times the ${format} dump`] = tenfold;
    targets.push(...growth(format, once, tenfold));
  }
  const worst = (key: keyof Cost): number => Math.max(...Object.values(small).map((each) => each[key]));
  return {
    rows: Object.entries({ ...small, ...large }).map(([input, { seconds, peakMb }]) => ({
      Input: input,
      Seconds: seconds.toFixed(1),
      'Peak, MB': Math.round(peakMb),
    })),
    targets: [
      under(30, "doctor's time for 10,000 pods and 200 webhooks, worst input", worst('seconds'), 's'),
      under(512, "doctor's peak memory for the same", worst('peakMb'), 'MB'),
      ...targets,
    ],
  };
};
