import type { ClientRequest } from 'node:http';
import { TICK_MS } from './durations.ts';

const listeners = new Set<() => void>();

function beat(): void {
  for (const listener of listeners) listener();
}

// Timers run before sockets are read. After a busy moment, what has come must be seen before it is judged late.
setInterval(() => setImmediate(beat), TICK_MS).unref();

/**
 * Calls `listener` every TICK_MS, until the returned function is called. All periodic work shares one timer, because
 * waking an idle process costs more than any of that work.
 */
export function onHeartbeat(listener: () => void): () => void {
  listeners.add(listener);
  return () => {
    listeners.delete(listener);
  };
}

/** Resolves at the beat nearest to `ms` after the last one. It does not keep the process alive. */
export function beatAfter(ms: number): Promise<void> {
  let beatsLeft = Math.round(ms / TICK_MS);
  return new Promise((resolve) => {
    const stop = onHeartbeat(() => {
      if (--beatsLeft > 0) return;
      stop();
      resolve();
    });
  });
}

/** Ends a request that is still open after `ms`. Counted in heartbeats, so a pause of this process is not taken for the server's. */
export function destroyAfter(request: ClientRequest, ms: number): void {
  void beatAfter(ms).then(() => {
    if (!request.destroyed) request.destroy(new Error(`no answer within ${ms / 1000} s`));
  });
}
