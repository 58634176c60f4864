import { setTimeout as sleep } from 'node:timers/promises';
import pino, { type Logger } from 'pino';

export type { Logger };

/** About 25,000 lines. Warnings, which include every fail-open, have three times that much room to themselves. */
const ROUTINE_BACKLOG_BYTES = 8 * 1024 * 1024;
const BACKLOG_BYTES = 4 * ROUTINE_BACKLOG_BYTES;
const ROUTINE = /^\{"level":"(debug|info)"/;
/** How long an exit waits for the reader to take what is queued. */
const FLUSH_MS = 2000;
const FLUSH_POLL_MS = 10;

/**
 * JSON lines on standard output. A stalled pipe never holds up a request: lines queue, and past a bound are dropped.
 * Not pino's own destination, which retries such a pipe for ever at exit and says nothing of lines after it has closed.
 */
export class Log {
  readonly logger: Logger;
  #queued = 0;

  constructor(level: string, onDrop: () => void) {
    const { stdout } = process;
    // Each write hears of its own failure, and none is a reason to stop serving.
    stdout.removeAllListeners('error').on('error', () => {});
    const written = (error: Error | null | undefined): void => {
      this.#queued--;
      if (error) onDrop();
    };
    const write = (line: string): void => {
      const backlog = stdout.writableLength;
      if (backlog > BACKLOG_BYTES || (backlog > ROUTINE_BACKLOG_BYTES && ROUTINE.test(line))) {
        onDrop();
        return;
      }
      this.#queued++;
      stdout.write(line, written);
    };
    const formatters = { level: (name: string) => ({ level: name }) };
    this.logger = pino({ level, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters }, { write });
  }

  /** Resolves, within a bounded time, with the number of lines that are still unwritten. */
  async flush(): Promise<number> {
    for (let waited = 0; this.#queued > 0 && waited < FLUSH_MS; waited += FLUSH_POLL_MS) await sleep(FLUSH_POLL_MS);
    return this.#queued;
  }
}
