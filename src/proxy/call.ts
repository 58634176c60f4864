import { Readable } from 'node:stream';
import type { Dispatcher } from 'undici';
import { codeOf, messageOf } from '../errors.ts';
import { printable } from '../text.ts';
import { checkReply, isPlainAllow } from '../wire/engine-reply.ts';
import type { Envelope } from '../wire/review.ts';
import { Body, LARGE_BYTES, slices } from './body.ts';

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
  body: Buffer;
  allowed: boolean;
  message: string;
}

export interface Fault {
  ok: false;
  /** `reset` is a connection lost before any reply; `reply` is one that cannot be used. */
  kind: 'connect' | 'reset' | 'timeout' | 'reply';
  cause: string;
  /** Whether any of the request may have reached the engine. */
  delivered: boolean;
  status?: number;
  denial?: string;
}

export type Result = Answer | Fault;

/** Room for a patch or a message beside an echo of the request. A patched object must fit in 3 MiB. */
const REPLY_HEADROOM_BYTES = 16 * 1024 * 1024;

const ALLOWED = { wellFormed: true, allowed: true, message: '' } as const;

const CONNECT_CAUSES: Record<string, string> = {
  ECONNREFUSED: 'connection refused',
  ECONNRESET: 'connection reset while connecting',
  EHOSTUNREACH: 'no route to host',
  ENETUNREACH: 'network unreachable',
  ENOTFOUND: 'host name not found',
  UND_ERR_CONNECT_TIMEOUT: 'connecting timed out',
};

/** One request to one endpoint. `done` is called once, unless the call is cancelled first. */
export class Call implements Dispatcher.DispatchHandler {
  delivered = false;
  readonly #request: Outbound;
  #done: ((result: Result) => void) | undefined;
  #controller: Dispatcher.DispatchController | undefined;
  #status = 0;
  readonly #reply = new Body();

  constructor(request: Outbound, done: (result: Result) => void) {
    this.#request = request;
    this.#done = done;
  }

  send(through: Dispatcher, pathPrefix: string): void {
    const { path, headers, body } = this.#request;
    const options: Dispatcher.DispatchOptions = { method: 'POST', path: pathPrefix + path, headers, body };
    if (body.length > LARGE_BYTES) {
      options.headers = [...headers, 'content-length', `${body.length}`];
      options.body = Readable.from(slices(body));
    }
    through.dispatch(options, this);
  }

  /** Ends the call with a fault. One that is still connecting will never be written. */
  fail(kind: Fault['kind'], cause: string, more?: Partial<Fault>): void {
    this.#finish({ ok: false, kind, cause, delivered: this.delivered, ...more });
    this.#controller?.abort(new Error(cause));
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    if (!this.#done) {
      controller.abort(new Error('the call was given up'));
      return;
    }
    this.#controller = controller;
    this.delivered = true;
  }

  onResponseStart(_controller: Dispatcher.DispatchController, status: number): void {
    this.#status = status;
  }

  onResponseData(_controller: Dispatcher.DispatchController, chunk: Buffer): void {
    const reply = this.#reply;
    const sent = this.#request.body.length;
    reply.add(chunk);
    if (reply.size > sent + REPLY_HEADROOM_BYTES) this.fail('reply', 'its reply is too large');
    // A reply this long is almost always an echo, and Go does not announce its length.
    else if (reply.size > LARGE_BYTES) reply.expect(sent + LARGE_BYTES);
  }

  onResponseEnd(): void {
    const status = this.#status;
    // The range that the API server takes for success.
    if (status < 200 || status > 206) {
      this.#finish({ ok: false, kind: 'reply', cause: `it answered HTTP ${status}`, delivered: true, status });
      return;
    }
    const body = this.#reply.bytes();
    const { envelope, body: sent } = this.#request;
    const check = isPlainAllow(body, sent, envelope) ? ALLOWED : checkReply(body, envelope);
    if (check.wellFormed) {
      this.#finish({ ok: true, body, allowed: check.allowed, message: check.message });
    } else {
      const cause = `its reply is not a valid review: ${printable(check.problem)}`;
      this.#finish({ ok: false, kind: 'reply', cause, delivered: true, denial: check.denial });
    }
  }

  onResponseError(_controller: Dispatcher.DispatchController, error: Error): void {
    const { delivered } = this;
    const detail = printable(messageOf(error).trim());
    if (!delivered) {
      const cause = CONNECT_CAUSES[codeOf(error) ?? ''] ?? `TLS connection failed: ${detail}`;
      this.#finish({ ok: false, kind: 'connect', cause, delivered });
    } else if (this.#status === 0) {
      this.#finish({
        ok: false,
        kind: 'reset',
        cause: `the connection broke before it answered (${detail})`,
        delivered,
      });
    } else {
      this.#finish({ ok: false, kind: 'reply', cause: `its reply was cut short (${detail})`, delivered });
    }
  }

  #finish(result: Result): void {
    const done = this.#done;
    this.#done = undefined;
    this.#reply.clear();
    done?.(result);
  }
}
