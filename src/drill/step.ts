import type { BootWrite } from '../doctor/boot/write.ts';
import { clean } from '../doctor/diagnose.ts';
import type { Finding } from '../doctor/finding.ts';
import type { Hook } from '../doctor/hooks.ts';
import type { Admission } from '../doctor/read/pod-trial.ts';
import type { Snapshot } from '../doctor/snapshot.ts';
import { type EngineState, type Outcome, outcomesOf } from './outcome.ts';

/** Worst first. `blocked` is a step that is sound in itself, and comes after one that fails. */
const STATUSES = ['failed', 'blocked', 'undetermined', 'warning', 'passed'] as const;
export type Status = (typeof STATUSES)[number];

export interface DrilledWrite {
  operation: string;
  resource: string;
  /** Empty for a cluster-scoped object. */
  namespace: string;
  name: string;
  user: string;
  status: Status;
  engineDown: Outcome;
  proxyDown: Outcome;
}

export interface Step {
  phase: 'day' | 'evening' | 'morning';
  title: string;
  status: Status;
  writes: DrilledWrite[];
  /** What admission says to its pod while the engines are healthy. */
  dryRun?: Admission;
  findings: Finding[];
}

export function worstOf(statuses: readonly Status[]): Status {
  return STATUSES.find((each) => statuses.includes(each)) ?? 'passed';
}

export function statusOf(findings: readonly Finding[]): Status {
  return worstOf(findings.map(({ severity }) => (severity === 'error' ? 'failed' : severity)));
}

function cleanOutcome({ verdict, by, needs }: Outcome): Outcome {
  return { verdict, by: by.map((each) => clean(each)), needs: needs.map((each) => clean(each)) };
}

export function drilled(
  write: BootWrite,
  status: Status,
  state: EngineState,
  hooks: readonly Hook[],
  snapshot: Snapshot,
): DrilledWrite {
  const { engineDown, proxyDown } = outcomesOf(write, state, hooks, snapshot);
  return {
    operation: write.operation,
    resource: write.target,
    namespace: clean(write.namespace),
    name: clean(write.name),
    user: clean(write.user),
    status,
    engineDown: cleanOutcome(engineDown),
    proxyDown: cleanOutcome(proxyDown),
  };
}
