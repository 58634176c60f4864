import { createHistogram } from 'node:perf_hooks';
import { Gauge, type Registry } from 'prom-client';
import { onHeartbeat } from '../heartbeat.ts';
import { TICK_MS } from '../verdict/health.ts';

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
    for (const { gauge, read } of gauges) gauge.set(read() / NS_PER_SECOND);
    lag.reset();
  };
  const gauges = statistics.map(([statistic, words, read]) => {
    const name = `nodejs_eventloop_lag_${statistic}_seconds`;
    const help = `The ${words} of the event loop's delays since the last scrape.`;
    registry.removeSingleMetric(name);
    return { gauge: new Gauge({ name, help, registers: [registry], collect }), read };
  });
}
