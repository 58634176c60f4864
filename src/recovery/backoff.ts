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
