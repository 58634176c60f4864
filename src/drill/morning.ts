import { groupBy } from '../collections.ts';
import type { Component } from '../doctor/boot/components.ts';
import { type Cycle, closingOf, findCycles, isCertain } from '../doctor/boot/cycles.ts';
import { bootGraph, type Edge } from '../doctor/boot/graph.ts';
import { caseOf } from '../doctor/checks/deadlock.ts';
import type { Finding } from '../doctor/finding.ts';
import { type Hook, titleOf } from '../doctor/hooks.ts';
import type { Snapshot, Workload } from '../doctor/snapshot.ts';
import { drilled, type Status, type Step, statusOf, worstOf } from './step.ts';

/** A step of the morning, and what makes its pods if that was seen. */
export interface Start {
  step: Step;
  workload?: Workload;
}

/** One for each configuration that closes a cycle on the component's writes. */
function findingsOn({ title }: Component, cycles: readonly Cycle[], snapshot: Snapshot): Finding[] {
  return [...groupBy(cycles, (cycle) => closingOf(cycle).gate.hook.configuration)].map(([configuration, group]) => {
    const { severity, evidence, fix } = caseOf(group, snapshot);
    const summary = `${titleOf(configuration)} ${severity === 'error' ? 'would' : 'may'} keep ${title} from starting`;
    return { check: 'deadlock', severity, summary, evidence, fix };
  });
}

/** Every component after all that it waits for. */
export function morningStarts(snapshot: Snapshot, hooks: readonly Hook[]): Start[] {
  const { components, edges } = bootGraph(snapshot, hooks);
  const cycles = [...findCycles(edges).values()].flat();
  const closed = groupBy(cycles, (cycle) => closingOf(cycle).from);
  const closing = new Set<Edge>(cycles.map(closingOf));
  // Without the edges that close them there are no cycles, so the walk below ends.
  const waits = groupBy(
    edges.filter((edge) => !closing.has(edge)),
    ({ from }) => from,
  );
  const steps = new Map<Component, Step>();
  const stepOf = (component: Component): Step => {
    const known = steps.get(component);
    if (known) return known;
    const earlier = (waits.get(component) ?? []).map(({ on, doubt }) => ({ status: stepOf(on).status, doubt }));
    const blocked = earlier.some(({ status, doubt }) => !doubt && ['failed', 'blocked'].includes(status));
    const own = closed.get(component) ?? [];
    const writes = component.writes.map((write) => {
      const stuck = own.filter((cycle) => closingOf(cycle).gate.writes.includes(write));
      const status = worstOf(stuck.map((cycle): Status => (isCertain(cycle) ? 'failed' : 'undetermined')));
      return drilled(write, status, 'cold', hooks, snapshot);
    });
    const findings = findingsOn(component, own, snapshot);
    const status = worstOf([statusOf(findings), blocked ? 'blocked' : 'passed']);
    const step: Step = { phase: 'morning', title: component.title, status, writes, findings };
    steps.set(component, step);
    return step;
  };
  for (const component of components.all) stepOf(component);
  return [...steps]
    .filter(([{ guessed }, { findings }]) => !guessed || findings.length > 0)
    .map(([{ workload }, step]) => ({ step, workload }));
}
