import { codeOf, messageOf } from '../errors.ts';
import { printable } from '../text.ts';
import type { Fault } from '../verdict/fault.ts';
import { Body, LARGE_BYTES } from '../wire/body.ts';
import { checkReply, type ReplyCheck } from '../wire/engine-reply.ts';
import { echoLength, recognizeEcho, recognizeReply } from '../wire/familiar-reply.ts';
import type { Envelope } from '../wire/review.ts';

/** An engine's reply as it arrives. While it repeats a large request, as Kyverno's does, it is compared and not kept. */
export class ReplyBody {
  readonly #request: Buffer;
  /** How many bytes come before `#kept`. They are the request's first. */
  #echoed = 0;
  readonly #kept = new Body();

  constructor(request: Buffer) {
    this.#request = request;
  }

  get size(): number {
    return this.#echoed + this.#kept.size;
  }

  /** The chunk may be overwritten once this returns. */
  add(chunk: Buffer): void {
    const request = this.#request;
    const rest = request.length > LARGE_BYTES && this.#kept.size === 0 ? this.#afterEcho(chunk) : chunk;
    if (rest.length > 0) this.#kept.add(Buffer.from(rest));
    // A reply this long is almost always an echo of some kind, and Go does not announce its length.
    if (this.#kept.size > LARGE_BYTES && this.#echoed === 0) this.#kept.expect(request.length + LARGE_BYTES);
  }

  /** Joined, they are the reply. */
  parts(): Buffer[] {
    const kept = this.#kept.bytes();
    return this.#echoed === 0 ? [kept] : [this.#request.subarray(0, this.#echoed), kept];
  }

  check(sent: Envelope): ReplyCheck {
    const kept = this.#kept.bytes();
    if (this.#echoed === 0) return recognizeReply(kept, this.#request, sent) ?? checkReply(kept, sent);
    const known = this.#echoed === echoLength(this.#request) ? recognizeEcho(kept, this.#request, sent) : undefined;
    return known ?? checkReply(Buffer.concat(this.parts()), sent);
  }

  clear(): void {
    this.#echoed = 0;
    this.#kept.clear();
  }

  #afterEcho(chunk: Buffer): Buffer {
    const from = this.#echoed;
    const length = Math.min(chunk.length, echoLength(this.#request) - from);
    if (chunk.compare(this.#request, from, from + length, 0, length) === 0) {
      this.#echoed += length;
      return chunk.subarray(length);
    }
    if (from > 0) this.#kept.add(this.#request.subarray(0, from));
    this.#echoed = 0;
    return chunk;
  }
}

export interface Outbound {
  /** With its query. */
  path: string;
  /** Names and values in turn. */
  headers: string[];
  body: Buffer;
  envelope: Envelope;
}

export interface Answer {
  ok: true;
  /** Joined, they are the engine's reply. */
  parts: Buffer[];
  allowed: boolean;
  message: string;
}

export type CallResult = Answer | ({ ok: false } & Fault);

/** A call that is out. */
export interface Pending {
  /** Whether any of the request may have reached the engine. */
  readonly delivered: boolean;
  /** Ends it with no result. One that is still connecting will never be written. */
  cancel(): void;
}

/** Room for a patch or a message beside an echo of the request. A patched object must fit in 3 MiB. */
const REPLY_HEADROOM_BYTES = 16 * 1024 * 1024;

/** A connection that could not be opened, with what that shows. */
export class ConnectError extends Error {
  readonly fault: Fault;

  constructor(fault: Fault) {
    super(fault.cause);
    this.fault = fault;
  }
}

const SHORTAGES: Record<string, string> = {
  EMFILE: 'the proxy is out of file descriptors',
  ENFILE: 'the node is out of file descriptors',
  ENOMEM: 'the proxy is out of memory',
  EAI_MEMORY: 'the proxy is out of memory',
  ENOBUFS: 'the node is out of socket buffers',
  EADDRNOTAVAIL: 'the node has no free port',
  EADDRINUSE: 'the node has no free port',
  EAGAIN: 'the node has no free port',
};

export function shortageOf(error: unknown): Fault | undefined {
  const cause = SHORTAGES[codeOf(error) ?? ''];
  return cause === undefined ? undefined : { kind: 'local', cause };
}

function retryAfterMs(status: number, seconds = ''): number | undefined {
  return (status === 429 || status >= 500) && /^\d{1,4}$/.test(seconds) ? Number(seconds) * 1000 : undefined;
}

/** Follows one HTTP exchange with an engine, and reports once what came of it. */
export class Call implements Pending {
  delivered = false;
  /** The one that carries it, until its reply has ended. */
  connection: { close(): void } | undefined;
  readonly request: Outbound;
  #done: ((result: CallResult) => void) | undefined;
  #status = 0;
  #retryAfterMs: number | undefined;
  readonly #reply: ReplyBody;

  constructor(request: Outbound, done: (result: CallResult) => void) {
    this.request = request;
    this.#done = done;
    this.#reply = new ReplyBody(request.body);
  }

  cancel(): void {
    this.#done = undefined;
    this.#reply.clear();
    this.connection?.close();
  }

  onStatus(status: number, retryAfter: string | undefined): void {
    this.#status = status;
    this.#retryAfterMs = retryAfterMs(status, retryAfter);
  }

  onData(chunk: Buffer): void {
    this.#reply.add(chunk);
    if (this.#reply.size <= this.request.body.length + REPLY_HEADROOM_BYTES) return;
    this.connection?.close();
    this.#fail({ kind: 'local', cause: 'its reply is over the size limit' });
  }

  onEnd(): void {
    const status = this.#status;
    // 200 to 206 is what the API server takes for success. It would follow a redirect, and might find a denial there.
    if (status <= 206) this.#check(status);
    else if (status >= 300 && status < 400)
      this.#fail({ kind: 'local', cause: `it redirects (HTTP ${status})`, status });
    else this.#fail({ kind: 'reply', cause: `it answered HTTP ${status}`, status, retryAfterMs: this.#retryAfterMs });
  }

  /** Forgets what has come of the reply, so that the request can be sent again. */
  restart(): void {
    this.#status = 0;
    this.#reply.clear();
  }

  onError(error: Error): void {
    this.#fail(this.#faultOf(error));
  }

  #faultOf(error: Error): Fault {
    const detail = printable(messageOf(error).trim());
    const known = error instanceof ConnectError ? error.fault : shortageOf(error);
    if (known && (known.kind === 'local' || !this.delivered)) return known;
    if (!this.delivered) return { kind: 'local', cause: `the request cannot be sent on (${detail})` };
    return this.#status === 0
      ? { kind: 'reset', cause: `the connection broke before it answered (${detail})` }
      : { kind: 'reply', cause: `its reply was cut short (${detail})` };
  }

  #check(status: number): void {
    const check = this.#reply.check(this.request.envelope);
    if (check.wellFormed) {
      this.#finish({ ok: true, parts: this.#reply.parts(), allowed: check.allowed, message: check.message });
    } else {
      const cause = `its reply is not a valid review: ${printable(check.problem)}`;
      this.#fail({ kind: 'reply', cause, status, denial: check.denial });
    }
  }

  #fail(fault: Fault): void {
    this.#finish({ ok: false, ...fault });
  }

  #finish(result: CallResult): void {
    const done = this.#done;
    this.#done = undefined;
    this.#reply.clear();
    done?.(result);
  }
}
