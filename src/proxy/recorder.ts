import type { Logger } from '../telemetry/log.ts';
import { printable } from '../text.ts';
import type { FailOpenReason } from '../verdict/decide.ts';
import { allow, deny, plainAllow } from '../wire/reply.ts';
import { type Envelope, type Review, resourceName } from '../wire/review.ts';
import type { Journal } from './journal.ts';
import type { EngineMetrics } from './metrics.ts';

const RECENT_FAIL_OPENS = 100;

/** What may be recorded of a request: no object, and nothing that is not bounded and printable. */
export interface RequestSummary {
  uid: string;
  operation: string;
  resource: string;
  namespace: string;
  /** Not `name`, which log viewers take for the logger's. */
  objectName: string;
  user: string;
  dryRun: boolean;
}

export interface FailOpen extends RequestSummary {
  at: string;
  engine: string;
  rule: string;
  reason: FailOpenReason;
}

function summarize(review: Review): RequestSummary {
  return {
    uid: printable(review.uid),
    operation: printable(review.operation),
    resource: printable(resourceName(review)),
    namespace: printable(review.namespace),
    objectName: printable(review.name),
    user: printable(review.user),
    dryRun: review.dryRun,
  };
}

/** Writes the proxy's own verdicts for one engine. A reply cannot be had without its record. */
export class Recorder {
  readonly metrics: EngineMetrics;
  /** Oldest first. */
  readonly recent: FailOpen[] = [];
  /** Of real writes only: a dry run leaves nothing behind for sweep to check. */
  lastAdmittedAt: string | undefined;
  readonly #engine: string;
  readonly #log: Logger;
  readonly #journal: Journal;

  constructor(engine: string, metrics: EngineMetrics, log: Logger, journal: Journal) {
    this.#engine = engine;
    this.metrics = metrics;
    this.#log = log;
    this.#journal = journal;
  }

  failOpen(review: Review, rule: string, reason: FailOpenReason, cause: string): string {
    const now = new Date();
    const at = now.toISOString();
    const entry = { engine: this.#engine, rule, reason, ...summarize(review) };
    this.metrics.failedOpen(rule, reason, now);
    this.#log.warn({ outcome: 'failed_open', ...entry, cause }, 'failed open');
    if (this.recent.push({ at, ...entry }) > RECENT_FAIL_OPENS) this.recent.shift();
    const { engine, user, operation, resource, namespace, objectName: name, dryRun } = entry;
    this.#journal.add({ at, count: 1, engine, rule, reason, user, operation, resource, namespace, name }, dryRun);
    if (!dryRun) this.lastAdmittedAt = at;
    // The API server may cut a warning at 256 characters.
    const warning = printable(`under rule "${rule}": ${cause}`, 220);
    return allow(review, warning, { 'failed-open': 'true', engine: this.#engine, rule, reason });
  }

  failClosed(review: Review, cause: string, quote?: string): string {
    this.#log.info({ outcome: 'failed_closed', engine: this.#engine, ...summarize(review), cause }, 'failed closed');
    return deny(review, quote ? `${cause}. It said: ${quote}` : cause);
  }

  /** No fail-open, since the API server has also sent the request to the engine's own webhook. */
  standBy(envelope: Envelope, seconds: number): string {
    this.metrics.answered('standby', seconds);
    return plainAllow(envelope);
  }

  invalid(cause: string, seconds: number): void {
    this.metrics.answered('invalid', seconds);
    this.#log.info({ outcome: 'invalid', engine: this.#engine, cause }, 'invalid request');
  }
}
