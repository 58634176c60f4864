import { groupBy } from '../../collections.ts';
import type { Configuration } from '../../kube/configurations.ts';
import type { Doubt } from '../matcher.ts';
import { type Component, pathsFrom } from './components.ts';
import type { Edge } from './graph.ts';

/** Starts at a webhook's server, and ends with the edge by which that webhook closes the loop. */
export type Cycle = Edge[];

export function doubtsOf(path: readonly { doubt?: Doubt }[]): Doubt[] {
  return path.flatMap(({ doubt }) => doubt ?? []);
}

export function isCertain(cycle: Cycle): boolean {
  return doubtsOf(cycle).length === 0;
}

export function isGuess(cycle: Cycle): boolean {
  return cycle.some(({ on }) => on.guessed);
}

export function closingOf(cycle: Cycle): Required<Edge> {
  return cycle.at(-1) as Required<Edge>;
}

/** The simplest explanations come first, so that a webhook is not blamed for lying on another's cycle. */
const PASSES = [
  { doubtful: false, others: false },
  { doubtful: false, others: true },
  { doubtful: true, others: false },
  { doubtful: true, others: true },
];

const bySource = (edges: readonly Edge[]): Map<Component, Edge[]> => groupBy(edges, ({ from }) => from);

/** Each cycle is charged to one configuration. With all their closing edges gone, none would be left. */
export function findCycles(edges: readonly Edge[]): Map<Configuration, Cycle[]> {
  const natural = bySource(edges.filter(({ gate }) => !gate));
  const charged = new Set<Edge>();
  const found: Cycle[] = [];
  for (const { doubtful, others } of PASSES) {
    const usable = (edge: Edge): boolean => (doubtful || !edge.doubt) && !charged.has(edge);
    const open = edges.filter((edge) => edge.gate && usable(edge));
    const everyones = bySource(open);
    for (const closing of groupBy(open, ({ gate }) => gate?.hook.configuration).values()) {
      const gated = others ? everyones : bySource(closing);
      const edgesOf = (from: Component): Edge[] =>
        [...(natural.get(from) ?? []), ...(gated.get(from) ?? [])].filter(usable);
      const cycles = [...groupBy(closing, ({ on }) => on)].flatMap(([server, group]) => {
        const paths = pathsFrom(server, edgesOf);
        return group.filter(({ from }) => paths.has(from)).map((edge) => [...(paths.get(edge.from) ?? []), edge]);
      });
      for (const cycle of cycles) charged.add(closingOf(cycle));
      found.push(...cycles);
    }
  }
  return groupBy(found, (cycle) => closingOf(cycle).gate.hook.configuration);
}
