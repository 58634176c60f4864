import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { SecureVersion } from 'node:tls';
import type { Json } from '../support/api.ts';

/** The API server dials spare connections. Go takes one for idle after this long, where Node would wait for its request. */
const UNUSED_CONNECTION_MS = 5000;

export interface ListenerOptions {
  cert: string;
  key: string;
  host?: string;
  port?: number;
  minVersion?: SecureVersion;
  /** Sends JSON in chunks, with no Content-Length. */
  chunked?: boolean;
}

export interface Listener {
  port: number;
  /** For connections from now on. */
  usePair(pair: { cert: string; key: string }): void;
  /** The API server goes on using a connection to an endpoint that is no longer ready. */
  dropConnections(): void;
  /** As Go's Server.Shutdown: stops listening, closes idle connections, and lets requests in flight finish. */
  close(): Promise<void>;
}

/** A status, and text or anything else as JSON. */
export type Answer = [number, Json];

/** An HTTPS server that treats connections as Go's does. */
export async function listen(
  { cert, key, minVersion, chunked, host = '127.0.0.1', port = 0 }: ListenerOptions,
  answer: (path: string, incoming: IncomingMessage) => Promise<Answer>,
): Promise<Listener> {
  const server = createServer({ cert, key, minVersion }, async (incoming, outgoing) => {
    const [path = ''] = (incoming.url as string).split('?');
    const [status, body] = await answer(path, incoming);
    const isText = typeof body === 'string';
    outgoing.setHeader('content-type', `${isText ? 'text/plain' : 'application/json'}; charset=utf-8`);
    // Go sends no Keep-Alive hint, and Node omits its own when this header is given.
    outgoing.setHeader('connection', server.listening && outgoing.shouldKeepAlive ? 'keep-alive' : 'close');
    outgoing.statusCode = status;
    if (chunked && !isText) outgoing.setHeader('transfer-encoding', 'chunked');
    outgoing.end(isText ? body : JSON.stringify(body));
  });
  server.keepAliveTimeout = 300_000;
  await once(server.listen(port, host), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    usePair: (pair) => server.setSecureContext({ ...pair, minVersion }),
    dropConnections: () => server.closeAllConnections(),
    close() {
      setTimeout(() => server.closeAllConnections(), UNUSED_CONNECTION_MS).unref();
      return new Promise((resolve) => server.close(() => resolve()));
    },
  };
}
