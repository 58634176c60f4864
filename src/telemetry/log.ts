import pino, { type Logger } from 'pino';

export type { Logger };

/** About 25,000 lines. Warnings, which include every fail-open, have three times that much room to themselves. */
const ROUTINE_BACKLOG_BYTES = 8 * 1024 * 1024;
const BACKLOG_BYTES = 4 * ROUTINE_BACKLOG_BYTES;
const ROUTINE = /^\{"level":"(debug|info)"/;

/** JSON lines on standard output. A stalled reader never holds up a request: lines queue, and past a bound are dropped. */
export function createLogger(level: string, onDrop: () => void): Logger {
  const output = pino.destination({ fd: 1, sync: false });
  let backlog = 0;
  output.on('write', (bytes: number) => {
    backlog -= bytes;
  });
  output.on('drain', () => {
    backlog = 0;
  });
  output.on('error', onDrop);
  const write = (line: string): void => {
    if (backlog > BACKLOG_BYTES || (backlog > ROUTINE_BACKLOG_BYTES && ROUTINE.test(line))) {
      onDrop();
      return;
    }
    backlog += line.length;
    output.write(line);
  };
  const formatters = { level: (name: string) => ({ level: name }) };
  return pino({ level, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters }, { write });
}
