import { once } from 'node:events';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { Client } from 'undici';
import { hostAddress } from '../../test/cluster/support/network.ts';
import { withCluster } from '../support/cluster.ts';
import { passing, post } from '../support/load.ts';
import { kill } from '../support/processes.ts';
import { atMost, type Result, type Scenario } from '../support/result.ts';
import { reviewOfSize } from '../support/reviews.ts';
import { CLI, type Rig, ROOT } from '../support/rig.ts';
import { configInCluster } from '../support/stage.ts';
import { alternate } from '../support/statistics.ts';

/** Plain JavaScript, so that it pays for no compiler. */
const EMPTY_SERVER = `
  import { readFileSync } from 'node:fs';
  import { fastify } from 'fastify';
  const pem = readFileSync(process.argv[1]);
  const app = fastify({ https: { cert: pem, key: pem } }).post('*', () => 'ok');
  await app.listen({ host: '${hostAddress}', port: Number(process.argv[2]) });
  console.log('listening');`;

async function untilListening(output: Readable): Promise<void> {
  const signal = AbortSignal.timeout(30_000);
  await once(
    output.on('data', (text) => String(text).includes('listening') && output.emit('listening')),
    'listening',
    { signal },
  );
}

/** What the Dockerfile copies onto its base. */
function imageMb(): number {
  const under = (folder: string): string[] =>
    readdirSync(join(ROOT, folder), { recursive: true }).map((file) => join(folder, `${file}`));
  const files = ['package.json', ...under('bundle'), ...under('deploy')].map((file) => statSync(join(ROOT, file)));
  return files.reduce((sum, file) => sum + (file.isFile() ? file.size : 0), 0) / 1e6;
}

async function compare(rig: Rig, config: Awaited<ReturnType<Rig['config']>>, rounds: number): Promise<Result> {
  const origin = `https://${hostAddress}:${config.listen.port}`;
  const { path, body, accepts } = passing(reviewOfSize('7 KB'));
  const programs = {
    fastify: ['--input-type=module', '-e', EMPTY_SERVER, join(rig.folder, 'tls.pem'), `${config.listen.port}`],
    Blackstart: [CLI, 'serve', '--config', rig.write('config.json', config)],
  };
  const taken = await alternate(['fastify', 'Blackstart'], rounds, async (name) => {
    const client = new Client(origin, { connect: { ca: rig.ca.cert, servername: 'localhost' } });
    const start = performance.now();
    const child = rig.spawn(process.execPath, programs[name], 'pipe');
    await untilListening(child.stdout as Readable);
    const reply = await post(client, `${origin}/policy/fail${path}`, body);
    const ms = performance.now() - start;
    await Promise.all([client.destroy(), kill(child)]);
    if (name === 'fastify' ? reply !== 'ok' : !accepts(reply)) throw new Error(`${name} gave a wrong reply: ${reply}`);
    return { ms };
  });
  const figures = { ours: taken.Blackstart.ms, theirs: taken.fastify.ms };
  const mb = imageMb();
  return {
    notes: [`The image adds ${mb.toFixed(1)} MB to its base.`],
    rows: Object.entries(taken).map(([name, { ms }]) => ({ Server: name, 'First answer, ms': Math.round(ms) })),
    targets: [
      atMost(1.3, 'Process start to first verdict, with a cluster', {
        ...figures,
        unit: 'ms',
        whose: "an empty fastify server's",
      }),
      {
        measure: 'What the image adds to its base',
        target: 'at most 5 MB',
        figure: `${mb.toFixed(1)} MB`,
        met: mb <= 5,
      },
    ],
  };
}

/** The proxy has to list its engine's endpoints and check one before it has the engine's verdict to give. */
export const startUp: Scenario = (rig, { rounds = 15 }) =>
  withCluster({}, async (cluster) => {
    const engine = await rig.engine({ host: hostAddress });
    return compare(rig, await configInCluster(rig, cluster, [engine]), rounds);
  });
