import { createHash, randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import {
  type Admission,
  fairShare,
  OTHER_RULES,
  type Tally,
  tallyKey,
  unlistedAs,
} from '../history/store/admission.ts';
import type { FailOpenPage } from '../history/store/page.ts';
import { printable } from '../text.ts';
import type { FailOpenReason } from '../verdict/decide.ts';
import { allow, deny, plainAllow } from '../wire/reply.ts';
import { type Envelope, type Review, resourceName } from '../wire/review.ts';
import type { EngineMetrics } from './metrics.ts';

const RECENT_FAIL_OPENS = 100;

/** What may be recorded of a request: no object, and nothing that is not bounded and printable. */
function summarize(review: Review) {
  return {
    uid: printable(review.uid),
    operation: printable(review.operation),
    resource: printable(resourceName(review)),
    namespace: printable(review.namespace),
    // Not `name`, which log viewers take for the logger's.
    objectName: printable(review.name),
    user: printable(review.user),
    dryRun: review.dryRun,
  };
}

/** Short, since each line of a record holds it. The query has only the time that is left. */
function webhookId(path: string): string {
  return createHash('sha256').update(path.replace(/\?.*/s, '')).digest('base64url').slice(0, 4);
}

export type FailOpen = ReturnType<typeof summarize> & Pick<Admission, 'at' | 'engine' | 'rule' | 'reason'>;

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

  /** `path` is the engine's, and stands for the webhook. */
  failOpen(review: Review, path: string, verdict: { rule: string; reason: FailOpenReason }, cause: string): string {
    const { rule, reason } = verdict;
    const now = new Date();
    const at = now.toISOString();
    const entry = { engine: this.#engine, rule, reason, ...summarize(review) };
    this.metrics.failedOpen(rule, reason, now);
    this.#log.warn({ outcome: 'failed_open', ...entry, cause }, 'failed open');
    if (this.recent.push({ at, ...entry }) > RECENT_FAIL_OPENS) this.recent.shift();
    const { engine, user, operation, resource, namespace, objectName: name, dryRun } = entry;
    const counts = { count: 1, byWebhook: { [webhookId(path)]: 1 } };
    this.#journal.add({ at, ...counts, engine, rule, reason, user, operation, resource, namespace, name }, dryRun);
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

export const MOST_LINES = 10_000;
/** Room is made for this many at once, so that a flood pays for it rarely. */
const BATCH = 1000;
/** About a millisecond's work, which no review should wait much longer than. */
const PAGE = 1000;
const MOST_TALLIES = 200;

/** The fail-opens of one replica, held until the controller has collected them. */
export class Journal {
  readonly #run = randomUUID();
  readonly #startedAt = new Date().toISOString();
  readonly #tallies = new Map<string, Tally>();
  #lines: (Admission & { position: number })[] = [];
  #next = 0;
  #readUpTo = 0;

  add(admission: Admission, dryRun: boolean): void {
    const { engine, rule, reason, resource } = admission;
    const unlisted = unlistedAs(resource, dryRun);
    const sort = { engine, rule, reason, unlisted };
    if (this.#tallies.size >= MOST_TALLIES && !this.#tallies.has(tallyKey(sort))) sort.rule = OTHER_RULES;
    const tally = this.#tallies.get(tallyKey(sort));
    if (tally) tally.count++;
    else this.#tallies.set(tallyKey(sort), { ...sort, count: 1 });
    if (unlisted) return;
    if (this.#lines.length >= MOST_LINES) this.#makeRoom();
    this.#lines.push({ ...admission, position: this.#next++ });
  }

  page(run: string | undefined, cursor: number): Omit<FailOpenPage, 'ready' | 'engines' | 'unscraped'> {
    const from = run === this.#run && cursor > 0 ? Math.min(Math.floor(cursor), this.#next) : 0;
    this.#readUpTo = Math.max(this.#readUpTo, from);
    const first = this.#lines.findLastIndex(({ position }) => position < from) + 1;
    const lines = this.#lines.slice(first, first + PAGE);
    const next = this.#lines[first + PAGE]?.position ?? this.#next;
    return {
      run: this.#run,
      startedAt: this.#startedAt,
      admissions: lines.map(({ position: _, ...admission }) => admission),
      dropped: next - from - lines.length,
      next,
      more: next < this.#next,
      tallies: [...this.#tallies.values()].map((tally) => ({ ...tally })),
    };
  }

  /** What has been read goes first, and only as needed: its reader may not have stored it. */
  #makeRoom(): void {
    const read = this.#lines.findLastIndex(({ position }) => position < this.#readUpTo) + 1;
    this.#lines = read >= BATCH ? this.#lines.slice(BATCH) : fairShare(this.#lines.slice(read), MOST_LINES - BATCH);
  }
}
