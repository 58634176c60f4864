import type { ServerResponse } from 'node:http';

export class Responder {
  /** The API server keeps using a connection to a pod that has left the Service, until it is told to close it. */
  draining = false;
  /** Requests that still await their answer. */
  owed = 0;

  send(response: ServerResponse, status: number, body: Buffer | string): void {
    if (this.draining) response.shouldKeepAlive = false;
    response.writeHead(status, ['content-type', 'application/json', 'content-length', `${Buffer.byteLength(body)}`]);
    response.end(body);
  }

  refuse(response: ServerResponse, status: number, cause: string): void {
    this.send(response, status, JSON.stringify({ error: cause }));
  }
}
