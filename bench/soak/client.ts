import { randomUUID } from 'node:crypto';
import { Pool } from 'undici';
import type { RequestOutcome } from '../../src/proxy/metrics.ts';
import { DENIAL_PREFIX, UNCHECKED_PREFIX } from '../../src/wire/reply.ts';
import type { FailurePolicy } from '../../src/wire/route.ts';
import { post } from '../support/load.ts';
import { reviewAround } from '../support/reviews.ts';
import type { Blackstart } from '../support/rig.ts';

export interface Request {
  /** What the stand-in engine does with it. */
  word: 'allow' | 'deny' | 'garble' | 'reset' | 'rubbish' | 'hang';
  namespace: string;
  lease: boolean;
  policy: FailurePolicy;
  object: string;
  timeoutSeconds: number;
}

/** One request as its sender saw it. It has no outcome if no valid review came back. */
export interface Seen extends Omit<Request, 'object'> {
  uid: string;
  ms: number;
  outcome?: RequestOutcome;
  allowed: boolean;
  message: string;
}

export function judge(uid: string, reply: string): Pick<Seen, 'outcome' | 'allowed' | 'message'> {
  // An echo of the request, which may be hostile, comes before the response.
  const tail = `{${reply.slice(reply.lastIndexOf('"response":'))}`;
  const response = reply.startsWith('{"kind":"AdmissionReview"') ? JSON.parse(tail).response : undefined;
  if (response?.uid !== uid) return { allowed: false, message: reply.slice(0, 200) };
  const message: string = response.status?.message ?? response.warnings?.[0] ?? '';
  const own = message.startsWith(UNCHECKED_PREFIX) ? 'failed_open' : 'failed_closed';
  return { outcome: message.startsWith(DENIAL_PREFIX) ? own : 'passed', allowed: response.allowed, message };
}

/** Plays the API server, and keeps a record of every request. */
export class Client {
  readonly seen: Seen[] = [];
  readonly #origin: string;
  readonly #pool: Pool;

  constructor({ base }: Blackstart, ca: string) {
    this.#origin = new URL(base).origin;
    this.#pool = new Pool(this.#origin, {
      connect: { ca, timeout: 60_000 },
      headersTimeout: 60_000,
      keepAliveTimeout: 90_000,
    });
  }

  async send({ object, ...request }: Request): Promise<Seen> {
    const uid = `${request.word}-${randomUUID()}`;
    const body = reviewAround(object, { ...request, uid });
    const start = performance.now();
    const url = `${this.#origin}/policy/${request.policy}/validate?timeout=${request.timeoutSeconds}s`;
    const reply = await post(this.#pool, url, body).catch(String);
    const seen = { ...request, uid, ms: performance.now() - start, ...judge(uid, reply) };
    this.seen.push(seen);
    return seen;
  }

  close(): Promise<void> {
    return this.#pool.destroy();
  }
}
