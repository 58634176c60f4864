import { remembering } from '../collections.ts';
import type { Configuration } from '../objects/webhooks.ts';
import { drainHolds, type Hold } from './drain.ts';
import { type BootGraph, bootGraph, type Cycle, findCycles } from './graph.ts';
import { type Hook, hooksOf } from './hooks.ts';
import type { Snapshot } from './snapshot.ts';
import { type Stalls, stallsOf } from './workloads.ts';

/** A snapshot, and what follows from it. */
export interface Analysis {
  snapshot: Snapshot;
  hooks: Hook[];
  graph: BootGraph;
  /** By the configuration that closes them. */
  cycles: Map<Configuration, Cycle[]>;
  holds: Hold[];
  refusals: Stalls;
}

export const analyse = remembering((snapshot: Snapshot): Analysis => {
  const hooks = hooksOf(snapshot);
  const graph = bootGraph(snapshot, hooks);
  const [cycles, holds] = [findCycles(graph.edges), drainHolds(snapshot, hooks)];
  return { snapshot, hooks, graph, cycles, holds, refusals: stallsOf(snapshot) };
});
