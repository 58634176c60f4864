import { DIRECT_PREFIX } from '../src/plan/names.ts';

export interface Panel {
  title: string;
  description: string;
  /** PromQL by legend. */
  queries: Record<string, string>;
  /** Of the row's 24 columns. */
  width: number;
  unit?: string;
  /** Shows the latest value, in the colour of the last step that it has reached. */
  stat?: { steps: [from: number | null, colour: string][]; words?: string[] };
}

const ENGINE = 'engine=~"$engine"';
const rate = (series: string, by: string): string => `sum by (${by}) (rate(${series}[$__rate_interval]))`;
const p99 = (metric: string, labels: string): string =>
  `histogram_quantile(0.99, ${rate(`${metric}_bucket{${labels}}`, 'engine, le')})`;
const PASSED = `${ENGINE},outcome="passed"`;
const DIRECT = `name=~"${DIRECT_PREFIX}*"`;
const step = (name: string): string => `max(blackstart_last_outage_timestamp_seconds{step="${name}"})`;
const failOpens = (by: string): string =>
  `round(sum by (${by}) (increase(blackstart_fail_open_total{${ENGINE}}[$__range])))`;
const LAST_OUTAGE_IS_UNDERCOUNTED = `max(blackstart_last_outage_undercounted) + sum(blackstart_last_outage_gaps{kind=~"mirror-behind|no-controller|replica-unread"}) > 0 unless time() - ${step('in_force')} > $__range_s`;
const UNDERCOUNTED = `max(max_over_time(blackstart_fail_open_undercounted[$__range])) > 0 or (${LAST_OUTAGE_IS_UNDERCOUNTED})`;
const named = (query: string, name: string): string => `label_replace(${query}, "name", "${name}", "", "")`;
const NEUTRAL: Panel['stat'] = { steps: [[null, 'blue']] };
const BAD_ABOVE_ZERO: Panel['stat'] = {
  steps: [
    [null, 'green'],
    [1, 'red'],
  ],
};
const GOOD_AT_ONE: NonNullable<Panel['stat']>['steps'] = [
  [null, 'red'],
  [1, 'green'],
];

