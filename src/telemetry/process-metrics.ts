import { Counter, collectDefaultMetrics, Gauge, type Registry } from 'prom-client';
import { sampleLoopLag } from './loop-lag.ts';

/** prom-client's monitor of the event loop cannot be turned off. */
const RARELY_MS = 3_600_000;

export type Sample = [labels: Record<string, string>, value: number];

/** A gauge that is read from the program's state at each scrape, so that no series outlives its subject. */
export function sampledGauge(
  registry: Registry,
  name: string,
  help: string,
  labelNames: string[],
  sample: () => Sample[],
): void {
  new Gauge({
    name,
    help,
    labelNames,
    registers: [registry],
    collect(): void {
      this.reset();
      for (const [labels, value] of sample()) this.set(labels, value);
    },
  });
}

/** What `serve` and `controller` both report. */
export class ProcessMetrics {
  readonly reloads: Counter<'result'>;
  readonly lastReloadSuccessful: Gauge;
  readonly droppedLogLines: Counter;

  constructor(registry: Registry) {
    const registers = [registry];
    collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: RARELY_MS });
    sampleLoopLag(registry);
    this.reloads = new Counter({
      name: 'blackstart_config_reloads_total',
      help: 'Reloads of the config and of the certificates that it names.',
      labelNames: ['result'],
      registers,
    });
    for (const result of ['success', 'failure']) this.reloads.inc({ result }, 0);
    this.lastReloadSuccessful = new Gauge({
      name: 'blackstart_config_last_reload_successful',
      help: '0 while the files on disk are unusable and the last good ones stay in force.',
      registers,
    });
    this.lastReloadSuccessful.set(1);
    this.droppedLogLines = new Counter({
      name: 'blackstart_log_lines_dropped_total',
      help: 'Log lines lost because their reader stalled or closed.',
      registers,
    });
  }
}
