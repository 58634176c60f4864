import { Client } from 'undici';
import { passing, timedPost } from '../support/load.ts';
import { kill, residentMb } from '../support/processes.ts';
import { atMost, type Scenario } from '../support/result.ts';
import { podOfSize, reviewAround } from '../support/reviews.ts';
import { median } from '../support/statistics.ts';

const MEGABYTES = [4, 8, 16, 32];

/** A fresh proxy for each size, since a peak cannot be reset. The engine echoes, which is the dearer case. */
export const bodySize: Scenario = async (rig, { rounds = 7 }) => {
  const engine = await rig.engine();
  const pod = podOfSize(1_000_000);
  const taken: { megabytes: number; ms: number; grownMb: number }[] = [];
  for (const megabytes of MEGABYTES) {
    const proxy = await rig.proxy(await rig.config(engine.port));
    const client = new Client(new URL(proxy.base).origin, { connect: { ca: rig.ca.cert } });
    const traffic = passing(reviewAround(`[${Array(megabytes).fill(pod)}]`), true);
    const idleMb = residentMb(proxy.child);
    const timed = (): Promise<number> => timedPost(client, proxy.base, traffic);
    const times = [await timed()];
    const grownMb = residentMb(proxy.child, 'VmHWM') - idleMb;
    while (times.length < rounds) times.push(await timed());
    taken.push({ megabytes, ms: median(times), grownMb });
    await Promise.all([client.destroy(), kill(proxy.child)]);
  }
  const linear = (measure: string, key: 'ms' | 'grownMb', unit: string) => {
    const [theirs, ours = 0] = [taken[0], taken.at(-1)].map((each) => each && each[key] / each.megabytes);
    return atMost(1.5, `${measure} per MB of a 32 MB review`, { ours, theirs, unit, whose: "a 4 MB review's" });
  };
  return {
    rows: taken.map(({ megabytes, ms, grownMb }) => ({
      'Review, MB': megabytes,
      'Round trip, ms': Math.round(ms),
      'Peak growth, MB': Math.round(grownMb),
    })),
    targets: [linear('Time', 'ms', 'ms'), linear('Memory', 'grownMb', 'MB')],
  };
};
