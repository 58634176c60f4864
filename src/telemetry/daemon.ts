import type { Logger } from 'pino';
import { Registry } from 'prom-client';
import type { Config } from '../config/config.ts';
import type { Reloader } from '../config/reload.ts';
import type { ClusterOptions } from '../kube/credentials.ts';
import { Log } from './log.ts';
import { processMetrics } from './metrics.ts';

export interface DaemonOptions extends ClusterOptions {
  config: string;
  configMap?: string;
}

type Reloadable<Loaded> = { reload(loaded: Loaded, digest: string): void; reloadError?: string };

/** What `serve` and `controller` share: a logger, a registry, reloads and a stop signal. */
export class Daemon {
  readonly registry = new Registry();
  readonly log: Logger;
  readonly #output: Log;
  readonly #metrics = processMetrics(this.registry);

  constructor(config: Config) {
    this.#output = new Log(config.logLevel, () => this.#metrics.droppedLogLines.inc());
    this.log = this.#output.logger;
  }

  /** A connection to a dead peer may still be trying to open, and nothing waits for it. */
  async exit(): Promise<never> {
    const lost = await this.#output.flush();
    if (lost > 0)
      process.stderr.write(`blackstart: ${lost} log lines were lost, because nothing read standard output\n`);
    process.exit();
  }

  follow<Loaded extends { config: Config }>(reloader: Reloader<Loaded>, target: Reloadable<Loaded>): void {
    const { reloads } = this.#metrics;
    void reloader.follow({
      apply: (loaded, digest) => {
        target.reload(loaded, digest);
        this.log.level = loaded.config.logLevel;
        reloads.inc({ result: 'success' });
        this.#metrics.lastReloadSuccessful = true;
        this.log.info('reloaded');
      },
      failed: (cause) => {
        target.reloadError = cause;
        reloads.inc({ result: 'failure' });
        this.#metrics.lastReloadSuccessful = false;
        this.log.error({ cause }, 'reload failed; the last good configuration stays in force');
      },
    });
  }
}

/** Resolves at the first SIGTERM or SIGINT. A second one ends the process at once. */
export function stopSignal(): Promise<void> {
  return new Promise((resolve) => {
    const stop = (): void => {
      process.off('SIGTERM', stop).off('SIGINT', stop);
      resolve();
    };
    process.on('SIGTERM', stop).on('SIGINT', stop);
  });
}
