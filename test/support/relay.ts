import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';

/** A TCP relay to a loopback port, which can misbehave as a network does. */
export async function startRelay(targetPort, host = '127.0.0.1') {
  const sockets = new Set();
  let diversion;
  const track = (socket) => {
    sockets.add(socket);
    return socket.on('error', () => {}).on('close', () => sockets.delete(socket));
  };
  const server = createServer((client) => {
    track(client);
    if (relay.stalled !== undefined) return relay.stalled++;
    const port = diversion ? diversion.port : targetPort;
    if (diversion) relay.diverted++;
    diversion = undefined;
    if (port === undefined) return client.resetAndDestroy();
    const upstream = track(connect(port, host)).on('close', () => client.destroy());
    client
      .on('close', () => upstream.destroy())
      .pipe(upstream)
      .pipe(client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const relay = {
    port: server.address().port,
    diverted: 0,
    stalled: undefined,
    /** Sends the next connection to another port, or with none refuses it. */
    divertNext(port) {
      diversion = { port };
    },
    /** Ends the open connections. New ones never get through their handshake, and are counted in `stalled`. */
    stall() {
      relay.stalled = 0;
      for (const socket of sockets) socket.destroy();
    },
    /** Open connections stay open and carry nothing more. */
    silence() {
      for (const socket of sockets) socket.unpipe();
    },
  };
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return relay;
}
