import { buildRevision } from '../support/builds.ts';
import { passing, saturate, warmUp } from '../support/load.ts';
import { atMost, type Result, rowsOf, type Scenario } from '../support/result.ts';
import { HEADLINE_SIZE, reviewOfSize } from '../support/reviews.ts';
import type { Server } from '../support/rig.ts';
import { alternate } from '../support/statistics.ts';

const OURS = 'working tree';
/** Two processes of one build can differ by several percent for as long as they live, so each side has this many. */
const PROCESSES = 3;
/** With 30, the ratio moves from run to run by about as much as the tenth that it is meant to show. */
const ROUNDS = 120;
const MEASURES = [
  { name: 'Round trip p50, one connection', of: 'p50', connections: 1 },
  { name: 'CPU per request, 16 connections', of: 'cpu', connections: 16 },
] as const;

/** The working tree beside another commit, to see whether a change has made the request path dearer. */
export const against: Scenario = async (
  rig,
  { revision = 'HEAD', rounds = ROUNDS, seconds = 0.25, sizes = [HEADLINE_SIZE] },
) => {
  const engine = await rig.engine();
  const servers: Record<string, Server[]> = {};
  for (const [name, cli] of [
    [revision, buildRevision(rig, revision).cli],
    [OURS, undefined],
  ] as const) {
    servers[name] = [];
    while (servers[name].length < PROCESSES) {
      const server = await rig.proxy(await rig.config(engine.port), { cli });
      for (const echo of [false, true]) await warmUp(server, passing(reviewOfSize(HEADLINE_SIZE), echo));
      servers[name].push(server);
    }
  }
  const inTurn = (name: string): Server => {
    const own = servers[name] as Server[];
    own.push(own.shift() as Server);
    return own[0] as Server;
  };

  const result: Result = { rows: [], targets: [] };
  for (const [size, reply] of sizes.flatMap(
    (each) =>
      [
        [each, 'short'],
        [each, 'echo'],
      ] as const,
  )) {
    const traffic = passing(reviewOfSize(size), reply === 'echo');
    for (const { name, of, connections } of MEASURES) {
      const taken = await alternate([revision, OURS], rounds, (each) =>
        saturate(inTurn(each), traffic, seconds, connections),
      );
      result.rows.push(
        ...rowsOf('Build', taken).map((row) => ({ Review: size, Reply: reply, Connections: connections, ...row })),
      );
      const figures = { ours: taken[OURS]?.[of] as number, theirs: taken[revision]?.[of] };
      result.targets.push(
        atMost(1.1, `${name}, ${size}, ${reply} reply`, { ...figures, unit: 'µs', whose: `${revision}'s` }),
      );
    }
  }
  return result;
};
