import { doubtsOf, findCycles, isGuess } from '../doctor/boot/cycles.ts';
import { bootGraph } from '../doctor/boot/graph.ts';
import { type BootWrite, describeWrite } from '../doctor/boot/write.ts';
import { drainHolds } from '../doctor/checks/drain.ts';
import { type Hook, hooksOf } from '../doctor/hooks.ts';
import type { Snapshot } from '../doctor/snapshot.ts';

/** A webhook that is in the way of a restart or a drain. */
export interface Obstacle {
  hook: Hook;
  /** What cannot start, and the writes of it that are refused. Absent for a drain. */
  victim?: { title: string; writes: BootWrite[] };
  because: string;
}

/** The certain ones come first. A component whose very place is a guess is no ground for opening anything. */
export function obstaclesIn(snapshot: Snapshot): Obstacle[] {
  const hooks = hooksOf(snapshot);
  const { edges, overruns } = bootGraph(snapshot, hooks);
  const cycles = [...findCycles(edges).values()]
    .flat()
    .filter((cycle) => !isGuess(cycle))
    .sort((a, b) => doubtsOf(a).length - doubtsOf(b).length);
  const atBoot = cycles.flatMap((cycle) =>
    cycle.flatMap(({ from: { title }, gate }): Obstacle[] => {
      if (!gate) return [];
      const [doubt] = doubtsOf(cycle);
      const what = `${describeWrite(gate.writes[0] as BootWrite)}, for ${title}`;
      const because = doubt
        ? `May deadlock a restart: it may have to admit ${what}. Unknown: ${doubt.unknown}`
        : `Can deadlock a restart: it must admit ${what}`;
      return [{ hook: gate.hook, victim: { title, writes: gate.writes }, because }];
    }),
  );
  const overdue = overruns
    .filter(({ from }) => !from.guessed)
    .flatMap(({ from: { title }, write, hooks: crowd }) => {
      const because = `Its timeout and others add up past the deadline of ${describeWrite(write)}, for ${title}`;
      return crowd.map((hook) => ({ hook, victim: { title, writes: [write] }, because }));
    });
  const inDrain = drainHolds(snapshot, hooks).map(({ hook, write }) => ({
    hook,
    because: `Can hold up a drain: it must admit ${describeWrite(write)} after its own pods are evicted`,
  }));
  return [...atBoot, ...overdue, ...inDrain];
}
