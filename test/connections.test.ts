import { once } from 'node:events';
import { createServer } from 'node:https';
import { connect as connectPlain } from 'node:net';
import { connect } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { Connections } from '../src/connections.ts';
import { ca, leaf } from './support/pki.ts';

/** A server that answers `/now`, and owes an answer to `/later` until the test gives it. */
async function serverOf(most) {
  const connections = new Connections(most);
  const owed = [];
  const server = createServer(leaf, (request, response) => {
    connections.begin({ request: request.resume(), response, headBytes: 0, owed: true, over() {} });
    if (request.url === '/now') response.end();
    else owed.push(response);
  });
  server.keepAliveTimeout = 120_000;
  connections.watch(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = { host: '127.0.0.1', port: server.address().port, ca: ca.cert };
  const clients = {};
  onTestFinished(() => {
    for (const client of Object.values(clients)) client.destroy();
    connections.stop();
    server.close();
  });
  /** With no path, the connection never starts its handshake. */
  const open = async (name, path) => {
    const client = (path ? connect : connectPlain)(address).on('error', () => {});
    clients[name] = client.resume();
    if (path) client.write(`GET ${path} HTTP/1.1\r\nhost: x\r\n\r\n`);
    await (path === '/now' ? once(client, 'data') : once(server, path ? 'request' : 'connection'));
  };
  return { connections, owed, open, closed: () => Object.keys(clients).filter((name) => clients[name].destroyed) };
}

test('past the limit the stalest connection goes, but never one that is owed an answer', async () => {
  const { open, closed } = await serverOf(3);
  await open('waiting', '/later');
  await open('stale', '/now');
  await open('recent', '/now');
  await open('fourth', '/now');
  await expect.poll(closed).toEqual(['stale']);
  await open('fifth', '/now');
  await expect.poll(closed).toEqual(['stale', 'recent']);
});

test('a flood of connections that ask nothing evicts its own', async () => {
  const { open, closed } = await serverOf(3);
  await open('kept', '/now');
  for (const name of ['a', 'b', 'c', 'd', 'e']) await open(name);
  await expect.poll(closed).toEqual(['a', 'b', 'c']);
});

test('a drain closes idle connections at once, and the others after their answers', async () => {
  const { connections, owed, open, closed } = await serverOf(10);
  await open('waiting', '/later');
  await open('idle', '/now');
  await open('mute');
  const drained = connections.drain();
  await expect.poll(closed).toEqual(['idle', 'mute']);
  owed[0].end();
  await drained;
  await expect.poll(closed).toEqual(['waiting', 'idle', 'mute']);
});
