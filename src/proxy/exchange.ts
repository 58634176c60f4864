import type { IncomingMessage, ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import type { Connections, OpenRequest } from '../connections.ts';
import type { Callers } from '../verdict/callers.ts';
import { LARGE_BYTES, slices } from '../wire/body.ts';
import { Alarm, systemClock } from './clock.ts';
import { type MemoryBudget, RequestBody } from './memory.ts';

/** What the requests of one proxy share. */
export interface ListenerState {
  readonly connections: Connections;
  readonly budget: MemoryBudget;
  readonly callers: Callers;
  /** The API server keeps using a connection to a pod that has left the Service, until it is told to close it. */
  draining: boolean;
}

/** Not Accept-Encoding, since the reply must be readable here, and not credentials, which were meant for the proxy. */
const FORWARDED_HEADERS = ['accept', 'user-agent', 'traceparent', 'tracestate', 'baggage'];

const unwanted = new Set<IncomingMessage>();

function resumeOneUnwanted(): void {
  const [next] = unwanted;
  if (next) unwanted.delete(next.resume());
  if (unwanted.size > 0) setImmediate(resumeOneUnwanted);
}

/**
 * Closing on a sender could cost it the answer, so the rest is read and dropped. All such requests share one chunk for
 * each turn of the event loop, or a crowd of them would make every turn long for everyone else.
 */
function discardRest(request: IncomingMessage): void {
  request.on('data', () => {
    if (unwanted.size === 0) setImmediate(resumeOneUnwanted);
    unwanted.add(request.pause());
  });
}

/** One request: its body, its one reply, and whether its sender is still there. */
export class Exchange implements OpenRequest {
  readonly url: string;
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  readonly headBytes: number;
  readonly incoming: RequestBody;
  readonly alarm = new Alarm(systemClock);
  readonly startedAt: number;
  readonly #shared: ListenerState;

  constructor(
    request: IncomingMessage,
    response: ServerResponse,
    shared: ListenerState,
    startedAt: number,
    budget = shared.budget,
  ) {
    this.startedAt = startedAt;
    this.url = request.url as string;
    this.request = request;
    this.response = response;
    this.#shared = shared;
    this.headBytes = request.rawHeaders.reduce((sum, text) => sum + text.length, this.url.length);
    let toCome = Number(request.headers['content-length'] ?? 0);
    this.incoming = new RequestBody(budget, toCome, this.alarm.wake);
    const end = (): void => this.incoming.end(this.headBytes);
    // A length tells the end some ticks before the stream does, and Node then tidies up while the engine works.
    if (toCome === 0) request.on('end', end);
    request.on('data', (chunk: Buffer) => {
      this.incoming.add(chunk);
      toCome -= chunk.length;
      if (toCome === 0) end();
    });
    shared.connections.begin(this);
  }

  /** A verdict that nobody receives admits nothing, and must not be recorded as if it did. */
  get gone(): boolean {
    return !this.request.socket.writable;
  }

  /** Since its headers came. */
  get seconds(): number {
    return (systemClock.now() - this.startedAt) / 1000;
  }

  /** Of the keys whose secrets this replica accepts. */
  get keyId(): string {
    return this.#shared.callers.ownKeys.id;
  }

  get owed(): boolean {
    return this.incoming.whole;
  }

  get forwardedHeaders(): string[] {
    const forwarded = ['content-type', 'application/json'];
    for (const name of FORWARDED_HEADERS) {
      const value = this.request.headers[name];
      if (typeof value === 'string') forwarded.push(name, value);
    }
    return forwarded;
  }

  /** Resolves when the upload is settled, the deadline has passed, or the sender has gone. */
  async read(deadline: number): Promise<void> {
    // A body that came with its headers needs no timer.
    await undefined;
    while (!this.incoming.settled && systemClock.now() < deadline) await this.alarm.until(deadline);
  }

  reply(status: number, body: Buffer[] | string): void {
    const { request, response, incoming } = this;
    if (this.#shared.draining || !incoming.settled) response.shouldKeepAlive = false;
    response.sendDate = false;
    const size = typeof body === 'string' ? Buffer.byteLength(body) : body.reduce((sum, { length }) => sum + length, 0);
    response.writeHead(status, ['content-type', 'application/json', 'content-length', `${size}`]);
    if (typeof body === 'string') {
      response.end(body);
    } else if (size <= LARGE_BYTES && body.length === 1) {
      response.end(body[0]);
    } else {
      const moved = incoming.holdForReply(() => response.destroy());
      Readable.from(slices(...body))
        .on('data', moved)
        .pipe(response);
    }
    if (!request.complete) discardRest(request);
  }

  /** For what is no review at all. */
  refuse(status: number, cause: string): void {
    this.reply(status, JSON.stringify({ error: cause }));
  }

  over(): void {
    this.incoming.release();
    this.alarm.stop();
    this.alarm.wake();
  }
}
