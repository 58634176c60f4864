import { once } from 'node:events';
import { Agent, request } from 'node:https';
import type { Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, createSecureContext, type TLSSocket } from 'node:tls';
import { slices } from '../../src/wire/body.ts';
import { isRunning, kill, residentMb } from '../support/processes.ts';
import { figure } from '../support/result.ts';
import { podOfSize, reviewAround } from '../support/reviews.ts';
import { type Blackstart, type Engine, LOOPBACK, type Rig } from '../support/rig.ts';
import { median } from '../support/statistics.ts';
import { expectNone, expectThat } from './checks.ts';
import { Client, judge, type Seen } from './client.ts';
import { LIMIT_BYTES, underChartLimit } from './memory-limit.ts';

const TENANT = { word: 'allow', namespace: 'shop', lease: false, policy: 'fail', timeoutSeconds: 30 } as const;
const LEASE = { ...TENANT, namespace: 'kube-system', lease: true, object: podOfSize(1200) } as const;
const HUGE_BYTES = 26_000_000;

interface Stage {
  proxy: Blackstart;
  engine: Engine;
  ca: string;
}

type Flooded = ReturnType<typeof judge> & { ms: number };

/**
 * Sends copies of one review all at once, to a path where the engine echoes it. Unlike the API server, each sender goes
 * on to its last byte after a refusal.
 */
async function flood({ proxy, ca }: Stage, object: string, count: number): Promise<Flooded[]> {
  const body = reviewAround(object, { uid: 'allow-flood' });
  const agent = new Agent({ secureContext: createSecureContext({ ca }), keepAlive: true });
  const send = async (): Promise<Flooded> => {
    const start = performance.now();
    const headers = { 'content-length': body.length };
    const sending = request(`${proxy.base}/echo?timeout=30s`, { method: 'POST', agent, headers });
    const answer = async (): Promise<Flooded> => {
      const reply = await text((await once(sending, 'response'))[0]);
      return { ms: performance.now() - start, ...judge('allow-flood', reply) };
    };
    // Through the socket, because a request that has had its answer stops sending.
    const upload = async (): Promise<void> => {
      await new Promise((written) => sending.write(body.subarray(0, 1), written));
      await pipeline(slices(body.subarray(1)), sending.socket as Socket, { end: false });
    };
    return (await Promise.all([answer(), upload()]))[0];
  };
  return Promise.all(Array.from({ length: count }, send)).finally(() => agent.destroy());
}

async function crowd(stage: Stage, count: number, bytes: number): Promise<void> {
  // Long enough for the crowd to fill all the room that it may.
  await stage.engine.tell({ delayMs: 800 });
  const seen = await flood(stage, JSON.stringify({ data: 'x'.repeat(bytes) }), count);
  await stage.engine.tell({ delayMs: 0 });
  const refused = seen.filter(({ outcome }) => outcome !== 'passed');
  console.log(
    `       ${seen.length - refused.length} served, ${refused.length} refused in ${figure(median(refused.map(({ ms }) => ms)))} ms`,
  );
  expectNone(
    'each was served, or refused by name of a limit',
    refused.filter(({ outcome, message }) => !outcome || !message.includes('limit')),
  );
}

/** Half say nothing after the handshake. The others send most of a small review and stop. */
async function idleConnections({ proxy, ca }: Stage): Promise<void> {
  const secureContext = createSecureContext({ ca });
  const opening = `POST /policy/fail/validate?timeout=30s HTTP/1.1\r\nhost: proxy\r\ncontent-length: 16000\r\n\r\n${' '.repeat(15_000)}`;
  const sockets: TLSSocket[] = [];
  const open = async (): Promise<void> => {
    while (sockets.length < 5000) {
      const socket = connect({ host: LOOPBACK, port: proxy.port, secureContext }).on('error', () => {});
      const slow = sockets.push(socket) % 2 === 0;
      await once(socket, 'secureConnect');
      if (slow) socket.write(opening);
    }
  };
  await Promise.all(Array.from({ length: 16 }, open));
  await sleep(1000);
  const newcomer = new Client(proxy, ca);
  expectThat('a new connection is served', (await newcomer.send({ ...TENANT, object: '{}' })).outcome === 'passed');
  await newcomer.close();
  for (const socket of sockets) socket.destroy();
}

/** Each sends most of the megabyte that a path may have, and stops. */
async function stalledPaths({ proxy, ca }: Stage): Promise<void> {
  const secureContext = createSecureContext({ ca });
  const opening = Buffer.from(`POST /policy/fail/${'p'.repeat(1_000_000)}`);
  const sockets: TLSSocket[] = [];
  const open = async (): Promise<void> => {
    while (sockets.length < 1000) {
      const socket = connect({ host: LOOPBACK, port: proxy.port, secureContext }).on('error', () => {});
      sockets.push(socket);
      await new Promise((settled) => socket.write(opening, settled));
    }
  };
  await Promise.all(Array.from({ length: 16 }, open));
  await sleep(1000);
  for (const socket of sockets) socket.destroy();
}

async function nestedJson(stage: Stage): Promise<void> {
  const nested = (depth: number): string => '['.repeat(depth) + ']'.repeat(depth);
  const legal = `[${Array.from({ length: 1000 }, () => nested(9000))}]`;
  const send = async (): Promise<Flooded[]> => [
    ...(await flood(stage, legal, 2)),
    ...(await flood(stage, nested(HUGE_BYTES / 2), 2)),
  ];
  const whileHealthy = await send();
  expectThat(
    'nesting that the API server allows is served',
    whileHealthy.slice(0, 2).every(({ outcome }) => outcome === 'passed'),
  );
  await kill(stage.engine.child);
  const refused = [...whileHealthy.slice(2), ...(await send())];
  expectNone(
    'the rest is refused, with the engine up or down',
    refused.filter(({ message }) => !/too deeply|is unavailable/.test(message)),
  );
}

const ABUSES = {
  '5,000 idle or slow connections': idleConnections,
  '1,000 stalled paths of 1 MB': stalledPaths,
  '200 concurrent reviews of 26 MB': (stage: Stage) => crowd(stage, 200, HUGE_BYTES),
  '500 concurrent reviews of 1 MB': (stage: Stage) => crowd(stage, 500, 1_000_000),
  'deeply nested JSON': nestedJson,
};

export async function abuse(rig: Rig): Promise<void> {
  const engine = await rig.engine();
  const wrapper = underChartLimit();
  if (!wrapper) console.log('       no cgroup could be made, so peak memory is only compared with the limit');
  const proxy = await rig.proxy(await rig.config(engine.port), { wrapper });
  const client = new Client(proxy, rig.ca.cert);
  for (const [name, commit] of Object.entries(ABUSES)) {
    console.log(`       ${name}`);
    const leases: Promise<Seen>[] = [];
    const renewing = setInterval(() => leases.push(client.send(LEASE)), 50);
    await commit({ proxy, engine, ca: rig.ca.cert }).finally(() => clearInterval(renewing));
    const renewals = await Promise.all(leases);
    const slowest = figure(Math.max(...renewals.map(({ ms }) => ms)));
    // One that is in flight when the engine is killed is rightly denied.
    const lost = renewals.filter(({ allowed, message }) => !allowed && !/connection broke|cut short/.test(message));
    expectNone(`${renewals.length} Leases kept flowing, the slowest in ${slowest} ms`, lost);
    const peak = isRunning(proxy.child) ? residentMb(proxy.child, 'VmHWM') : Number.NaN;
    expectThat(`the process is up, and its peak of ${figure(peak)} MB is under the limit`, peak * 1e6 < LIMIT_BYTES);
  }
  await client.close();
}
