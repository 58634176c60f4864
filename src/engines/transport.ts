import { X509Certificate } from 'node:crypto';
import { closeSync, openSync } from 'node:fs';
import { isIP } from 'node:net';
import { devNull, type NetworkInterfaceInfo, networkInterfaces } from 'node:os';
import { type ConnectionOptions, connect, createSecureContext, type PeerCertificate, type TLSSocket } from 'node:tls';
import { bareHost } from '../addresses.ts';
import type { TlsMaterial } from '../certificates/read.ts';
import { codeOf, messageOf, orNothing } from '../errors.ts';
import { onHeartbeat } from '../heartbeat.ts';
import { printable } from '../text.ts';
import type { Fault } from '../verdict/fault.ts';
import { Call, type CallResult, ConnectError, type Outbound, type Pending, shortageOf } from './call.ts';
import { type ConnectionEvents, EngineConnection, KEEP_ALIVE_MS, type ReadInto } from './connection.ts';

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

/** The limit of the API server's own client. */
const HANDSHAKE_MS = 10_000;
/** What would end the request line or a header early, or is no single byte. */
const UNSENDABLE_PATH = /[^!-~\x80-\xff]/;
const UNSENDABLE_HEADER = /[^\t -~\x80-\xff]/;

/** TLS has no server name for an IP address, so the certificate is checked against it here. */
function checkAddress(address: string, { raw, subjectaltname = 'no name' }: PeerCertificate): Error | undefined {
  if (new X509Certificate(raw).checkIP(address)) return undefined;
  return new Error(`its certificate is for ${subjectaltname}, which does not match ${address}`);
}

const UNKEPT: ConnectionEvents = {
  idle: (connection) => connection.close(),
  unreadable: (call, problem) => call.onError(problem),
  closed() {},
};

export class TlsTransport implements Transport {
  readonly #host: string;
  readonly #pathPrefix: string;
  readonly #options: ConnectionOptions;
  readonly #events: TransportEvents;
  /** The last one is used first, so that those which a burst left behind expire. */
  #idle: EngineConnection[] = [];
  readonly #stopExpiring = onHeartbeat(() => this.#expire());
  #closed = false;

  constructor(url: string, { servername, ...material }: Trust, events: TransportEvents) {
    const target = new URL(url);
    this.#host = target.host;
    this.#pathPrefix = target.pathname.replace(/\/+$/, '');
    this.#events = events;
    const host = bareHost(target.hostname);
    const name = bareHost(servername ?? host);
    this.#options = {
      host,
      port: Number(target.port || 443),
      ...(isIP(name) ? { checkServerIdentity: (_host, peer) => checkAddress(name, peer) } : { servername: name }),
      // Go, and so the API server, trusts any certificate in a bundle. Node would look for a root above it.
      secureContext: createSecureContext({ ...material, allowPartialTrustChain: Boolean(material.ca) }),
      // Explicit, so that no environment variable can turn verification off.
      rejectUnauthorized: true,
      ALPNProtocols: ['http/1.1'],
    };
  }

  send(request: Outbound, done: (result: CallResult) => void, alone = false): Pending {
    const call = new Call(request, done);
    if (UNSENDABLE_PATH.test(request.path) || UNSENDABLE_HEADER.test(request.headers.join('')))
      queueMicrotask(() => call.onError(new Error('its path or a header has a character that HTTP does not allow')));
    else if (alone) this.#sendAlone(call);
    else this.#take().send(call, `${this.#headOf(request)}\r\n`);
    return call;
  }

  dial(failed: (fault: Fault) => void): void {
    const hangUp = (): void =>
      void socket
        .setTimeout(HANDSHAKE_MS, () => socket.destroy())
        .end()
        .resume();
    const socket = this.#open(undefined, hangUp, ({ fault }) => failed(fault)).unref();
  }

  close(): void {
    this.#closed = true;
    this.#stopExpiring();
    for (const connection of this.#idle.splice(0)) connection.close();
  }

  #headOf({ path, headers, body }: Outbound): string {
    let head = `POST ${this.#pathPrefix}${path} HTTP/1.1\r\nhost: ${this.#host}\r\ncontent-length: ${body.length}\r\n`;
    for (let at = 0; at < headers.length; at += 2) head += `${headers[at]}: ${headers[at + 1]}\r\n`;
    return head;
  }

  #sendAlone(call: Call): void {
    new EngineConnection(this.#open, UNKEPT).send(call, `${this.#headOf(call.request)}connection: close\r\n\r\n`);
  }

  #take(): EngineConnection {
    // After a pause of this process, the heartbeat may not have come yet.
    if ((this.#idle.at(-1)?.idleUntil ?? Number.POSITIVE_INFINITY) <= performance.now()) this.#expire();
    return this.#idle.pop() ?? new EngineConnection(this.#open, this.#kept);
  }

  #expire(): void {
    const now = performance.now();
    for (const connection of this.#idle) if (connection.idleUntil <= now) connection.close();
  }

  readonly #kept: ConnectionEvents = {
    idle: (connection) => void (this.#closed ? connection.close() : this.#idle.push(connection)),
    // It may be the late end of an earlier reply, which a new connection cannot have.
    unreadable: (call) => {
      call.restart();
      this.#sendAlone(call);
    },
    closed: (connection, byEngine) => {
      this.#idle = this.#idle.filter((each) => each !== connection);
      if (byEngine) this.#events.lost();
    },
  };

  readonly #open = (
    onread: ReadInto | undefined,
    ready: () => void,
    failed: (error: ConnectError) => void,
  ): TLSSocket => {
    const options = { ...this.#options, onread };
    const socket = connect(options).setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
    let connecting = true;
    const timeout: Fault = { kind: 'unopened', cause: 'connecting timed out' };
    const timer = setTimeout(() => socket.destroy(new ConnectError(timeout)), HANDSHAKE_MS).unref();
    return socket
      .once('connect', this.#events.opened)
      .once('close', () => clearTimeout(timer))
      .once('secureConnect', () => {
        connecting = false;
        clearTimeout(timer);
        ready();
      })
      .on('error', (error) => {
        const untrusted = Boolean(socket.authorizationError);
        if (connecting)
          failed(error instanceof ConnectError ? error : new ConnectError(connectFault(error, untrusted)));
        connecting = false;
      });
  };
}
