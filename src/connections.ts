import { readFileSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Server, Socket } from 'node:net';
import { TICK_MS } from './durations.ts';
import { onHeartbeat } from './heartbeat.ts';

/** At up to 100 KB each, these fit in the chart's memory limit. An API server keeps 25 for each webhook path. */
const MOST_CONNECTIONS = 2048;
/** Each connection may need another to an engine. The rest is for probes, watches, files and the admin port. */
const DESCRIPTORS_PER_CONNECTION = 3;
/** The share of connections that may be new before new ones are the first to go. A flood must not evict the next caller. */
const NEWCOMERS_SHARE = 1 / 8;
/** For the paths and headers of unfinished requests, each of which may have a megabyte. */
const HEADS_BYTES = 32 * 1024 * 1024;
const DRAIN_POLL_MS = 25;
/** No API server waits longer than this for a reply. */
const UNREAD_SWEEPS = 30_000 / TICK_MS;

/** How many connections a process can hold without running out of memory or file descriptors. */
export function mostConnections(): number {
  const limits = process.platform === 'linux' ? readFileSync('/proc/self/limits', 'utf8') : '';
  const descriptors = Number(/^Max open files +(\d+)/m.exec(limits)?.[1] ?? Number.POSITIVE_INFINITY);
  return Math.min(MOST_CONNECTIONS, Math.floor(descriptors / DESCRIPTORS_PER_CONNECTION));
}

/** One request on a connection, until its reply has left or its sender has. */
export interface OpenRequest {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  readonly headBytes: number;
  /** It has come whole and is owed an answer, so its connection is never evicted. */
  readonly owed: boolean;
  over(): void;
}

interface Connection {
  socket: Socket;
  lastUsed: number;
  isNew: boolean;
  requests: OpenRequest[];
  /** The head of a request whose body is still coming. */
  headBytes: number | undefined;
  /** What had been read when the last request ended. All since then is the head of the next. */
  bytesRead: number;
  unreadSweeps: number;
}

const addressOf = ({ remoteAddress, remotePort, localPort }: Socket): string =>
  `${remoteAddress} ${remotePort} ${localPort}`;
const isOwed = ({ requests }: Connection): boolean => requests.some(({ owed }) => owed);
const heldHeadBytes = (each: Connection): number => each.headBytes ?? each.socket.bytesRead - each.bytesRead;

/**
 * Bounds connections by closing those that are owed nothing. Turning new ones away would let anyone who holds
 * connections open lock the API server out, and so open the lifeline.
 */
export class Connections {
  readonly #most: number;
  readonly #all = new Map<Socket, Connection>();
  readonly #stopSweeping = onHeartbeat(() => this.#sweep());
  #uses = 0;

  constructor(most: number) {
    this.#most = most;
  }

  watch(server: Server): void {
    const accepted = new Map<string, Socket>();
    server.on('connection', (socket: Socket) => {
      const address = addressOf(socket);
      accepted.set(
        address,
        socket.on('close', () => accepted.delete(address)),
      );
      this.#add(socket);
      if (this.#all.size > this.#most) this.#close(this.#leastNeeded());
    });
    // Requests name the TLS socket, which is another object than the one that was accepted.
    server.on('secureConnection', (socket: Socket) => {
      this.#all.delete(accepted.get(addressOf(socket)) as Socket);
      this.#add(socket);
    });
  }

  begin(open: OpenRequest): void {
    const { request, response } = open;
    const connection = this.#all.get(request.socket) ?? this.#add(request.socket);
    connection.lastUsed = this.#uses++;
    connection.isNew = false;
    connection.headBytes = open.headBytes;
    connection.requests.push(open);
    request.on('end', () => {
      connection.headBytes = undefined;
      connection.bytesRead = connection.socket.bytesRead;
    });
    response.on('close', () => {
      const index = connection.requests.indexOf(open);
      connection.unreadSweeps = 0;
      if (index >= 0) connection.requests.splice(index, 1)[0]?.over();
    });
  }

  /** Closes each connection as soon as it has no request under way, and resolves when none is left. */
  async drain(): Promise<void> {
    while (this.#all.size > 0) {
      for (const each of this.#all.values()) if (each.requests.length === 0) this.#close(each);
      await new Promise((resolve) => setTimeout(resolve, DRAIN_POLL_MS));
    }
    this.stop();
  }

  stop(): void {
    this.#stopSweeping();
  }

  #add(socket: Socket): Connection {
    const connection: Connection = {
      socket,
      lastUsed: this.#uses++,
      isNew: true,
      requests: [],
      headBytes: undefined,
      bytesRead: 0,
      unreadSweeps: 0,
    };
    this.#all.set(socket, connection);
    socket.on('close', () => this.#close(connection));
    return connection;
  }

  #close(connection: Connection | undefined): void {
    if (!connection) return;
    this.#all.delete(connection.socket.destroy());
    // A response that waits behind another on its connection gets no event of its own.
    for (const open of connection.requests.splice(0)) open.over();
  }

  /** Closing one that the API server keeps could race with its next review, so those that never asked go first. */
  #leastNeeded(): Connection | undefined {
    let newcomers = 0;
    let oldestNew: Connection | undefined;
    let stalest: Connection | undefined;
    for (const each of this.#all.values()) {
      if (each.isNew) {
        newcomers++;
        oldestNew ??= each;
      } else if (each.lastUsed < (stalest?.lastUsed ?? this.#uses) && !isOwed(each)) {
        stalest = each;
      }
    }
    return newcomers > Math.max(this.#most * NEWCOMERS_SHARE, 1) ? oldestNew : (stalest ?? oldestNew);
  }

  #sweep(): void {
    let heads = 0;
    for (const each of this.#all.values()) {
      if (each.requests[0]?.response.headersSent && ++each.unreadSweeps > UNREAD_SWEEPS) this.#close(each);
      else if (!isOwed(each)) heads += heldHeadBytes(each);
    }
    if (heads <= HEADS_BYTES) return;
    const largestFirst = [...this.#all.values()]
      .filter((each) => !isOwed(each))
      .sort((a, b) => heldHeadBytes(b) - heldHeadBytes(a));
    for (const each of largestFirst) {
      if (heads <= HEADS_BYTES) return;
      heads -= heldHeadBytes(each);
      this.#close(each);
    }
  }
}
