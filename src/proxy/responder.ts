import type { IncomingMessage, ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import { LARGE_BYTES, slices } from './body.ts';

export class Responder {
  /** The API server keeps using a connection to a pod that has left the Service, until it is told to close it. */
  draining = false;
  /** Requests that still await their answer. */
  owed = 0;
  readonly #unwanted = new Set<IncomingMessage>();

  send(response: ServerResponse, status: number, body: Buffer | string): void {
    if (this.draining) response.shouldKeepAlive = false;
    response.sendDate = false;
    response.writeHead(status, ['content-type', 'application/json', 'content-length', `${Buffer.byteLength(body)}`]);
    if (typeof body !== 'string' && body.length > LARGE_BYTES) Readable.from(slices(body)).pipe(response);
    else response.end(body);
    if (!response.req.complete) this.#discardRest(response.req);
  }

  refuse(response: ServerResponse, status: number, cause: string): void {
    this.send(response, status, JSON.stringify({ error: cause }));
  }

  /**
   * Closing on a sender could cost it the answer, so the rest is read and dropped. All such requests share one chunk for
   * each turn of the event loop, or a crowd of them would make every turn long for everyone else.
   */
  #discardRest(request: IncomingMessage): void {
    request.on('data', () => {
      if (this.#unwanted.size === 0) setImmediate(() => this.#nextTurn());
      this.#unwanted.add(request.pause());
    });
  }

  #nextTurn(): void {
    const [next] = this.#unwanted;
    if (next) this.#unwanted.delete(next.resume());
    if (this.#unwanted.size > 0) setImmediate(() => this.#nextTurn());
  }
}
