import { formatDuration } from '../durations.ts';
import { decide, isOpen } from './decide.ts';
import { CONTROLLER_WRITES_RULE } from './own-namespace.ts';
import type { Rule } from './rule.ts';

export interface Explanation {
  /** `slow` is a healthy engine that is taking its time; `proxy-unreachable` is decided by the API server alone. */
  state: 'healthy' | 'slow' | 'cold' | 'down' | 'proxy-unreachable';
  verdict: 'passed' | 'failed_open' | 'failed_closed';
  rule?: string;
  /** How long into the state some rule stays open. */
  for?: string;
  /** When that ends, whatever the state. */
  until?: string;
  /** How long a slow request waits before it is admitted. */
  after?: string;
}

/** How the mirrors register a request with the API server. */
export type Registration =
  /** It is the controller's write of one of its own objects, and is sent nowhere. */
  | { entry: 'none' }
  | { entry: 'ordinary' }
  /** The API server admits it while the proxy is unreachable. */
  | { entry: 'lifeline'; rule: string };

function admitted(state: Explanation['state'], rule: string): Explanation {
  return { state, verdict: 'failed_open', rule, for: 'unlimited' };
}

/** When the last of these rules ends, if each has an end. */
function endOf(rules: readonly Rule[]): Pick<Explanation, 'until'> {
  const latest = Math.max(...rules.map((rule) => rule.until ?? Number.POSITIVE_INFINITY));
  return Number.isFinite(latest) ? { until: new Date(latest).toISOString() } : {};
}

function duringOutage(state: 'cold' | 'down', matching: readonly Rule[]): Explanation {
  const situation = { kind: state, forMs: 0 };
  const verdict = decide(situation, matching, 'fail');
  if (verdict.outcome === 'failed_closed') return { state, verdict: 'failed_closed' };
  const open = matching.filter((rule) => isOpen(rule, situation));
  const longest = Math.max(...open.map((rule) => rule.maxDuration));
  return {
    state,
    verdict: 'failed_open',
    rule: verdict.rule,
    for: Number.isFinite(longest) ? formatDuration(longest) : 'unlimited',
    ...endOf(open.filter((rule) => rule.maxDuration === longest)),
  };
}

function whenSlow(matching: readonly Rule[]): Explanation {
  const forMs = Math.min(...matching.map((rule) => rule.orSlowerThan ?? Number.POSITIVE_INFINITY));
  const verdict = decide({ kind: 'slow', forMs }, matching, 'fail');
  if (verdict.outcome === 'failed_closed') return { state: 'slow', verdict: 'passed' };
  const end = endOf(matching.filter((rule) => rule.orSlowerThan === forMs));
  return { state: 'slow', verdict: 'failed_open', rule: verdict.rule, after: formatDuration(forMs), ...end };
}

/** A request that the API server sends to the engine itself meets no rule, and does not need the proxy. */
export const DIRECT_STATES: readonly Explanation[] = [
  { state: 'healthy', verdict: 'passed' },
  { state: 'slow', verdict: 'passed' },
  { state: 'cold', verdict: 'failed_closed' },
  { state: 'down', verdict: 'failed_closed' },
  { state: 'proxy-unreachable', verdict: 'passed' },
];

/** For a fail-closed webhook. On an `ignore` route every failure is admitted. */
export function explainStates(matching: readonly Rule[], registration: Registration): Explanation[] {
  const states: Explanation[] = [
    { state: 'healthy', verdict: 'passed' },
    whenSlow(matching),
    duringOutage('cold', matching),
    duringOutage('down', matching),
    registration.entry === 'lifeline'
      ? admitted('proxy-unreachable', registration.rule)
      : { state: 'proxy-unreachable', verdict: 'failed_closed' },
  ];
  return registration.entry === 'none' ? states.map(({ state }) => admitted(state, CONTROLLER_WRITES_RULE)) : states;
}