export const ROWS: Record<string, Panel[]> = {
  Enforcement: [
    {
      title: 'Is policy in force now?',
      description:
        'Yes while every replica finds the engine healthy, the API server reaches the proxy, and no mirror is missing or stale.',
      queries: {
        enforced: [
          `min(blackstart_engine_state{${ENGINE},state="healthy"})`,
          `(1 - max(blackstart_canary_missed{${ENGINE}}))`,
          `(1 - (max(blackstart_mirror_problem{${ENGINE},problem!="unparked"}) or vector(0)))`,
          `(min(blackstart_proxy_reachable{${ENGINE}}) or vector(1)) or vector(0)`,
        ].join(' * '),
      },
      width: 6,
      stat: { steps: GOOD_AT_ONE, words: ['No, or not known', 'Yes'] },
    },
    {
      title: 'Would a restart work?',
      description:
        "By the controller's last drill. With no data, it cannot tell. `blackstart status` names the step that does not pass.",
      queries: { safe: 'min(blackstart_restart_safe)' },
      width: 6,
      stat: { steps: GOOD_AT_ONE, words: ['No', 'Yes'] },
    },
    {
      title: 'What got in unchecked?',
      description:
        'Webhook calls that failed open in the chosen time, in the proxy or in the API server. One write can make several. `blackstart report --all` lists the writes, and says what is not known.',
      queries: {
        '{{name}}': `${named(`${failOpens('')} and (${UNDERCOUNTED})`, 'at least')} or on () ${named(failOpens(''), 'in all')}`,
        '{{rule}}': `${failOpens('rule')} > 0`,
      },
      width: 12,
      stat: {
        steps: [
          [null, 'green'],
          [1, 'orange'],
        ],
      },
    },
  ],
  'Last outage': [
    {
      title: 'Steps',
      description:
        "From the controller's record, so a night is here even if Prometheus slept. A step is left out if that part never went away, or is not back.",
      queries: { '{{step}}': 'sort(max by (step) (blackstart_last_outage_timestamp_seconds)) * 1000' },
      width: 8,
      unit: 'dateTimeAsLocalNoDateIfToday',
      stat: NEUTRAL,
    },
    {
      title: 'Duration',
      description: 'How long policy was not known to be in force, and how much of that came after the first node.',
      queries: {
        'in all': 'max(blackstart_last_outage_duration_seconds)',
        'cold start': `${step('in_force')} - ${step('first_node')}`,
      },
      width: 4,
      unit: 's',
      stat: NEUTRAL,
    },
    {
      title: 'Admitted unchecked, by rule',
      description: '`lifeline` is what the API server admitted alone. `blackstart report --all` lists the writes.',
      queries: { '{{rule}}': 'max by (rule) (blackstart_last_outage_fail_opens)' },
      width: 6,
      stat: NEUTRAL,
    },
    {
      title: 'Aftermath',
      description: 'Findings appear once the sweep has ended. A gap is a time for which the record is incomplete.',
      queries: {
        findings: 'max(blackstart_last_outage_findings)',
        woken: 'max(blackstart_last_outage_woken)',
        allowances: 'max(blackstart_last_outage_allowances)',
        gaps: 'sum(max by (kind) (blackstart_last_outage_gaps))',
      },
      width: 6,
      stat: NEUTRAL,
    },
  ],
  Requests: [
    {
      title: 'Fail-opens',
      description: 'Those of a cold start appear when they are first scraped.',
      queries: { '{{rule}} ({{reason}})': `${rate(`blackstart_fail_open_total{${ENGINE}}`, 'rule, reason')} > 0` },
      width: 6,
      unit: 'reqps',
    },
    {
      title: 'Refusals',
      description: "Requests that the proxy itself denied or rejected. A policy's own denial counts as passed.",
      queries: {
        '{{engine}} {{outcome}}': rate(
          'blackstart_requests_total{outcome=~"failed_closed|invalid"}',
          'engine, outcome',
        ),
      },
      width: 6,
      unit: 'reqps',
    },
    {
      title: 'Requests by outcome',
      description: 'All requests that reached the proxy.',
      queries: { '{{outcome}}': rate(`blackstart_requests_total{${ENGINE}}`, 'outcome') },
      width: 6,
      unit: 'reqps',
    },
    {
      title: 'Replicas by engine state',
      description: 'Each replica judges the engine for itself.',
      queries: { '{{engine}} {{state}}': `sum by (engine, state) (blackstart_engine_state{${ENGINE}})` },
      width: 6,
    },
  ],
  'Straight to the engine': [
    {
      title: 'Route',
      description:
        "Under `covered` the proxy sees only what a rule could admit, and its panels leave tenants' requests out.",
      queries: { '{{engine}}': `max by (engine) (blackstart_mirror_direct{${ENGINE}})` },
      width: 4,
      stat: { steps: [[null, 'blue']], words: ['all', 'covered'] },
    },
    {
      title: 'Direct requests',
      description: "By the code of the verdict. Needs the API server's metrics, which do not tell engines apart.",
      queries: { '{{code}}': rate(`apiserver_admission_webhook_request_total{${DIRECT}}`, 'code') },
      width: 7,
      unit: 'reqps',
    },
    {
      title: 'Direct calls that failed',
      description: 'The engine gave no answer. The request was refused, or admitted if the source has Ignore.',
      queries: {
        refused: rate(`apiserver_admission_webhook_rejection_count{${DIRECT},error_type="calling_webhook_error"}`, ''),
        'admitted unchecked': `${rate(`apiserver_admission_webhook_fail_open_count{${DIRECT}}`, '')} or vector(0)`,
      },
      width: 7,
      unit: 'reqps',
    },
    {
      title: 'Direct calls, 99th percentile',
      description: 'As the API server times them.',
      queries: {
        '{{type}}': `histogram_quantile(0.99, ${rate(`apiserver_admission_webhook_admission_duration_seconds_bucket{${DIRECT}}`, 'type, le')})`,
      },
      width: 6,
      unit: 's',
    },
  ],
  Latency: [
    {
      title: 'Added latency',
      description:
        "A passed request's mean time in the proxy, less its wait for the engine. The extra network hop is not seen here.",
      queries: {
        '{{engine}}': `(${rate(`blackstart_request_duration_seconds_sum{${PASSED}}`, 'engine')} - ${rate(`blackstart_engine_duration_seconds_sum{${ENGINE}}`, 'engine')}) / ${rate(`blackstart_engine_duration_seconds_count{${ENGINE}}`, 'engine')}`,
      },
      width: 12,
      unit: 's',
    },
    {
      title: '99th percentile',
      description: 'Of passed requests.',
      queries: {
        '{{engine}} in all': p99('blackstart_request_duration_seconds', PASSED),
        '{{engine}} alone': p99('blackstart_engine_duration_seconds', ENGINE),
      },
      width: 12,
      unit: 's',
    },
  ],
  'Mirrors and certificates': [
    {
      title: 'Sources with a problem',
      description: 'Unparked can block a cold start. Unmirrored and stale leave policies unenforced.',
      queries: {
        '{{problem}}': `sum by (problem) (max by (problem, kind, source) (blackstart_mirror_problem{${ENGINE}}))`,
      },
      width: 8,
      stat: BAD_ABOVE_ZERO,
    },
    {
      title: 'Upkeep',
      description: 'Whether a controller leads, and whether the files on disk would let the pods start again.',
      queries: {
        controller: 'max(blackstart_controller_leader) or vector(0)',
        config: 'min(blackstart_config_last_reload_successful)',
      },
      width: 6,
      stat: { steps: GOOD_AT_ONE, words: ['Broken', 'OK'] },
    },
    {
      title: 'Certificates expire in',
      description: 'The controller renews its own at half life.',
      queries: { '{{certificate}}': 'min by (certificate) (blackstart_certificate_expiry_timestamp_seconds) - time()' },
      width: 10,
      unit: 's',
      stat: {
        steps: [
          [null, 'red'],
          [14 * 86_400, 'green'],
        ],
      },
    },
  ],
  'Coming back': [
    {
      title: 'Sweep findings',
      description: 'Running pods that were admitted unchecked and need attention. `blackstart report` lists them.',
      queries: {
        '{{verdict}}': 'max by (verdict) (blackstart_sweep_findings)',
        'sweep pending': 'max(blackstart_sweep_pending)',
      },
      width: 12,
      stat: BAD_ABOVE_ZERO,
    },
    {
      title: 'Woken',
      description: 'Totals since each controller replica started.',
      queries: { '{{result}}': 'sum by (result) (blackstart_wake_total)' },
      width: 12,
    },
  ],
};
