import { withCluster } from '../support/cluster.ts';
import { Installation, type Timed, type Way } from '../support/installation.ts';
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
/** Below this, even the whole range of the rounds is less than a 95% interval. */
const FEWEST_ROUNDS = 6;

/** The machine's speed moves by a tenth from one phase to the next, so each pod is measured in yardsticks. As a logarithm. */
function inYardsticks(times: Timed[]): number {
  return estimate(times.map(({ podMs, yardstickMs }) => Math.log(podMs / yardstickMs))).value;
}

/**
 * A round is one phase of each kind. The second direct phase shows what the method makes of no difference. A phase and its
 * switch fit into the second between two loadings of the API server's policies.
 */
const podCreates =
  (inPlace: boolean): Scenario =>
  (rig, { rounds = 50, seconds = 0.6 }) =>
    withCluster({ inPlace }, async (cluster) => {
      const installation = await Installation.start(rig, cluster);
      await installation.timeCreates('all', WARM_UP_SECONDS);
      const taken: Record<Phase, Timed[][]> = { direct: [], again: [], covered: [], all: [] };
      for (let round = 0; round < rounds; round++) {
        for (const phase of shuffled(PHASES)) {
          const way: Way = phase === 'again' ? 'direct' : phase;
          await installation.switchTo(way);
          await installation.timeCreates(way, SETTLE_SECONDS);
          taken[phase].push(await installation.timeCreates(way, seconds));
        }
      }

      const plainP50 = (phase: Phase): number => median(taken[phase].flat().map(({ podMs }) => podMs * 1000));
      const direct = plainP50('direct');
      const baseline = taken.direct.map(inYardsticks);
      const compared = (phase: Phase): { ratio: number; margin: number } => {
        const differences = taken[phase].map((times, round) => inYardsticks(times) - (baseline[round] as number));
        const { value, margin } = estimate(differences);
        return { ratio: Math.exp(value), margin: Math.exp(value) * margin };
      };
      const target = (phase: Phase, limit?: number): Target => {
        const { ratio, margin } = compared(phase);
        return {
          measure: `A tenant's dry-run pod create, registered ${REGISTERED[phase]}${inPlace ? ', in place' : ''}`,
          target: limit ? `at most ${limit} × a direct registration's` : 'none: this is the noise',
          figure: `${ratio.toFixed(3)} × ± ${margin.toFixed(3)} (${(plainP50(phase) / direct).toFixed(3)} × without the yardstick)`,
          met: limit ? ratio <= limit : undefined,
        };
      };
      return {
        rows: PHASES.map((phase) => {
          const { ratio, margin } = compared(phase);
          return {
            'Engine registered': REGISTERED[phase],
            [COLUMNS.p50]: Math.round(direct * ratio),
            [COLUMNS.addedP50]: Math.round(direct * (ratio - 1)),
            'Give or take, µs': Math.round(direct * margin),
          };
        }),
        targets: [target('covered', 1.02), target('all', 1.15), target('again')],
        notes: rounds < FEWEST_ROUNDS ? ['With so few rounds, the interval is too narrow.'] : [],
      };
    });

export const apiServer = podCreates(false);
export const inPlace = podCreates(true);
