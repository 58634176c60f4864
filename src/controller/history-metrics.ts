import type { Registry } from 'prom-client';
import { type Figures, figuresOf } from '../history/figures.ts';
import type { Outage } from '../history/outage.ts';
import { type Sample, sampledGauge } from '../telemetry/process-metrics.ts';

const STEPS = {
  last_in_force: 'lastInForceAt',
  first_node: 'firstNodeAt',
  proxy_back: 'proxyBackAt',
  engine_back: 'engineBackAt',
  in_force: 'endedAt',
} as const;

/** Read from the stored record, so that a Prometheus which slept through the outage still learns of it. */
export function registerHistoryMetrics(registry: Registry, lastOutage: () => Outage | undefined): void {
  const gauge = (name: string, help: string, label: string[], samples: (last: Figures) => Sample[]): void =>
    sampledGauge(registry, name, help, label, () => {
      const last = lastOutage();
      return last ? samples(figuresOf(last, Date.now())) : [];
    });
  const single = (name: string, help: string, value: (last: Figures) => number): void =>
    gauge(name, help, [], (last) => [[{}, value(last)]]);

  gauge('blackstart_last_outage_timestamp_seconds', 'When each step of the last outage came.', ['step'], (last) =>
    Object.entries(STEPS).flatMap(([step, field]): Sample[] =>
      last[field] ? [[{ step }, Date.parse(last[field]) / 1000]] : [],
    ),
  );
  gauge(
    'blackstart_last_outage_fail_opens',
    'What the proxy admitted unchecked in the last outage.',
    ['rule'],
    (last) => last.byRule.map(({ rule, count }) => [{ rule }, count]),
  );
  gauge(
    'blackstart_last_outage_gaps',
    'Times in the last outage for which its record is incomplete.',
    ['kind'],
    (last) =>
      ['proxy-unreachable', 'no-controller', 'replica-unread', 'dropped'].map((kind) => [
        { kind },
        last.gaps.filter((gap) => gap.kind === kind).length,
      ]),
  );
  single(
    'blackstart_last_outage_duration_seconds',
    'How long policy was not known to be in force.',
    (last) => last.unenforcedSeconds,
  );
  single(
    'blackstart_last_outage_allowances',
    'Allowances that were in force in the last outage.',
    (last) => last.allowances.length,
  );
  single(
    'blackstart_last_outage_woken',
    'Workloads that were woken after the last outage.',
    (last) => last.woken.count,
  );
  gauge('blackstart_last_outage_findings', "The sweep's findings from the last outage.", [], ({ findings }) =>
    findings ? [[{}, findings.count]] : [],
  );
}
