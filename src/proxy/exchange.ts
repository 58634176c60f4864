import type { IncomingMessage, ServerResponse } from 'node:http';
import { printable } from '../text.ts';
import { decide, type Situation } from '../verdict/decide.ts';
import type { RuleSet } from '../verdict/match.ts';
import { type Envelope, InvalidReview, type Review, readEnvelope, readHead, readReview } from '../wire/review.ts';
import { MAX_TIMEOUT_MS, type ReviewRoute } from '../wire/route.ts';
import type { Answer, Fault } from './call.ts';
import { Delivery, type DeliveryListener } from './delivery.ts';
import type { Engine } from './engine.ts';
import { type InFlight, SMALL_BYTES } from './in-flight.ts';
import type { Outcome } from './metrics.ts';
import type { Recorder } from './recorder.ts';
import type { Responder } from './responder.ts';

type Route = ReviewRoute & { allowedMs: number };

import { Upload } from './upload.ts';

/** An engine with its rules and its records. */
export interface Lane {
  engine: Engine;
  rules: RuleSet;
  recorder: Recorder;
}

/** Not Accept-Encoding, since the reply must be readable here, and not credentials, which were meant for the proxy. */
const FORWARDED_HEADERS = ['accept', 'user-agent', 'traceparent', 'tracestate', 'baggage'];

function headersFor({ headers }: IncomingMessage): string[] {
  const forwarded = ['content-type', 'application/json'];
  for (const name of FORWARDED_HEADERS) {
    const value = headers[name];
    if (typeof value === 'string') forwarded.push(name, value);
  }
  return forwarded;
}

/** One request, from its headers to its one answer. */
export class Exchange implements DeliveryListener {
  readonly #request: IncomingMessage;
  readonly #response: ServerResponse;
  readonly #route: Route;
  readonly #lane: Lane;
  readonly #responder: Responder;
  readonly #upload: Upload;
  readonly #start = performance.now();
  #timer: NodeJS.Timeout;
  #body: Buffer | undefined;
  #receivedAt = 0;
  #review: Review | undefined;
  #delivery: Delivery | undefined;
  #ended = false;

