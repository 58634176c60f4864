import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import type { Json } from '../support/api.ts';
import { judge, type Policies, policiesAt } from './policies.ts';

/** The API server dials spare connections. Go takes one for idle after this long, where Node would wait for its request. */
const UNUSED_CONNECTION_MS = 5000;

/** The engine fails on an object with this label, and goes on answering for all others. */
export const POISON_LABEL = 'poison';

export interface ServerOptions {
  cert: string;
  key: string;
  host?: string;
  port?: number;
  /** Asked on every request, so that policies can change. */
  policies(): Policies;
  onReview?(path: string, request: Json, response: Json): void;
}

export interface EngineServer {
  port: number;
  /** As Go's Server.Shutdown: stops listening, closes idle connections, and lets requests in flight finish. */
  close(): Promise<void>;
}

async function answer(incoming: IncomingMessage, options: ServerOptions): Promise<[number, Json]> {
  const [path = ''] = (incoming.url as string).split('?');
  if (path === '/health/liveness' || path === '/health/readiness') return [200, ''];
  const policies = policiesAt(path, options.policies());
  if (!policies) return [404, '404 page not found'];
  if (incoming.method !== 'POST') return [405, 'Method Not Allowed'];
  if (incoming.headers['content-type'] !== 'application/json') return [415, 'invalid Content-Type'];
  const review: Json = await json(incoming).catch(() => undefined);
  if (!review) return [417, 'the body is not JSON'];
  if (!review.request) return [400, 'the review has no request'];
  if (review.request.object?.metadata?.labels?.[POISON_LABEL]) return [500, 'internal error'];
  const response = judge(review.request, policies);
  options.onReview?.(path, review.request, response);
  return [200, { ...review, response }];
}

/** The engine's webhook listener alone. It needs no cluster. */
export async function serveEngine(options: ServerOptions): Promise<EngineServer> {
  const server = createServer({ cert: options.cert, key: options.key }, async (incoming, outgoing) => {
    const [status, body] = await answer(incoming, options);
    const isText = typeof body === 'string';
    outgoing.setHeader('content-type', `${isText ? 'text/plain' : 'application/json'}; charset=utf-8`);
    // Go sends no Keep-Alive hint, and Node omits its own when this header is given.
    outgoing.setHeader('connection', server.listening && outgoing.shouldKeepAlive ? 'keep-alive' : 'close');
    outgoing.statusCode = status;
    outgoing.end(isText ? body : JSON.stringify(body));
  });
  server.keepAliveTimeout = 300_000;
  await once(server.listen(options.port ?? 0, options.host ?? '127.0.0.1'), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    close() {
      setTimeout(() => server.closeAllConnections(), UNUSED_CONNECTION_MS).unref();
      return new Promise((resolve) => server.close(() => resolve()));
    },
  };
}
