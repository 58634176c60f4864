import { Readable } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import { HTTPParser, type OnHeadersCompleteParser } from 'http-parser-js';
import { LARGE_BYTES, slices } from '../wire/body.ts';
import type { Call } from './call.ts';

/** Below the 90 s after which Gatekeeper closes an idle connection, and the 5 minutes of Kyverno. */
export const KEEP_ALIVE_MS = 60_000;
/** An engine that announces when it closes an idle connection is left this much sooner, so that no call races that. */
const KEEP_ALIVE_MARGIN_MS = 2000;
/** The limit of the API server's own client on a reply's headers. Here it is for all that is not the body. */
const FRAMING_BYTES = 10 * 1024 * 1024;

// The parser's own limit leaves out interim responses, the lines between chunks, and trailers.
HTTPParser.maxHeaderSize = Number.POSITIVE_INFINITY;
// As ASCII, a byte of a header in UTF-8 could turn into a carriage return.
HTTPParser.encoding = 'latin1';
const SKIP_BODY = 1;

/** Every connection reads into this, which saves a stream and an allocation for each read. */
const READ_BUFFER = Buffer.allocUnsafe(LARGE_BYTES);

export interface ReadInto {
  buffer: Buffer;
  callback(length: number): boolean;
}

export interface ConnectionEvents {
  /** Its call has a whole reply, and it can carry another. */
  idle(connection: EngineConnection): void;
  /** It has closed on what is not HTTP, and leaves the call to the listener. */
  unreadable(call: Call, problem: Error): void;
  /** Called once. `byEngine` is false if the proxy closed it, it never opened, or its last reply announced the end. */
  closed(connection: EngineConnection, byEngine: boolean): void;
}

/** Opens a socket that reads as `onread` says, and calls one of the two functions. */
type OpenSocket = (onread: ReadInto, ready: () => void, failed: (error: Error) => void) => TLSSocket;

/**
 * One HTTP/1.1 connection to an engine, which carries one call at a time. Like Go, it reads an HTTP 100 that nobody asked
 * for, and bare line feeds. After anything that leaves in doubt where a reply ended, it carries nothing more.
 */
export class EngineConnection {
  /** When it has been idle for too long, by `performance.now()`. */
  idleUntil = 0;
  readonly #socket: TLSSocket;
  readonly #events: ConnectionEvents;
  readonly #parser = new HTTPParser(HTTPParser.RESPONSE);
  #state: 'connecting' | 'open' | 'closed' = 'connecting';
  #call: Call | undefined;
  #head = '';
  #uploading = false;
  #framingBytes = 0;
  /** Set by the headers of the final response. At 0 the connection is not used again. */
  #keepMs: number | undefined;
  /** Where in the read buffer the reply ended, once it has. */
  #endedAt: number | undefined;

