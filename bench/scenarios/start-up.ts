import { once } from 'node:events';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { Client } from 'undici';
import { passing, post } from '../support/load.ts';
import { kill } from '../support/processes.ts';
import { atMost, type Scenario } from '../support/result.ts';
import { reviewOfSize } from '../support/reviews.ts';
import { CLI, LOOPBACK } from '../support/rig.ts';
import { alternate } from '../support/statistics.ts';

/** Plain JavaScript, so that it pays for no compiler. */
const EMPTY_SERVER = `
  import { readFileSync } from 'node:fs';
  import { fastify } from 'fastify';
  const pem = readFileSync(process.argv[1]);
  const app = fastify({ https: { cert: pem, key: pem } }).post('*', () => 'ok');
  await app.listen({ host: '${LOOPBACK}', port: Number(process.argv[2]) });
  console.log('listening');`;

async function untilListening(output: Readable): Promise<void> {
  const signal = AbortSignal.timeout(30_000);
  await once(
    output.on('data', (text) => String(text).includes('listening') && output.emit('listening')),
    'listening',
    { signal },
  );
}

export const startUp: Scenario = async (rig, { rounds = 15 }) => {
  const config = await rig.config((await rig.engine()).port);
  const origin = `https://${LOOPBACK}:${config.listen.port}`;
  const { path, body, accepts } = passing(reviewOfSize('7 KB'));
  const programs = {
    fastify: ['--input-type=module', '-e', EMPTY_SERVER, join(rig.folder, 'tls.pem'), `${config.listen.port}`],
    Blackstart: [CLI, 'serve', '--config', rig.write('config.json', config)],
  };
  const taken = await alternate(['fastify', 'Blackstart'], rounds, async (name) => {
    const client = new Client(origin, { connect: { ca: rig.ca.cert } });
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
  return {
    rows: Object.entries(taken).map(([name, { ms }]) => ({ Server: name, 'First answer, ms': Math.round(ms) })),
    targets: [
      atMost(2, 'Process start to first verdict', { ...figures, unit: 'ms', whose: "an empty fastify server's" }),
    ],
  };
};
