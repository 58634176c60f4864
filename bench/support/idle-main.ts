// One build, installed by its own chart in a cluster where nothing happens. It says when it is ready, goes on at the
// end of its input, and prints what each process used.
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startLocalEngine } from '../../test/cluster/support/engine.ts';
import type { LocalProcess } from '../../test/cluster/support/local-blackstart.ts';
import { withCluster } from './cluster.ts';
import { meterCpu, residentMb } from './processes.ts';

export interface IdleReport {
  node: string;
  /** A Node that runs no code, on the same machine and for as long. */
  emptyMb: number;
  used: Record<'proxy' | 'controller', { millicores: number; residentMb: number }>;
}

const [root, seconds] = [process.argv[2] as string, Number(process.argv[3])];
const support = join(root, 'test/cluster/support');
const { startLocalBlackstart } = await import(join(support, 'local-blackstart.ts'));
const { adopt } = await import(join(support, 'blackstart.ts'));

/** Past start-up, and the collections with which V8 shrinks the heap after it. */
const SETTLE_SECONDS = Math.min(seconds / 2, 30);

/** The kubelet opens a connection for each probe. Prometheus keeps one. */
const VISITS = [
  { path: '/readyz', everySeconds: 1, agent: false },
  { path: '/livez', everySeconds: 10, agent: false },
  { path: '/metrics', everySeconds: 15, agent: new Agent({ keepAlive: true }), headers: { 'accept-encoding': 'gzip' } },
];

function visit({ adminPort }: LocalProcess): NodeJS.Timeout[] {
  return VISITS.map(({ everySeconds, ...request }) =>
    setInterval(() => {
      get({ host: '127.0.0.1', port: adminPort, ...request }, (response) => {
        if (response.resume().statusCode !== 200) throw new Error(`${request.path} gave ${response.statusCode}`);
      });
    }, everySeconds * 1000),
  );
}

async function use(local: LocalProcess): Promise<IdleReport['used']['proxy']> {
  const cpu = meterCpu(local);
  await sleep(seconds * 1000);
  return { millicores: cpu.since() / seconds / 1000, residentMb: residentMb(local) };
}

await withCluster({}, async (cluster) => {
  await cluster.createNamespace('default');
  await startLocalEngine(cluster);
  const chart = await startLocalBlackstart(cluster);
  await adopt(cluster);
  const timers = [chart.proxy, chart.controller].flatMap(visit);
  const empty = cluster.spawn('empty', 'node', ['--eval', 'setInterval(() => {}, 1e6)']);
  console.log('ready');
  await once(process.stdin.resume(), 'end');
  await sleep(SETTLE_SECONDS * 1000);
  const [proxy, controller] = await Promise.all([use(chart.proxy), use(chart.controller)]);
  for (const timer of timers) clearInterval(timer);
  const { state } = (await chart.proxy.status()).engines[0].endpoints[0];
  if (state !== 'healthy') throw new Error(`the proxy finds the engine ${state}, so it was not idle`);
  const report: IdleReport = { node: process.versions.node, emptyMb: residentMb(empty), used: { proxy, controller } };
  console.log(JSON.stringify(report));
});
