import { messageOf } from '../errors.ts';
import { hasStatus } from '../kube/api.ts';

const RETRY_MS = 1000;
const CONFLICT_RETRY_MS = 100;

/** Runs a task again and again, never twice at once. The task returns how long to rest, and a poke ends the rest. */
export class Loop {
  /** Why the last run failed, if it did. */
  error: string | undefined;
  readonly #signal: AbortSignal;
  #poked = false;
  #endRest: (() => void) | undefined;

  constructor(task: () => Promise<number>, signal: AbortSignal, failed: (cause: string, repeated: boolean) => void) {
    this.#signal = signal;
    signal.addEventListener('abort', () => this.poke());
    setImmediate(() => void this.#run(task, failed));
  }

  poke(): void {
    this.#poked = true;
    this.#endRest?.();
  }

  async #run(task: () => Promise<number>, failed: (cause: string, repeated: boolean) => void): Promise<void> {
    while (!this.#signal.aborted) {
      this.#poked = false;
      let restMs = RETRY_MS;
      try {
        restMs = await task();
        this.error = undefined;
      } catch (error) {
        // A conflict only means that a watch had not caught up yet.
        if (hasStatus(error, 409)) restMs = CONFLICT_RETRY_MS;
        else if (!this.#signal.aborted) {
          failed(messageOf(error), messageOf(error) === this.error);
          this.error = messageOf(error);
        }
      }
      if (!this.#poked) await this.#rest(restMs);
    }
  }

  #rest(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.#endRest = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }
}
