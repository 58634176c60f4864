import { TICK_MS } from '../durations.ts';
import { messageOf } from '../errors.ts';
import { beatAfter } from '../heartbeat.ts';
import { hasStatus } from '../kube/errors.ts';
import { Backoff } from '../retry.ts';

const FIRST_RETRY_MS = 1000;
/** A conflict mostly means that a watch has not caught up yet, so the first few are retried soon and not reported. */
const FIRST_CONFLICT_RETRY_MS = 100;
const QUIET_CONFLICTS = 5;
const LONGEST_POLL_MS = 5000;

/** Resolves with how long to rest before the next run. */
export type Task = () => Promise<number>;
export type Failed = (cause: string, repeated: boolean) => void;

/** The tries at one piece of work. */
class Attempts {
  /** Why the last one failed, if it did. */
  error: string | undefined;
  readonly backoff = new Backoff();
  readonly #failed: Failed;

  constructor(failed: Failed) {
    this.#failed = failed;
  }

  /** Undefined if it fails. */
  async make<Value>(work: () => Promise<Value>): Promise<Value | undefined> {
    try {
      const value = await work();
      this.error = undefined;
      this.backoff.succeeded();
      return value;
    } catch (error) {
      const conflict = hasStatus(error, 409);
      this.backoff.failed(conflict ? FIRST_CONFLICT_RETRY_MS : FIRST_RETRY_MS);
      if (conflict && this.backoff.failures <= QUIET_CONFLICTS) return undefined;
      const cause = messageOf(error);
      this.#failed(cause, cause === this.error);
      this.error = cause;
      return undefined;
    }
  }
}

/** Runs a task again and again, never twice at once. A poke ends its rest. */
export class Loop {
  readonly #signal: AbortSignal;
  readonly #attempts: Attempts;
  #poked = false;
  #endRest: (() => void) | undefined;

  constructor(task: Task, signal: AbortSignal, failed: Failed) {
    this.#signal = signal;
    this.#attempts = new Attempts(failed);
    signal.addEventListener('abort', () => this.poke());
    setImmediate(() => void this.#run(task));
  }

  /** Why the last run failed, if it did. */
  get error(): string | undefined {
    return this.#attempts.error;
  }

  poke(): void {
    this.#poked = true;
    this.#endRest?.();
  }

  async #run(task: Task): Promise<void> {
    while (!this.#signal.aborted) {
      this.#poked = false;
      const restMs = (await this.#attempts.make(task)) ?? this.#attempts.backoff.waitMs;
      if (!this.#poked) await this.#rest(restMs);
    }
  }

  /** Polls fall on the heartbeat, so that they wake the process together. A back-off keeps its own time. */
  #rest(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const polling = ms > 0 && ms <= LONGEST_POLL_MS && ms % TICK_MS === 0;
      if (polling) void beatAfter(ms).then(resolve);
      const timer = polling ? undefined : setTimeout(resolve, ms);
      this.#endRest = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }
}

export interface WorkItem {
  /** Names the item and all that its outcome depends on, so that one which has changed is tried at once. */
  key: string;
  work(): Promise<void>;
}

/** The items of one task. Each backs off on its own, however often the task runs for the sake of the others. */
export class WorkItems {
  readonly #failed: Failed;
  #attempts = new Map<string, Attempts>();

  constructor(failed: Failed) {
    this.#failed = failed;
  }

  get errors(): string[] {
    return [...this.#attempts.values()].flatMap(({ error }) => error ?? []);
  }

  /** Works on the items that are due, side by side. Resolves with the time until one that failed is due again. */
  async run(items: readonly WorkItem[]): Promise<number> {
    const current = items.map((item) => ({
      ...item,
      attempts: this.#attempts.get(item.key) ?? new Attempts(this.#failed),
    }));
    this.#attempts = new Map(current.map(({ key, attempts }) => [key, attempts]));
    await Promise.all(current.map(({ attempts, work }) => attempts.backoff.waitMs === 0 && attempts.make(work)));
    return Math.min(...current.flatMap(({ attempts: { backoff } }) => (backoff.failures > 0 ? backoff.waitMs : [])));
  }
}
