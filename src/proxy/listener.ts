import type { Server } from 'node:https';
import { fastify } from 'fastify';
import type { TlsMaterial } from '../config/settings.ts';
import { type Address, type Listener, listen } from '../telemetry/admin.ts';
import { Connections } from './connections.ts';
import type { Handler } from './handler.ts';

/** The API server drops an idle connection after 90 s, and does not retry a write that races a close from this side. */
const IDLE_MS = 120_000;
const HANDSHAKE_MS = 10_000;
/** How often a closing listener looks for connections that have fallen idle. */
const DRAIN_POLL_MS = 50;

export interface TlsListener extends Listener {
  /** Applies to new connections. Open ones go on undisturbed. */
  useTls(material: TlsMaterial): void;
}

/** `busy` tells whether any request still awaits its answer. */
export async function startListener(
  address: Address,
  material: TlsMaterial,
  handler: Handler,
  busy: () => boolean,
): Promise<TlsListener> {
  const tls = ({ cert, key, ca }: TlsMaterial) => ({ cert, key, ca, minVersion: 'TLSv1.2' }) as const;
  const app = fastify({
    https: { ...tls(material), handshakeTimeout: HANDSHAKE_MS, headersTimeout: IDLE_MS, noDelay: true },
    keepAliveTimeout: IDLE_MS,
    requestTimeout: IDLE_MS,
    // A 503 would be a failed call, which an Ignore entry admits.
    return503OnClosing: false,
    forceCloseConnections: false,
    // There is one route, and the handler reads `originalUrl`.
    rewriteUrl: () => '/',
  });
  const server: Server = app.server;
  const connections = new Connections(server);
  // Taken over before fastify reads the body, since limits, deadlines and bytes are all the handler's to keep.
  app.all('/', {
    onRequest: (request, reply) => {
      reply.hijack();
      connections.used(request.raw.socket);
      handler(request.originalUrl, request.raw, reply.raw);
    },
    handler: () => undefined,
  });

  const useTls = (next: TlsMaterial): void => {
    server.setSecureContext(tls(next));
    Object.assign(server, { requestCert: next.ca !== undefined, rejectUnauthorized: true });
  };
  useTls(material);
  const { port, close } = await listen(app, address, 'listen.port');
  return {
    port,
    useTls,
    async close(): Promise<void> {
      const sweep = setInterval(
        () => (busy() ? server.closeIdleConnections() : server.closeAllConnections()),
        DRAIN_POLL_MS,
      );
      await close();
      clearInterval(sweep);
    },
  };
}
