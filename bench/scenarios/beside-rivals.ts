import { closedLoop, fixedRate, type Measurement, passing, type Traffic } from '../support/load.ts';
import { atMost, type Knobs, type Result, rowsOf, type Scenario } from '../support/result.ts';
import { HEADLINE_SIZE, reviewOfSize, SIZES, type Size } from '../support/reviews.ts';
import type { Rig, Server } from '../support/rig.ts';
import { startRival } from '../support/rivals.ts';
import { alternate } from '../support/statistics.ts';

const ALL_SIZES = Object.keys(SIZES) as Size[];

interface Plan {
  sizes: Size[];
  /** Of the headline size. The others get three. */
  rounds: number;
  measure(server: Server, traffic: Traffic): Promise<Measurement>;
  target: { name: string; of: keyof Measurement; limit: number };
}

export function saturate(server: Server, traffic: Traffic, seconds: number, connections = 16): Promise<Measurement> {
  return closedLoop({ child: server.child, bases: [server.base] }, traffic, connections, seconds);
}

/** Until V8 has compiled the hot path, in the load generator and the engine too. */
export async function warmUp(server: Server, traffic: Traffic): Promise<void> {
  for (let sent = 0; sent < 10_000; ) sent += (await saturate(server, traffic, 0.5)).perSecond / 2;
}

async function compare(rig: Rig, knobs: Knobs, plan: Plan): Promise<Result> {
  const engine = await rig.engine();
  const servers: Record<string, Server | undefined> = {
    direct: engine,
    nginx: await startRival(rig, 'nginx', engine),
    HAProxy: await startRival(rig, 'HAProxy', engine),
    Blackstart: await rig.proxy(await rig.config(engine.port)),
  };
  const names = Object.keys(servers).filter((name) => servers[name]);
  const absent = Object.keys(servers).filter((name) => !servers[name]);
  const result: Result = { rows: [], targets: [] };
  if (absent.length > 0) result.notes = [`Not installed, so left out: ${absent.join(', ')}.`];

  for (const echo of [false, true]) await warmUp(servers.Blackstart as Server, passing(reviewOfSize('7 KB'), echo));
  for (const size of knobs.sizes ?? plan.sizes) {
    for (const reply of ['short', 'echo']) {
      const traffic = passing(reviewOfSize(size), reply === 'echo');
      const rounds = knobs.rounds ?? (size === HEADLINE_SIZE ? plan.rounds : 3);
      const taken = await alternate(names, rounds, (name) => plan.measure(servers[name] as Server, traffic));
      result.rows.push(...rowsOf('Through', taken).map((row) => ({ Review: size, Reply: reply, ...row })));
      if (size !== HEADLINE_SIZE) continue;
      const { name, of, limit } = plan.target;
      const figures = { ours: taken.Blackstart?.[of] as number, theirs: taken.nginx?.[of] };
      result.targets.push(atMost(limit, `${name}, ${reply} reply`, { ...figures, unit: 'µs', whose: "nginx's" }));
    }
  }
  return result;
}

export const roundTrip: Scenario = (rig, knobs) =>
  compare(rig, knobs, {
    sizes: ALL_SIZES,
    rounds: 21,
    measure: (server, traffic) => saturate(server, traffic, knobs.seconds ?? 0.25, 1),
    target: { name: 'Round trip p50, one connection', of: 'p50', limit: 1.5 },
  });

export const load: Scenario = (rig, knobs) =>
  compare(rig, knobs, {
    sizes: ALL_SIZES,
    rounds: 21,
    measure: (server, traffic) => saturate(server, traffic, knobs.seconds ?? 0.3),
    target: { name: 'CPU per request, 16 connections', of: 'cpu', limit: 2.5 },
  });

export const tail: Scenario = (rig, knobs) =>
  compare(rig, knobs, {
    sizes: [HEADLINE_SIZE],
    rounds: 7,
    measure: (server, traffic) =>
      fixedRate(server, traffic, { perSecond: 1000, seconds: knobs.seconds ?? 2, ca: rig.ca.cert }),
    target: { name: 'Round trip p99 at 1,000 a second', of: 'p99', limit: 3 },
  });
