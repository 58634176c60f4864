import type { ChildProcess } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import autocannon from 'autocannon';
import { type Dispatcher, Pool } from 'undici';
import { waitFor } from '../../test/cluster/support/processes.ts';
import { meterCpu, residentMb } from './processes.ts';
import { replyTo } from './reviews.ts';
import type { Server } from './rig.ts';
import { percentiles } from './statistics.ts';

export const HEADERS = {
  'content-type': 'application/json',
  accept: 'application/json, */*',
  'accept-encoding': 'gzip',
  'user-agent': 'kube-apiserver-admission',
};

export interface Traffic {
  path: string;
  /** `fixedRate` and `timedPost` read it anew for each review. */
  body: Buffer;
  /** A wrong reply fails the run, so that a quick refusal cannot pass for speed. */
  accepts(reply: string): boolean;
}

/** Times are in microseconds. CPU and memory are those of the process under test. */
export type Measurement = Record<'p50' | 'p99' | 'p999' | 'perSecond' | 'cpu' | 'residentMb', number>;

/** Reviews whose replies must be the engine's, byte for byte. */
export function passing(body: Buffer, echo = false): Traffic {
  const expected = Buffer.concat(replyTo([body], echo)).toString();
  return { path: `/${echo ? 'echo' : 'validate'}?timeout=10s`, body, accepts: (reply) => reply === expected };
}

/** Starts a measurement. The returned function ends it. */
function measuring(child: ChildProcess): (timesMs: number[]) => Measurement {
  const [start, cpu] = [performance.now(), meterCpu(child)];
  return (timesMs) => ({
    perSecond: (timesMs.length * 1000) / (performance.now() - start),
    cpu: cpu.since() / timesMs.length,
    residentMb: residentMb(child),
    ...percentiles(timesMs),
  });
}

/** Each connection sends its next review when it has an answer. Connections are shared out evenly among `bases`. */
export async function closedLoop(
  { child, bases }: { child: ChildProcess; bases: string[] },
  { path, body, accepts }: Traffic,
  connections: number,
  seconds: number,
): Promise<Measurement> {
  const url = bases.map((base) => base + path);
  const request = { method: 'POST', headers: HEADERS, body, verifyBody: accepts };
  const run = autocannon({ url, ...request, connections, duration: seconds + 120, sampleInt: 20 });
  const connected = new Set<unknown>();
  let timesMs: number[] = [];
  // autocannon's own histogram is in whole milliseconds.
  run.on('response', (client: unknown, _status: number, _bytes: number, ms: number) => {
    connected.add(client);
    timesMs.push(ms);
  });
  await waitFor('an answer on every connection', () => connected.size === connections);
  timesMs = [];
  const end = measuring(child);
  await sleep(seconds * 1000);
  await waitFor('an answer', () => timesMs.length > 0);
  const measurement = end(timesMs);
  run.stop();
  const { errors, non2xx, mismatches } = await run;
  if (errors + non2xx + mismatches > 0) throw new Error(`${url}: ${errors} errors, ${mismatches} wrong replies`);
  return measurement;
}

export function saturate(server: Server, traffic: Traffic, seconds: number, connections = 16): Promise<Measurement> {
  return closedLoop({ child: server.child, bases: [server.base] }, traffic, connections, seconds);
}

/** Until V8 has compiled the hot path, in the load generator and the engine too. */
export async function warmUp(server: Server, traffic: Traffic): Promise<void> {
  for (let sent = 0; sent < 10_000; ) sent += (await saturate(server, traffic, 0.5)).perSecond / 2;
}

export async function post(through: Dispatcher, url: string, body: Buffer): Promise<string> {
  const { origin, pathname, search } = new URL(url);
  const reply = await through.request({ origin, path: pathname + search, method: 'POST', headers: HEADERS, body });
  return reply.body.text();
}

/** The round trip, in milliseconds. */
export async function timedPost(through: Dispatcher, base: string, { path, body, accepts }: Traffic): Promise<number> {
  const start = performance.now();
  const reply = await post(through, base + path, body);
  const ms = performance.now() - start;
  if (!accepts(reply)) throw new Error(`${base}${path} gave a wrong reply: ${reply.slice(0, 300)}`);
  return ms;
}

/** As many as the API server keeps idle for one webhook. */
const KEPT_CONNECTIONS = 25;

/**
 * Sends on schedule whether or not answers have come, so that a stall counts against every review it holds up.
 * autocannon cannot: it spends each second's allowance in one burst.
 */
export async function fixedRate(
  { child, base }: { child: ChildProcess; base: string },
  traffic: Traffic,
  { perSecond, seconds, ca }: { perSecond: number; seconds: number; ca: string },
): Promise<Measurement> {
  const pool = new Pool(new URL(base).origin, { connections: KEPT_CONNECTIONS, connect: { ca } });
  const { path, accepts } = traffic;
  let wrong: string | undefined;
  const timed = async (): Promise<number> => {
    const { body } = traffic;
    const start = performance.now();
    const reply = await post(pool, base + path, body).catch(String);
    if (!accepts(reply)) wrong = reply;
    return performance.now() - start;
  };
  await Promise.all(Array.from({ length: KEPT_CONNECTIONS }, timed));
  await sleep(50);
  const sent: Promise<number>[] = [];
  const end = measuring(child);
  for (const start = performance.now(); sent.length < perSecond * seconds; await sleep(1)) {
    while (sent.length < ((performance.now() - start) * perSecond) / 1000) sent.push(timed());
  }
  const measurement = end(await Promise.all(sent));
  await pool.close();
  if (wrong !== undefined) throw new Error(`${base}${path} gave a wrong reply: ${wrong.slice(0, 300)}`);
  return measurement;
}
