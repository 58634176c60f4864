import { findCycles } from '../boot/cycles.ts';
import { bootGraph } from '../boot/graph.ts';
import type { Finding } from '../finding.ts';
import type { Hook } from '../hooks.ts';
import type { Snapshot } from '../snapshot.ts';
import { conversion } from './conversion.ts';
import { deadlock, needsOptIn } from './deadlock.ts';
import { systemWrites } from './system-writes.ts';
import { timeouts } from './timeouts.ts';

/** The checks that share the model of a start. */
export function restart(snapshot: Snapshot, hooks: readonly Hook[]): Finding[] {
  const graph = bootGraph(snapshot, hooks);
  const cycles = findCycles(graph.edges);
  const unblamed = hooks.filter(({ configuration }) => cycles.get(configuration)?.every(needsOptIn) ?? true);
  return [
    ...deadlock(cycles, snapshot),
    ...timeouts(graph, snapshot),
    ...conversion(graph, snapshot),
    ...systemWrites(unblamed, graph, snapshot),
  ];
}
