import { DENIAL_PREFIX, UNCHECKED_PREFIX } from '../../src/wire/reply.ts';
import { fixedRate, passing, type Traffic, warmUp } from '../support/load.ts';
import { freePort } from '../support/processes.ts';
import { atMost, rowsOf, type Scenario } from '../support/result.ts';
import { reviewOfSize } from '../support/reviews.ts';
import type { Server } from '../support/rig.ts';
import { alternate } from '../support/statistics.ts';

/** One in ten has a glob, which no index can skip. */
const rules = Array.from({ length: 1000 }, (_, index) => ({
  name: `team-${index}`,
  namespaces: [index % 10 === 0 ? `team-${index}-*` : `team-${index}`],
  resources: ['pods', 'deployments.apps'],
}));

function verdict(namespace: string, mark: string): Traffic {
  return { ...passing(reviewOfSize('7 KB', { namespace })), accepts: (reply) => reply.includes(mark) };
}

export const outage: Scenario = async (rig, { rounds = 15, seconds = 1.5 }) => {
  const up = await rig.proxy(await rig.config((await rig.engine()).port, { rules }));
  const down = await rig.proxy(await rig.config(await freePort(), { rules }));
  const cases = {
    passed: [up, passing(reviewOfSize('7 KB'))],
    admitted: [down, verdict('team-999', UNCHECKED_PREFIX)],
    refused: [down, verdict('shop', `${DENIAL_PREFIX}engine`)],
  } satisfies Record<string, [Server, Traffic]>;
  for (const [server, traffic] of Object.values(cases)) await warmUp(server, traffic);
  const taken = await alternate(['passed', 'admitted', 'refused'], rounds, (name) =>
    fixedRate(cases[name][0], cases[name][1], { perSecond: 1000, seconds, ca: rig.ca.cert }),
  );
  const targets = (['admitted', 'refused'] as const).map((name) =>
    atMost(1, `p99 with the engine down and 1,000 rules, ${name}`, {
      ours: taken[name].p99,
      theirs: taken.passed.p99,
      unit: 'µs',
      whose: "a passed review's",
    }),
  );
  return { rows: rowsOf('Review is', taken), targets };
};
