import { onHeartbeat } from '../heartbeat.ts';

/** Monotonic time in milliseconds. The simulation supplies its own. */
export interface Clock {
  now(): number;
  /** Returns a function that cancels the callback. */
  after(ms: number, callback: () => void): () => void;
  /** Calls back every TICK_MS, until the returned function is called. */
  onTick(callback: () => void): () => void;
}

export const systemClock: Clock = {
  now: () => performance.now(),
  after(ms, callback) {
    let wanted = true;
    // Timers run before sockets are read. After a busy moment, an answer that has come must be seen before its deadline.
    const timer = setTimeout(() => setImmediate(() => wanted && callback()), ms).unref();
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  },
  onTick: onHeartbeat,
};

/** Nearly every request ends sooner, and so needs a single timer for all its waits. */
const LONGEST_SLEEP_MS = 900;

/** Lets one request wait for a time or for news, whichever comes first. It may wake early, so the waiter looks again. */
export class Alarm {
  readonly clock: Clock;
  #resolve: (() => void) | undefined;
  #ringsAt = Number.POSITIVE_INFINITY;
  #cancel: (() => void) | undefined;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  readonly wake = (): void => {
    const resolve = this.#resolve;
    // Node reports a promise that is resolved twice, at a cost.
    this.#resolve = undefined;
    resolve?.();
  };

  until(time: number): Promise<void> {
    if (time < this.#ringsAt) {
      const now = this.clock.now();
      const ms = Math.min(Math.max(Math.ceil(time - now), 1), LONGEST_SLEEP_MS);
      this.#cancel?.();
      this.#ringsAt = now + ms;
      this.#cancel = this.clock.after(ms, () => {
        this.#ringsAt = Number.POSITIVE_INFINITY;
        this.wake();
      });
    }
    return new Promise((resolve) => {
      this.#resolve = resolve;
    });
  }

  stop(): void {
    this.#cancel?.();
  }
}
