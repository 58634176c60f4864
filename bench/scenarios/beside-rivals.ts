import { passing, saturate, warmUp } from '../support/load.ts';
import { atMost, type Result, rowsOf, type Scenario } from '../support/result.ts';
import { HEADLINE_SIZE, reviewOfSize } from '../support/reviews.ts';
import type { Rig, Server } from '../support/rig.ts';
import { installed, startRival } from '../support/rivals.ts';
import { alternate } from '../support/statistics.ts';

async function warmProxies(rig: Rig): Promise<{ engine: Server; proxies: Record<string, Server>; result: Result }> {
  const engine = await rig.engine();
  const { rivals, notes } = installed(['nginx', 'HAProxy']);
  const proxies: Record<string, Server> = {};
  for (const rival of rivals) proxies[rival] = await startRival(rig, rival, engine);
  proxies.Blackstart = await rig.proxy(await rig.config(engine.port));
  for (const echo of [false, true]) await warmUp(proxies.Blackstart, passing(reviewOfSize(HEADLINE_SIZE), echo));
  return { engine, proxies, result: { rows: [], targets: [], notes } };
}

/** Echoed reviews, back to back on one connection. */
export const roundTrip: Scenario = async (rig, { rounds = 15, seconds = 0.3, sizes = [HEADLINE_SIZE, '1 MB'] }) => {
  const { engine, proxies, result } = await warmProxies(rig);
  const servers: Record<string, Server> = { direct: engine, ...proxies };
  for (const size of sizes) {
    const traffic = passing(reviewOfSize(size), true);
    const { direct, ...through } = await alternate(Object.keys(servers), rounds, (name) =>
      saturate(servers[name] as Server, traffic, seconds, 1),
    );
    const taken = Object.fromEntries(
      Object.entries(through).map(([name, { p50, cpu }]) => [name, { addedP50: p50 - (direct?.p50 as number), cpu }]),
    );
    result.rows.push(...rowsOf('Through', taken).map((row) => ({ Review: size, ...row })));
    if (size !== '1 MB') continue;
    const figures = { ours: taken.Blackstart?.addedP50 as number, theirs: taken.nginx?.addedP50 };
    result.targets.push(atMost(2.5, 'Time added to a 1 MB echo, p50', { ...figures, unit: 'µs', whose: "nginx's" }));
  }
  return result;
};

/** Sixteen connections, kept full. Times would show only the length of the queue, so none are given. */
export const load: Scenario = async (rig, { rounds = 15, seconds = 0.3, sizes = [HEADLINE_SIZE] }) => {
  const { proxies, result } = await warmProxies(rig);
  for (const size of sizes) {
    for (const reply of ['short', 'echo']) {
      const traffic = passing(reviewOfSize(size), reply === 'echo');
      const taken = await alternate(Object.keys(proxies), rounds, async (name) => {
        const { perSecond, cpu, residentMb } = await saturate(proxies[name] as Server, traffic, seconds);
        return { perSecond, cpu, residentMb };
      });
      result.rows.push(...rowsOf('Through', taken).map((row) => ({ Review: size, Reply: reply, ...row })));
      if (size !== HEADLINE_SIZE) continue;
      const figures = { ours: taken.Blackstart?.cpu as number, theirs: taken.nginx?.cpu, unit: 'µs', whose: "nginx's" };
      result.targets.push(atMost(2.5, `CPU per review at full load, ${reply} reply`, figures));
    }
  }
  return result;
};
