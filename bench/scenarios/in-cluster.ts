import { hostAddress } from '../../test/cluster/support/network.ts';
import { waitFor } from '../../test/cluster/support/processes.ts';
import { withCluster } from '../support/cluster.ts';
import { closedLoop, type Measurement, passing, saturate, warmUp } from '../support/load.ts';
import { residentMb } from '../support/processes.ts';
import { atMost, columnsOf, figure, type Result, rowsOf, type Scenario, under } from '../support/result.ts';
import { reviewOfSize } from '../support/reviews.ts';
import type { Blackstart, Engine, Rig } from '../support/rig.ts';
import { configInCluster } from '../support/stage.ts';
import { addedTo, alternate, median } from '../support/statistics.ts';

interface Stage {
  engines: Engine[];
  proxy: Blackstart;
}

/** A real API server, with one engine replica for each delay and a proxy that finds them through EndpointSlices. */
function onStage(rig: Rig, delaysMs: number[], work: (stage: Stage) => Promise<Result>): Promise<Result> {
  return withCluster({}, async (cluster) => {
    const engines = await Promise.all(delaysMs.map((delayMs) => rig.engine({ host: hostAddress, delayMs })));
    const proxy = await rig.proxy(await configInCluster(rig, cluster, engines));
    await waitFor('every replica to be healthy', async () => {
      const endpoints = (await proxy.status()).engines[0]?.endpoints ?? [];
      return endpoints.filter(({ state }) => state === 'healthy').length === engines.length;
    });
    return work({ engines, proxy });
  });
}

export const replicas: Scenario = (rig, { rounds = 5, seconds = 1.5 }) =>
  onStage(rig, [2, 2, 40], async ({ engines, proxy }) => {
    const traffic = passing(reviewOfSize('7 KB'));
    await warmUp(proxy, traffic);
    const ways = { pinned: engines.map(({ base }) => base), Blackstart: [proxy.base] };
    const taken = await alternate(['pinned', 'Blackstart'], rounds, async (name) => {
      const { p50, p99, p999, perSecond } = await closedLoop({ ...proxy, bases: ways[name] }, traffic, 12, seconds);
      return { p50, p99, p999, perSecond };
    });
    const added = addedTo(taken.pinned, taken.Blackstart);
    const measure = 'Time added with three replicas, one 20 times slower, p99';
    return {
      rows: rowsOf('Connections', {
        pinned: { ...taken.pinned, ...addedTo(taken.pinned, taken.pinned) },
        Blackstart: { ...taken.Blackstart, ...added },
      }),
      targets: [under(0, measure, added.addedP99, 'µs')],
    };
  });

const SAMPLES = 20;
const FLAT_FOR_SECONDS = 600;

export const memory: Scenario = (rig, { seconds = FLAT_FOR_SECONDS }) =>
  onStage(rig, [0], async ({ proxy }) => {
    const body = reviewOfSize('7 KB');
    const samples: Measurement[] = [];
    while (samples.length < SAMPLES) {
      samples.push(await saturate(proxy, passing(body, samples.length % 2 === 1), seconds / SAMPLES));
      await proxy.metric('blackstart_requests_total');
    }
    const peak = residentMb(proxy.child, 'VmHWM');
    const quarter = (index: number): number =>
      median(samples.slice((index * SAMPLES) / 4, ((index + 1) * SAMPLES) / 4).map((each) => each.residentMb));
    // The heap finds its working size during the first quarter.
    const growth = { ours: quarter(3), theirs: quarter(1), unit: 'MB', whose: "the second quarter's" };
    const flat = atMost(1.05, `Resident memory in the last quarter of ${figure(seconds)} s at full load`, growth);
    const measure = 'Peak resident memory at full load, cluster client loaded';
    return {
      rows: samples.map(({ perSecond, residentMb }, index) => ({
        'After, s': Math.round(((index + 1) * seconds) / SAMPLES),
        ...columnsOf({ perSecond, residentMb }),
      })),
      targets: [under(200, measure, peak, 'MB'), flat],
    };
  });
