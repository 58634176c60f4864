import { X509Certificate } from 'node:crypto';
import { closeSync, openSync } from 'node:fs';
import { request as httpRequest } from 'node:http';
import { isIP } from 'node:net';
import { devNull, type NetworkInterfaceInfo, networkInterfaces } from 'node:os';
import { Readable } from 'node:stream';
import { type ConnectionOptions, connect, createSecureContext, type PeerCertificate, type TLSSocket } from 'node:tls';
import { type Dispatcher, Pool } from 'undici';
import { bareHost } from '../addresses.ts';
import type { TlsMaterial } from '../certificates/read.ts';
import { codeOf, messageOf, orNothing } from '../errors.ts';
import { printable } from '../text.ts';
import type { Fault } from '../verdict/fault.ts';
import { LARGE_BYTES, slices } from '../wire/body.ts';
import { CANCELLED, Call, type CallResult, ConnectError, type Outbound, type Pending, shortageOf } from './call.ts';

type DialError = NodeJS.ErrnoException & { address?: string };

const ABSENCES: Record<string, string> = {
  ECONNREFUSED: 'connection refused',
  EHOSTUNREACH: 'no route to host',
  ENETUNREACH: 'network unreachable',
  ENOTFOUND: 'host name not found',
};
const NO_IPV6: Fault = { kind: 'absent', cause: 'its address is IPv6, and the proxy has no IPv6 address to call from' };

/** The resolver reports a lack of descriptors as a failed look-up. */
function descriptorShortage(): Fault | undefined {
  try {
    closeSync(openSync(devNull, 'r'));
    return undefined;
  } catch (error) {
    return shortageOf(error);
  }
}

/** Linux has one code for no free port and for no address to call from. In doubt it is the first, which opens no rule. */
function lacksIpv6({ code, address = '' }: DialError): boolean {
  if (isIP(address) !== 6) return false;
  if (code !== 'EADDRNOTAVAIL') return code === 'EAFNOSUPPORT';
  const own = orNothing(() => Object.values(networkInterfaces()).flatMap((each) => each ?? []));
  const canCall = (each: NetworkInterfaceInfo) =>
    each.family === 'IPv6' && (each.address !== '::1' || address === '::1') && !each.scopeid;
  return own !== undefined && !own.some(canCall);
}

/** What a connection that could not be opened shows. `untrusted` tells that the engine's certificate was refused. */
export function connectFault(error: DialError, untrusted: boolean): Fault {
  // A name with several addresses fails once for each.
  const tried: DialError[] = error instanceof AggregateError ? error.errors : [error];
  const errors = tried.filter((each) => !lacksIpv6(each));
  if (errors.length === 0) return NO_IPV6;
  const shortage = error.syscall === 'getaddrinfo' ? descriptorShortage() : errors.map(shortageOf).find(Boolean);
  if (shortage) return shortage;
  const cause = errors.map((each) => ABSENCES[codeOf(each) ?? '']).find(Boolean);
  if (cause) return { kind: 'absent', cause };
  if (codeOf(error) === 'ECONNRESET') return { kind: 'unopened', cause: 'connection reset while connecting' };
  const kind = untrusted ? 'absent' : 'unopened';
  return { kind, cause: `TLS connection failed: ${printable(messageOf(error).trim())}` };
}

export interface Trust extends TlsMaterial {
  servername?: string;
}

/** The connections to one address of an engine. No callback is called before the method that took it has returned. */
export interface Transport {
  /** With `alone`, over a new connection that is closed afterwards. */
  send(request: Outbound, done: (result: CallResult) => void, alone?: boolean): Pending;
  /** Opens a connection, and closes it again. */
  dial(failed: (fault: Fault) => void): void;
  /** Calls that the engine already has may finish. */
  close(): void;
}

export interface TransportEvents {
  /** A TCP connection was accepted. */
  opened(): void;
  /** The engine closed a kept connection. */
  lost(): void;
}

/** Below the 90 s after which Gatekeeper closes an idle connection, and the 5 minutes of Kyverno. */
const KEEP_ALIVE_MS = 60_000;
/** The limits of the API server's own client. */
const HANDSHAKE_MS = 10_000;
const REPLY_HEADER_BYTES = 10 * 1024 * 1024;
/** More than can be waiting at once. It bounds the handshakes that a frozen engine leaves behind. */
const MOST_CONNECTIONS = 2048;
/** How long after a response that undici cannot parse the lenient client is used from the start. */
const LENIENT_MS = 60_000;

/** TLS has no server name for an IP address, so the certificate is checked against it here. */
function checkAddress(address: string, { raw, subjectaltname = 'no name' }: PeerCertificate): Error | undefined {
  if (new X509Certificate(raw).checkIP(address)) return undefined;
  return new Error(`its certificate is for ${subjectaltname}, which does not match ${address}`);
}

export class TlsTransport implements Transport {
  readonly #url: URL;
  readonly #pathPrefix: string;
  readonly #options: ConnectionOptions;
  readonly #events: TransportEvents;
  readonly #pool: Pool;
  readonly #sendAgain = (call: Call): void => this.#sendAlone(call, true);
  #lenientUntil = 0;

