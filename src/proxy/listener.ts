import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import { Server as TcpServer } from 'node:net';
import { fastify } from 'fastify';
import { clientAnchors, type TlsMaterial } from '../certificates/read.ts';
import { codeOf, messageOf } from '../errors.ts';
import { type Address, type Listener, listen, WITHOUT_SCHEMAS } from '../telemetry/admin.ts';
import { parseRoute } from '../wire/route.ts';
import { systemClock } from './clock.ts';
import { Exchange, type ListenerState } from './exchange.ts';
import { handle } from './handle.ts';
import { MemoryBudget } from './memory.ts';
import type { Registrations } from './registrations.ts';
import type { Upstreams } from './upstreams.ts';

/** The API server drops an idle connection after 90 s, and does not retry a write that races a close from this side. */
const IDLE_MS = 120_000;
const HANDSHAKE_MS = 10_000;
/** What a Go server accepts. Kyverno lists every CEL policy in its path. */
const HEAD_BYTES = 1024 * 1024 + 4096;

export interface TlsListener extends Listener {
  /** Applies to new connections. Open ones go on undisturbed. */
  useTls(material: TlsMaterial): void;
  stopAccepting(): void;
}

export async function startListener(
  address: Address,
  material: TlsMaterial,
  shared: ListenerState,
  upstreams: Upstreams,
  registrations: Registrations | undefined,
): Promise<TlsListener> {
  const tls = ({ cert, key, ca }: TlsMaterial) => ({ cert, key, ca, minVersion: 'TLSv1.2' }) as const;
  const server = createServer(
    {
      ...tls(material),
      handshakeTimeout: HANDSHAKE_MS,
      headersTimeout: IDLE_MS,
      keepAliveTimeout: IDLE_MS,
      requestTimeout: IDLE_MS,
      maxHeaderSize: HEAD_BYTES,
      noDelay: true,
    },
    (request, response) => void receive(request, response, shared, upstreams, registrations),
  );
  // fastify opens and closes the server, and answers what is not HTTP. Its router adds 7% to a request's CPU, and its
  // body parser and reply another 10%, so reviews go straight to `receive`.
  const app = fastify({ ...WITHOUT_SCHEMAS, serverFactory: () => server });
  shared.connections.watch(server);
  const refused = new WeakSet<object>();
  server.prependListener('clientError', (error, socket) => {
    // The parser repeats its error for each chunk that had already arrived.
    if (refused.has(socket)) return;
    refused.add(socket);
    if (codeOf(error) === 'HPE_HEADER_OVERFLOW')
      upstreams.misrouted('the path and headers are over the limit of 1 MiB');
    else if (codeOf(error)?.startsWith('HPE_') && codeOf(error) !== 'HPE_INVALID_EOF_STATE')
      upstreams.misrouted(`not HTTP: ${messageOf(error)}`);
  });

  let inUse = { material, staleAt: Number.POSITIVE_INFINITY };
  const useTls = (next: TlsMaterial): void => {
    const anchors = next.ca === undefined ? undefined : clientAnchors(next.ca, Date.now());
    server.setSecureContext(tls({ ...next, ca: anchors?.ca }));
    inUse = { material: next, staleAt: anchors?.staleAt ?? Number.POSITIVE_INFINITY };
    Object.assign(server, { requestCert: next.ca !== undefined, rejectUnauthorized: true });
  };
  useTls(material);
  server.prependListener('connection', () => {
    if (Date.now() >= inUse.staleAt) useTls(inUse.material);
  });
  // The HTTP server's own close also ends connections whose last reply has been written but not yet sent.
  const stopAccepting = (): void => void TcpServer.prototype.close.call(server);
  return { ...(await listen(app, address, 'listen')), useTls, stopAccepting };
}

/** Keeps only the start of each body, so that what anyone may send takes no room from reviews. */
const NO_ROOM = new MemoryBudget({ maxBody: 0, maxInFlight: 0 }, 0);

const UNKNOWN_PATH = 'this path has no valid secret, and is not among those of the webhook configurations';

/** In a cluster, hands on only the API server's reviews. With no `registrations` there is no cluster to ask. */
export async function receive(
  request: IncomingMessage,
  response: ServerResponse,
  shared: ListenerState,
  upstreams: Upstreams,
  registrations: Registrations | undefined,
): Promise<void> {
  const startedAt = systemClock.now();
  const url = request.url as string;
  const route = parseRoute(url);
  if (route?.kind !== 'review')
    return handle(new Exchange(request, response, shared, startedAt, NO_ROOM), route, upstreams);
  if (registrations && !registrations.knows(url, route)) {
    const known = await registrations.learns(url, route);
    if (request.socket.destroyed) return;
    if (!known) {
      const exchange = new Exchange(request, response, shared, startedAt, NO_ROOM);
      exchange.refuse(403, UNKNOWN_PATH);
      const { error } = registrations;
      return upstreams.misrouted(error ? `${UNKNOWN_PATH}. They cannot be read: ${error}` : UNKNOWN_PATH);
    }
  }
  return handle(new Exchange(request, response, shared, startedAt), route, upstreams);
}