  constructor(open: OpenSocket, events: ConnectionEvents) {
    this.#events = events;
    this.#parser[HTTPParser.kOnHeadersComplete] = this.#onHeaders;
    this.#parser[HTTPParser.kOnBody] = this.#onBody;
    this.#parser[HTTPParser.kOnMessageComplete] = this.#onComplete;
    const ready = (): void => {
      if (this.#state === 'closed') return;
      this.#state = 'open';
      this.#socket.on('error', (error) => this.#break(error)).on('end', () => this.#onEnd());
      this.#write();
    };
    this.#socket = open({ buffer: READ_BUFFER, callback: this.#onRead }, ready, (error) => this.#break(error));
  }

  /** `head` is the request line and the headers. */
  send(call: Call, head: string): void {
    this.#call = call;
    this.#head = head;
    this.#framingBytes = 0;
    this.#keepMs = undefined;
    this.#endedAt = undefined;
    call.connection = this;
    if (this.#state === 'open') this.#write();
  }

  close(byEngine = false): void {
    if (this.#state === 'closed') return;
    this.#state = 'closed';
    this.#call = undefined;
    this.#socket.destroy();
    this.#events.closed(this, byEngine);
  }

  #write(): void {
    const socket = this.#socket;
    const call = this.#call as Call;
    const head = this.#head;
    const { body } = call.request;
    this.#head = '';
    call.delivered = true;
    if (body.length <= LARGE_BYTES) {
      const whole = Buffer.allocUnsafe(head.length + body.length);
      whole.set(body, whole.write(head, 'latin1'));
      socket.write(whole);
      return;
    }
    this.#uploading = true;
    socket.write(head, 'latin1');
    Readable.from(slices(body))
      .on('end', () => {
        this.#uploading = false;
      })
      .pipe(socket, { end: false });
  }

  readonly #onRead = (length: number): boolean => {
    const call = this.#call;
    this.#framingBytes += length;
    let problem: unknown;
    try {
      if (call) problem = this.#parser.execute(READ_BUFFER, 0, length);
    } catch (error) {
      problem = error;
    }
    // Nothing was asked, or the call has given up.
    if (!call || !this.#call) {
      this.close(true);
    } else if (this.#endedAt !== undefined) {
      this.#finish(this.#endedAt === length);
    } else if (problem instanceof Error) {
      this.close(true);
      this.#events.unreadable(call, problem);
    } else if (this.#framingBytes > FRAMING_BYTES) {
      this.#break(new Error('its headers are over the size limit'));
    }
    return true;
  };

  readonly #onHeaders: OnHeadersCompleteParser = ({ statusCode: status, headers, shouldKeepAlive }) => {
    if (this.#endedAt !== undefined || status === 101) throw new Error('it sent a response that was not asked for');
    if (status < 200) return SKIP_BODY;
    let keepMs = KEEP_ALIVE_MS;
    let retryAfter: string | undefined;
    for (let at = 0; at < headers.length; at += 2) {
      const name = (headers[at] as string).toLowerCase();
      const value = headers[at + 1] as string;
      if (name === 'retry-after') retryAfter = value;
      else if (name === 'keep-alive') keepMs = keepAliveOf(value);
      // The parser would take a fraction or a negative number as it stands.
      else if (name === 'content-length' && !/^\d+$/.test(value)) throw new Error('its Content-Length is not a number');
    }
    this.#keepMs = shouldKeepAlive ? keepMs : 0;
    this.#call?.onStatus(status, retryAfter);
    return status === 204 || status === 304 ? SKIP_BODY : 0;
  };

  readonly #onBody = (chunk: Buffer, _offset: number, length: number): void => {
    // The parser would step backwards, and might never stop.
    if (length < 0) throw new Error('a chunk has a negative size');
    this.#framingBytes -= length;
    this.#call?.onData(chunk);
  };

  readonly #onComplete = (): void => {
    if (this.#keepMs !== undefined) this.#endedAt = (this.#parser as unknown as { offset: number }).offset;
  };

  #onEnd(): void {
    // A reply with no length ends with its connection.
    if (this.#call) this.#parser.finish();
    if (this.#call && this.#endedAt !== undefined) this.#finish(false);
    else this.#break(new Error('the engine closed it'));
  }

  #finish(nothingFollows: boolean): void {
    const call = this.#call as Call;
    this.#call = undefined;
    call.connection = undefined;
    if (nothingFollows && this.#keepMs && !this.#uploading) {
      this.idleUntil = performance.now() + this.#keepMs;
      this.#events.idle(this);
    } else {
      this.close();
    }
    call.onEnd();
  }

  #break(error: Error): void {
    const call = this.#call;
    this.close(this.#state === 'open');
    call?.onError(error);
  }
}

function keepAliveOf(header: string): number {
  const seconds = /\btimeout=(\d+)/.exec(header)?.[1];
  if (seconds === undefined) return KEEP_ALIVE_MS;
  return Math.max(Math.min(Number(seconds) * 1000 - KEEP_ALIVE_MARGIN_MS, KEEP_ALIVE_MS), 0);
}
