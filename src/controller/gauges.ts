import type { Registry } from 'prom-client';
import { type Figures, figuresOf } from '../history/store/figures.ts';
import { GAP_KINDS } from '../history/store/gap.ts';
import type { Outage } from '../history/store/outage.ts';
import { type SweepRecord, VERDICTS } from '../recovery/findings.ts';
import { gauge, gaugeBy } from '../telemetry/metrics.ts';
import type { ApiServerCounts } from './api-server-counts.ts';
import type { TermContext } from './enforcement.ts';
import type { View } from './view.ts';

/** What one replica knows at a scrape. Only the leader has a term's tester and records. */
type ControllerState = { leading: boolean; view: View; counts?: ApiServerCounts } & Partial<TermContext>;

const STEPS = {
  last_in_force: 'lastInForceAt',
  first_node: 'firstNodeAt',
  proxy_back: 'proxyBackAt',
  engine_back: 'engineBackAt',
  in_force: 'endedAt',
} as const;

/** From the stored record, so that a Prometheus which slept through the outage still learns of it. */
function registerLastOutage(registry: Registry, last: () => Outage | undefined): void {
  const figures = (): Figures[] => [last()].flatMap((outage) => (outage ? figuresOf(outage, Date.now()) : []));
  const one = (name: string, help: string, read: (outage: Figures) => number | undefined): void =>
    gauge(registry, name, help, () => figures().map(read)[0]);
  const by = (label: string, name: string, help: string, read: (outage: Figures) => [string, number][]): void =>
    gaugeBy(registry, name, help, label, () => figures().flatMap(read));
  by('step', 'blackstart_last_outage_timestamp_seconds', 'When each step of the last outage came.', (outage) =>
    Object.entries(STEPS).flatMap(([step, key]) => (outage[key] ? [[step, Date.parse(outage[key]) / 1000]] : [])),
  );
  by('rule', 'blackstart_last_outage_fail_opens', "The last outage's fail-opens.", ({ byRule }) =>
    byRule.map(({ rule, count }) => [rule, count]),
  );
  by(
    'kind',
    'blackstart_last_outage_gaps',
    'Times in the last outage for which its record is incomplete.',
    ({ gaps }) => GAP_KINDS.map((kind) => [kind, gaps.filter((gap) => gap.kind === kind).length]),
  );
  one(
    'blackstart_last_outage_duration_seconds',
    'How long policy was not known to be in force.',
    (outage) => outage.unenforcedSeconds,
  );
  one(
    'blackstart_last_outage_allowances',
    'Allowances that were in force in the last outage.',
    ({ allowances }) => allowances.length,
  );
  one(
    'blackstart_last_outage_undercounted',
    '1 if what the API servers admitted alone in the last outage is a lower bound.',
    ({ undercounted }) => Number(undercounted !== null),
  );
  one('blackstart_last_outage_woken', 'Workloads that were woken after the last outage.', ({ woken }) => woken.count);
  one(
    'blackstart_last_outage_findings',
    "The sweep's findings from the last outage.",
    ({ findings }) => findings?.count,
  );
}

export function registerControllerState(registry: Registry, state: () => ControllerState): void {
  const parked = 'ValidatingAdmissionPolicies that select by the parking key, and so enforce nothing.';
  gauge(registry, 'blackstart_parked_admission_policies', parked, () => state().view.parkedPolicies?.length);
  gauge(registry, 'blackstart_controller_leader', '1 on the replica that leads.', () => state().leading);
  const reachable = 'Whether the API server reaches the proxy. From the leader only.';
  gaugeBy(registry, 'blackstart_proxy_reachable', reachable, 'engine', () =>
    [...(state().tester?.latest ?? [])].map(([engine, { reached }]) => [engine, reached]),
  );
  const safe = 'Whether the last drill passed. Absent while it cannot tell. From the leader only.';
  gauge(registry, 'blackstart_restart_safe', safe, () => {
    const { result = 'undetermined' } = state().drills?.last ?? {};
    return result === 'undetermined' ? undefined : result === 'passed';
  });
  const undercounted = "1 while the API servers' fail-opens cannot all be read. From the leader only.";
  gauge(registry, 'blackstart_fail_open_undercounted', undercounted, () => {
    const round = state().counts?.round;
    return round && round.problem !== undefined;
  });
  const sweep = (): Partial<SweepRecord> => state().records?.sweep ?? {};
  const found = 'Existing pods that were admitted unchecked and need attention.';
  gaugeBy(registry, 'blackstart_sweep_findings', found, 'verdict', () =>
    VERDICTS.map((verdict) => [verdict, sweep().findings?.filter((each) => each.verdict === verdict).length ?? 0]),
  );
  const pending = '1 while pods that may have been admitted unchecked await their check.';
  gauge(registry, 'blackstart_sweep_pending', pending, () => sweep().uncheckedSince !== undefined);
  registerLastOutage(registry, () => state().records?.history?.outages.at(-1));
}