  constructor(url: string, { servername, ...material }: Trust, events: TransportEvents) {
    this.#url = new URL(url);
    this.#pathPrefix = this.#url.pathname.replace(/\/+$/, '');
    this.#events = events;
    const host = bareHost(this.#url.hostname);
    const name = bareHost(servername ?? host);
    this.#options = {
      host,
      port: Number(this.#url.port || 443),
      ...(isIP(name) ? { checkServerIdentity: (_host, peer) => checkAddress(name, peer) } : { servername: name }),
      // Go, and so the API server, trusts any certificate in a bundle. Node would look for a root above it.
      secureContext: createSecureContext({ ...material, allowPartialTrustChain: Boolean(material.ca) }),
      // Explicit, so that no environment variable can turn verification off.
      rejectUnauthorized: true,
      ALPNProtocols: ['http/1.1'],
    };
    this.#pool = new Pool(this.#url.origin, {
      connect: (_options, done) =>
        this.#connect(
          (socket) => done(null, socket),
          (error) => done(error, null),
        ),
      connections: MOST_CONNECTIONS,
      keepAliveTimeout: KEEP_ALIVE_MS,
      maxHeaderSize: REPLY_HEADER_BYTES,
      // Every call has a deadline of its own.
      headersTimeout: 0,
      bodyTimeout: 0,
    });
    this.#pool.on('disconnect', (_origin, _targets, error) => {
      if (error !== CANCELLED && error.code !== 'UND_ERR_INFO') events.lost();
    });
  }

  send(request: Outbound, done: (result: CallResult) => void, alone = false): Pending {
    let sending = true;
    const report = (result: CallResult): void => (sending ? queueMicrotask(() => done(result)) : done(result));
    const pooled = !alone && (this.#lenientUntil === 0 || performance.now() >= this.#lenientUntil);
    const call = new Call(request, report, pooled ? this.#sendAgain : undefined);
    if (pooled) this.#sendPooled(call);
    else this.#sendAlone(call);
    sending = false;
    return call;
  }

  dial(failed: (fault: Fault) => void): void {
    this.#connect(
      (socket) =>
        socket
          .setTimeout(HANDSHAKE_MS, () => socket.destroy())
          .end()
          .resume(),
      ({ fault }) => failed(fault),
    ).unref();
  }

  close(): void {
    this.#pool.close().catch(() => this.#pool.destroy());
  }

  #connect(ready: (socket: TLSSocket) => void, failed: (error: ConnectError) => void): TLSSocket {
    const socket = connect(this.#options).setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
    let connecting = true;
    const timeout: Fault = { kind: 'unopened', cause: 'connecting timed out' };
    const timer = setTimeout(() => socket.destroy(new ConnectError(timeout)), HANDSHAKE_MS).unref();
    return socket
      .once('connect', this.#events.opened)
      .once('secureConnect', () => {
        connecting = false;
        clearTimeout(timer);
        ready(socket);
      })
      .on('error', (error) => {
        clearTimeout(timer);
        const untrusted = Boolean(socket.authorizationError);
        if (connecting)
          failed(error instanceof ConnectError ? error : new ConnectError(connectFault(error, untrusted)));
        connecting = false;
      });
  }

  #sendPooled(call: Call): void {
    const { path, headers, body } = call.request;
    const options: Dispatcher.DispatchOptions = { method: 'POST', path: this.#pathPrefix + path, headers, body };
    if (body.length > LARGE_BYTES) {
      options.headers = [...headers, 'content-length', `${body.length}`];
      options.body = Readable.from(slices(body));
    }
    this.#pool.dispatch(options, call);
  }

  /**
   * Node's own client, which reads what Go reads and undici refuses: an HTTP 100 that nobody asked for, or bare line
   * feeds. It is not the only client because it costs a third more CPU for each review. Its lenient parser is safe
   * here, since the connection carries nothing else.
   */
  #sendAlone(call: Call, again = false): void {
    const { path, headers, body } = call.request;
    const own = ['host', this.#url.host, 'content-length', `${body.length}`, 'connection', 'close'];
    const broke = (error: Error): void => call.onResponseError(undefined, error);
    const exchange = (socket: TLSSocket): void => {
      const outgoing = httpRequest({
        createConnection: () => socket,
        method: 'POST',
        path: this.#pathPrefix + path,
        headers: [...headers, ...own] as never,
        insecureHTTPParser: true,
        maxHeaderSize: REPLY_HEADER_BYTES,
      });
      outgoing.on('error', broke).on('response', (incoming) => {
        if (again) this.#lenientUntil = performance.now() + LENIENT_MS;
        call.onResponseStart(undefined, incoming.statusCode ?? 0, incoming.headers);
        incoming.on('data', (chunk: Buffer) => call.onResponseData(undefined, chunk));
        incoming.on('end', () => call.onResponseEnd()).on('error', broke);
      });
      call.onRequestStart({ abort: (error) => outgoing.destroy(error) });
      Readable.from(slices(body)).pipe(outgoing);
    };
    const socket = this.#connect((opened) => {
      try {
        exchange(opened);
      } catch (error) {
        // Node refuses some characters in a path that it accepted from the caller.
        opened.destroy();
        broke(error as Error);
      }
    }, broke);
    call.connecting({ abort: (error) => socket.destroy(error) });
  }
}
