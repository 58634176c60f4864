import type { Socket } from 'node:net';
import type { Server } from 'node:tls';

/** At up to 100 KB each, these fit in the chart's memory limit. An API server keeps 25 for each webhook path. */
const MOST_CONNECTIONS = 2048;

const addressOf = ({ remoteAddress, remotePort }: Socket): string => `${remoteAddress} ${remotePort}`;

/**
 * Bounds a listener's connections by closing the one that has gone longest without a request. Turning new ones away
 * would let anyone who holds connections open lock the API server out, and so open the lifeline.
 */
export class Connections {
  readonly #lastUsed = new Map<Socket, number>();
  readonly #handshaking = new Map<string, Socket>();
  #uses = 0;

  constructor(server: Server, most = MOST_CONNECTIONS) {
    server.on('connection', (socket: Socket) => {
      const address = addressOf(socket);
      this.#handshaking.set(address, socket);
      socket.on('close', () => this.#handshaking.delete(address));
      this.#add(socket);
      if (this.#lastUsed.size > most) this.#lastUsed.delete(this.#stalest().destroy());
    });
    // Requests name the TLS socket, which is another object than the one that was accepted.
    server.on('secureConnection', (socket) => {
      this.#lastUsed.delete(this.#handshaking.get(addressOf(socket)) as Socket);
      this.#add(socket);
    });
  }

  used(socket: Socket): void {
    if (!socket.destroyed) this.#lastUsed.set(socket, this.#uses++);
  }

  #add(socket: Socket): void {
    this.used(socket.on('close', () => this.#lastUsed.delete(socket)));
  }

  #stalest(): Socket {
    return [...this.#lastUsed].reduce((a, b) => (a[1] < b[1] ? a : b))[0];
  }
}
