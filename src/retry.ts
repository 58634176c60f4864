import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';

/** Well inside the 90 s after which the controller's reports count as overdue. */
const LONGEST_MS = 30_000;

/** The failures in a row of one task or work item, and the wait that they have earned it. */
export class Backoff {
  failures = 0;
  #dueAt = 0;

  /** How long until the next try. */
  get waitMs(): number {
    return Math.max(this.#dueAt - performance.now(), 0);
  }

  /** The wait is `firstMs` after one failure, and doubles with each further one. */
  failed(firstMs: number): void {
    this.#dueAt = performance.now() + Math.min(firstMs * 2 ** this.failures++, LONGEST_MS);
  }

  succeeded(): void {
    this.failures = 0;
    this.#dueAt = 0;
  }
}

/** Stops waiting when the signal aborts. The work itself goes on, and how it ends is then ignored. */
export function abortable<Value>(work: Promise<Value>, signal: AbortSignal | undefined): Promise<Value> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

/** Runs `work` on a few items at a time, to go easy on an API server that may be in trouble. */
export function inParallel<Item>(items: readonly Item[], work: (item: Item) => Promise<unknown>): Promise<void> {
  return Readable.from(items).forEach(async (item) => void (await work(item)), { concurrency: 6 });
}

/** Asks until `obstacle` finds nothing, or the time is up. Resolves with what it found last. */
export async function waitWhile<Found>(
  obstacle: () => Promise<Found | undefined>,
  timeoutMs: number,
  pollMs: number,
): Promise<Found | undefined> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const found = await obstacle();
    if (found === undefined || performance.now() >= deadline) return found;
    await sleep(pollMs);
  }
}
