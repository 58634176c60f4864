import { once } from 'node:events';
import { connect as connectPlain } from 'node:net';
import { connect, createServer } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { Connections } from '../../src/proxy/connections.ts';
import { ca, leaf } from '../support/pki.ts';

test('past the limit the stalest connection goes, finished handshake or not, and one in use stays', async () => {
  const server = createServer(leaf, (socket) => {
    socket.on('error', () => {}).write('ready');
    socket.on('data', () => socket.write('used', () => connections.used(socket)));
  });
  const connections = new Connections(server, 3);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = { host: '127.0.0.1', port: server.address().port, ca: ca.cert };
  const clients = {};
  const open = async (name, secure = true) => {
    clients[name] = (secure ? connect : connectPlain)(address)
      .on('error', () => {})
      .resume();
    await (secure ? once(clients[name], 'data') : once(server, 'connection'));
  };
  const closed = () => Object.keys(clients).filter((name) => clients[name].destroyed);
  onTestFinished(() => {
    for (const client of Object.values(clients)) client.destroy();
    server.close();
  });

  await open('busy');
  await open('mute', false);
  await open('idle');
  clients.busy.write('request');
  await once(clients.busy, 'data');
  await open('fourth');
  await expect.poll(closed).toEqual(['mute']);
  await open('fifth');
  await expect.poll(closed).toEqual(['mute', 'idle']);
});
