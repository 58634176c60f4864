import type { Socket } from 'node:net';
import type { Server } from 'node:tls';

/** At up to 60 KB each, these fit in the chart's memory limit. An API server keeps 25 for each webhook path. */
const MOST_CONNECTIONS = 2048;

const addressOf = ({ remoteAddress, remotePort }: Socket): string => `${remoteAddress} ${remotePort}`;

/**
 * Bounds a listener's connections by closing the one that has gone longest without a request. Turning new ones away
 * would let anyone who holds connections open lock the API server out, and so open the lifeline.
 */
export class Connections {
  /** Least recently used first. */
  readonly #open = new Set<Socket>();
  readonly #handshaking = new Map<string, Socket>();

  constructor(server: Server, most = MOST_CONNECTIONS) {
    server.on('connection', (socket: Socket) => {
      const address = addressOf(socket);
      this.#handshaking.set(address, socket);
      socket.on('close', () => this.#handshaking.delete(address));
      this.#add(socket);
      const [stalest] = this.#open.size > most ? this.#open : [];
      if (stalest) this.#open.delete(stalest.destroy());
    });
    // Requests name the TLS socket, which is another object than the one that was accepted.
    server.on('secureConnection', (socket) => {
      this.#open.delete(this.#handshaking.get(addressOf(socket)) as Socket);
      this.#add(socket);
    });
  }

  used(socket: Socket): void {
    if (this.#open.delete(socket)) this.#open.add(socket);
  }

  #add(socket: Socket): void {
    this.#open.add(socket.on('close', () => this.#open.delete(socket)));
  }
}
