import { createHistogram } from 'node:perf_hooks';
import { Counter, collectDefaultMetrics, Gauge, type Registry } from 'prom-client';
import { TICK_MS } from '../durations.ts';
import { onHeartbeat } from '../heartbeat.ts';
import { SOURCE_PROBLEMS, type SourceStatus } from '../plan/assess.ts';

const NS_PER_MS = 1e6;
const NS_PER_SECOND = 1e9;

/** Puts the lateness of the heartbeat in prom-client's gauges of event loop lag, whose own timer takes a tenth of idle CPU. */
export function sampleLoopLag(registry: Registry): void {
  const lag = createHistogram();
  let beatAt: number | undefined;
  onHeartbeat(() => {
    const now = performance.now();
    // The histogram takes only positive integers.
    if (beatAt !== undefined) lag.record(Math.max(Math.round((now - beatAt - TICK_MS) * NS_PER_MS), 1));
    beatAt = now;
  });

  const statistics: [string, string, () => number][] = [
    ['min', 'minimum', () => lag.min],
    ['max', 'maximum', () => lag.max],
    ['mean', 'mean', () => lag.mean],
    ['stddev', 'standard deviation', () => lag.stddev],
    ['p50', '50th percentile', () => lag.percentile(50)],
    ['p90', '90th percentile', () => lag.percentile(90)],
    ['p99', '99th percentile', () => lag.percentile(99)],
  ];
  const collect = (): void => {
    if (lag.count === 0) return;
    for (const { series, read } of gauges) series.set(read() / NS_PER_SECOND);
    lag.reset();
  };
  const gauges = statistics.map(([statistic, words, read]) => {
    const name = `nodejs_eventloop_lag_${statistic}_seconds`;
    const help = `The ${words} of the event loop's delays since the last scrape.`;
    registry.removeSingleMetric(name);
    return { series: new Gauge({ name, help, registers: [registry], collect }), read };
  });
}

/** prom-client's monitor of the event loop cannot be turned off. */
const RARELY_MS = 3_600_000;

/** Undefined leaves the series out. */
type Reading = number | boolean | undefined;
export type Sample = [labels: Record<string, string>, value: Reading];

/** A gauge that is read from the program's state at each scrape, so that no series outlives its subject. */
export function sampledGauge(
  registry: Registry,
  name: string,
  help: string,
  labels: string[],
  read: () => Sample[],
): void {
  function collect(this: Gauge): void {
    this.reset();
    // A reset leaves a gauge that has no labels at 0.
    if (labels.length === 0) this.remove({});
    for (const [series, value] of read()) if (value !== undefined) this.set(series, Number(value));
  }
  new Gauge({ name, help, labelNames: labels, registers: [registry], collect });
}

export function gauge(registry: Registry, name: string, help: string, read: () => Reading): void {
  sampledGauge(registry, name, help, [], () => [[{}, read()]]);
}

export function gaugeBy(
  registry: Registry,
  name: string,
  help: string,
  label: string,
  read: () => [string, Reading][],
): void {
  sampledGauge(registry, name, help, [label], () => read().map(([key, value]) => [{ [label]: key }, value]));
}

/** What `serve` and `controller` both report. */
export function processMetrics(registry: Registry) {
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: RARELY_MS });
  sampleLoopLag(registry);
  const results = [{ result: 'success' }, { result: 'failure' }];
  const reloads = 'Reloads of the config and of the certificates that it names.';
  const dropped = 'Log lines lost because their reader stalled or closed.';
  const metrics = {
    reloads: counter(registry, 'blackstart_config_reloads_total', reloads, results),
    droppedLogLines: counter(registry, 'blackstart_log_lines_dropped_total', dropped, []),
    lastReloadSuccessful: true,
  };
  const help = '0 while the files on disk are unusable and the last good ones stay in force.';
  gauge(registry, 'blackstart_config_last_reload_successful', help, () => metrics.lastReloadSuccessful);
  return metrics;
}

/** Its series exist from the start, at zero. */
export function counter(registry: Registry, name: string, help: string, series: Record<string, string>[]): Counter {
  const made = new Counter({ name, help, labelNames: Object.keys(series[0] ?? {}), registers: [registry] });
  for (const labels of series) made.inc(labels, 0);
  return made;
}

/** Both processes report these, since either may be the one that is down. */
export function registerSourceMetrics(registry: Registry, sources: () => SourceStatus[]): void {
  const help = '1 while a source webhook configuration or its mirror has this problem.';
  sampledGauge(registry, 'blackstart_mirror_problem', help, ['engine', 'kind', 'source', 'problem'], () =>
    sources().flatMap(({ engine, kind, name, inPlace, problems }) =>
      // In place, stale entries skip no policy.
      SOURCE_PROBLEMS.map(
        (problem): Sample => [
          { engine, kind, source: name, problem },
          problem in problems && !(inPlace && problem === 'stale'),
        ],
      ),
    ),
  );
  const direct = '1 while a mirror has entries that call the engine itself, whose requests the proxy never sees.';
  sampledGauge(registry, 'blackstart_mirror_direct', direct, ['engine', 'kind', 'source'], () =>
    sources().map(({ engine, kind, name, route }) => [{ engine, kind, source: name }, route === 'covered']),
  );
  const failing = "1 while a mirror's entries call the engine itself, because the proxy is away.";
  sampledGauge(registry, 'blackstart_mirror_failover', failing, ['engine', 'kind', 'source'], () =>
    sources().map(({ engine, kind, name, failover }) => [{ engine, kind, source: name }, failover]),
  );
}

/** `expiries` gives milliseconds by certificate, and undefined for one that is not in use. */
export function registerCertificateExpiry(
  registry: Registry,
  expiries: () => Record<string, number | undefined>,
): void {
  gaugeBy(
    registry,
    'blackstart_certificate_expiry_timestamp_seconds',
    'When a certificate expires.',
    'certificate',
    () => Object.entries(expiries()).map(([certificate, ms]) => [certificate, ms ? ms / 1000 : undefined]),
  );
}