  constructor(
    request: IncomingMessage,
    response: ServerResponse,
    route: Route,
    lane: Lane,
    responder: Responder,
    inFlight: InFlight,
  ) {
    this.#request = request;
    this.#response = response;
    this.#route = route;
    this.#lane = lane;
    this.#responder = responder;
    responder.owed++;
    this.#upload = new Upload(inFlight, Number(request.headers['content-length'] ?? 0));
    this.#timer = setTimeout(() => this.#timePassed(), Math.min(route.allowedMs, lane.rules.patience));
    request.on('data', (chunk: Buffer) => {
      if (!this.#ended && this.#upload.add(chunk)) this.#refuseUpload();
    });
    request.on('end', () => this.#received());
    request.on('error', () => this.#abandon());
  }

  answered(answer: Answer, engineMs: number): void {
    if (this.#finish('passed', 200, answer.body)) this.#lane.recorder.metrics.engineTook(engineMs / 1000);
  }

  unavailable(): void {
    const { name, state, since, cause, inStateForMs } = this.#lane.engine;
    const situation = { kind: state === 'cold' ? 'cold' : 'down', forMs: inStateForMs } as const;
    this.#conclude(situation, `engine "${name}" is unavailable (${state} since ${since.toISOString()}): ${cause}`);
  }

  failed({ cause, denial }: Fault): void {
    const engine = `engine "${this.#route.engine}"`;
    if (denial === undefined) this.#conclude({ kind: 'error' }, `${engine} failed on this request: ${cause}`);
    else
      this.#conclude(
        { kind: 'garbled-denial' },
        `${engine} denied this request, and ${cause}`,
        printable(denial, 4096),
      );
  }

  #received(): void {
    if (this.#ended) return;
    const body = this.#upload.finish();
    if (!body) {
      this.#refuseUpload();
      return;
    }
    this.#body = body;
    this.#receivedAt = performance.now();
    const envelope: Envelope | undefined = this.#read(readEnvelope);
    if (!envelope) return;
    const outbound = { path: this.#route.path, headers: headersFor(this.#request), body, envelope };
    this.#delivery = new Delivery(this.#lane.engine, outbound, this);
    this.#delivery.attempt();
  }

  #read<Value>(reader: (body: Buffer) => Value): Value | undefined {
    try {
      return reader(this.#body as Buffer);
    } catch (error) {
      if (!(error instanceof InvalidReview)) throw error;
      this.#reject(400, `not an AdmissionReview: ${printable(error.message)}`);
      return undefined;
    }
  }

  #fullReview(): Review | undefined {
    this.#review ??= this.#read(readReview);
    return this.#review;
  }

  #refuseUpload(): void {
    this.#concludeUnread({ kind: 'limit' }, 413, this.#upload.refusal as string);
  }

  #concludeUnread(situation: Situation, status: number, cause: string): void {
    this.#review = readHead(this.#upload.head());
    if (this.#review) this.#conclude(situation, cause);
    else this.#reject(status, cause);
  }

  #timePassed(): void {
    const now = performance.now();
    const leftMs = this.#route.allowedMs - (now - this.#start);
    // Timers fire up to a millisecond early.
    if (leftMs <= 1) {
      this.#timedOut();
      return;
    }
    const untilSlowMs = this.#delivery ? this.#admitIfSlow(now - this.#receivedAt) : this.#lane.rules.patience;
    if (!this.#ended) this.#timer = setTimeout(() => this.#timePassed(), Math.min(leftMs, Math.ceil(untilSlowMs)));
  }

  /** Slowness is counted from the end of the upload, which is in the sender's hands. Returns the time still to wait. */
  #admitIfSlow(forMs: number): number {
    const review = this.#fullReview();
    const matching = review ? this.#lane.rules.matching(review) : [];
    const limit = Math.min(...matching.map((rule) => rule.orSlowerThan ?? Number.POSITIVE_INFINITY));
    if (forMs >= limit)
      this.#conclude({ kind: 'slow', forMs }, `engine "${this.#route.engine}" is slower than ${limit} ms`);
    return limit - forMs;
  }

  #timedOut(): void {
    const late = `timed out after ${Math.round(this.#route.allowedMs)} ms`;
    if (this.#delivery) {
      this.#conclude({ kind: 'error' }, `engine "${this.#route.engine}" ${late}: ${this.#delivery.waitingFor}`);
    } else {
      this.#response.shouldKeepAlive = false;
      this.#concludeUnread({ kind: 'error' }, 408, `the request ${late} with its body half sent`);
    }
  }

  /** `quote` is the engine's own text, which may hold parts of the object: it goes to the requester, never to the log. */
  #conclude(situation: Situation, cause: string, quote?: string): void {
    // A verdict that nobody receives admits nothing, and must not be recorded as if it did.
    if (this.#request.socket.destroyed) this.#abandon();
    const review = this.#ended ? undefined : this.#fullReview();
    if (!review) return;
    const { rules, recorder } = this.#lane;
    const verdict = decide(situation, rules.matching(review), this.#route.policy);
    const reply =
      verdict.outcome === 'failed_open'
        ? recorder.failOpen(review, verdict.rule, verdict.reason, cause)
        : recorder.failClosed(review, cause, quote);
    this.#finish(verdict.outcome, 200, reply);
  }

  #reject(status: number, cause: string): void {
    if (this.#finish('invalid', status, JSON.stringify({ error: cause }))) this.#lane.recorder.invalid(cause);
  }

  #finish(outcome: Outcome, status: number, reply: Buffer | string): boolean {
    if (!this.#end()) return false;
    const response = this.#response;
    this.#responder.send(response, status, reply);
    this.#lane.recorder.metrics.answered(outcome, (performance.now() - this.#start) / 1000);
    if (reply.length <= SMALL_BYTES || response.destroyed) {
      this.#upload.release();
    } else {
      // A large reply stays in memory until the client has read it, so its request keeps its room until then.
      const unread = setTimeout(() => response.destroy(), MAX_TIMEOUT_MS);
      response.once('close', () => {
        clearTimeout(unread);
        this.#upload.release();
      });
    }
    return true;
  }

  #abandon(): void {
    if (this.#end()) this.#upload.release();
  }

  #end(): boolean {
    if (this.#ended) return false;
    this.#ended = true;
    this.#responder.owed--;
    clearTimeout(this.#timer);
    this.#delivery?.cancel();
    this.#delivery = undefined;
    this.#body = undefined;
    return true;
  }
}
