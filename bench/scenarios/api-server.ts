import { withCluster } from '../support/cluster.ts';
import { Installation, type Way } from '../support/installation.ts';
import { COLUMNS, type Scenario, type Target } from '../support/result.ts';
import { estimate, median, shuffled } from '../support/statistics.ts';

export const REGISTERED = {
  direct: 'directly',
  again: 'directly, again',
  covered: 'with `covered`',
  all: 'with `all`',
};
type Phase = keyof typeof REGISTERED;
const PHASES = Object.keys(REGISTERED) as Phase[];

/** Creates that are not counted, after a switch: the API server compiles what it has loaded, and the proxy reads it. */
const SETTLE_SECONDS = 0.05;
const WARM_UP_SECONDS = 5;

/** A round is one short phase of each kind. The second direct phase shows what the method makes of no difference. */
export const apiServer: Scenario = (rig, { rounds = 56, seconds = 0.4 }) =>
  withCluster({}, async (cluster) => {
    const installation = await Installation.start(rig, cluster);
    await installation.timeCreates('all', WARM_UP_SECONDS);
    const p50s: Record<Phase, number[]> = { direct: [], again: [], covered: [], all: [] };
    for (let round = 0; round < rounds; round++) {
      for (const phase of shuffled(PHASES)) {
        const way: Way = phase === 'again' ? 'direct' : phase;
        await installation.switchTo(way);
        await installation.timeCreates(way, SETTLE_SECONDS);
        p50s[phase].push(median(await installation.timeCreates(way, seconds)) * 1000);
      }
    }
    if (process.env.DUMP) console.log(JSON.stringify(p50s));

    const direct = median(p50s.direct);
    const added = (phase: Phase) => estimate(p50s[phase].map((p50, round) => p50 - (p50s.direct[round] as number)));
    const target = (phase: Phase, limit?: number): Target => {
      const { value, margin } = added(phase);
      return {
        measure: `A tenant's dry-run pod create, registered ${REGISTERED[phase]}, p50`,
        target: limit ? `at most ${limit} × a direct registration's` : 'none: this is the noise',
        figure: `${(1 + value / direct).toFixed(3)} × ± ${(margin / direct).toFixed(3)}`,
        met: limit ? 1 + value / direct <= limit : undefined,
      };
    };
    return {
      rows: PHASES.map((phase) => ({
        'Engine registered': REGISTERED[phase],
        [COLUMNS.p50]: Math.round(direct + added(phase).value),
        [COLUMNS.addedP50]: Math.round(added(phase).value),
        'Give or take, µs': Math.round(added(phase).margin),
      })),
      targets: [target('covered', 1.02), target('all', 1.15), target('again')],
    };
  });
