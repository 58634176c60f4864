// The connections to an engine, against a server that writes its replies byte for byte.
import { once } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { createServer } from 'node:tls';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { TlsTransport } from '../../src/engines/transport.ts';
import { outbound } from '../support/link.ts';
import { ca, leaf } from '../support/pki.ts';
import { replyTo, review } from '../support/reviews.ts';

const sent = review();
const DENIAL = JSON.stringify(replyTo(sent, { allowed: false, status: { message: 'policy says no' } }));
const DENIED = { ok: true, allowed: false, message: 'policy says no' };
const OK = 'HTTP/1.1 200 OK\r\n';
const sized = (headers = '') => `${OK}${headers}Content-Length: ${DENIAL.length}\r\n\r\n${DENIAL}`;
const chunk = (text) => `${text.length.toString(16)}\r\n${text}\r\n`;
const CHUNKED = `${OK}Transfer-Encoding: chunked\r\n\r\n`;
const IN_CHUNKS = `${CHUNKED}${chunk(DENIAL.slice(0, 20))}${chunk(DENIAL.slice(20))}0\r\nTrailer: yes\r\n\r\n`;

/** `reply` is text, or a function of the socket. It is sent when a request's head comes. */
async function startRaw(reply) {
  const raw = { reply, sockets: [], asked: 0, lost: 0 };
  const server = createServer({ ...leaf, noDelay: true }, (socket) => {
    raw.sockets.push(socket.on('error', () => {}));
    socket.on('data', (bytes) => {
      if (!bytes.includes('POST /')) return;
      raw.asked++;
      if (typeof raw.reply === 'string') socket.write(raw.reply);
      else raw.reply(socket);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const events = { opened() {}, lost: () => raw.lost++ };
  const transport = new TlsTransport(`https://127.0.0.1:${server.address().port}`, { ca: ca.cert }, events);
  onTestFinished(() => {
    transport.close();
    server.close();
    for (const socket of raw.sockets) socket.destroy();
  });
  return Object.assign(raw, {
    transport,
    call: (more = {}) => new Promise((done) => transport.send({ ...outbound('/validate', sent), ...more }, done)),
    open: () => raw.sockets.filter(({ destroyed }) => !destroyed).length,
  });
}

test.each([
  ['has a length', sized()],
  ['comes in chunks, with a trailer', IN_CHUNKS],
  [
    'follows interim responses',
    `HTTP/1.1 100 Continue\r\nContent-Length: 5\r\n\r\nHTTP/1.1 103 Hints\r\n\r\n${sized()}`,
  ],
  ['has a header in UTF-8', sized('X-Policy: pravidlo č. 1\r\n')],
  ['announces a long keep-alive', sized('Keep-Alive: timeout=90\r\n')],
])('a reply that %s is read, and its connection is used again', async (_name, reply) => {
  const raw = await startRaw(reply);
  for (let turn = 0; turn < 3; turn++) expect(await raw.call()).toMatchObject(DENIED);
  expect(raw).toMatchObject({ asked: 3, lost: 0, sockets: { length: 1 } });
});

test.each([
  ['says that the connection will close', sized('Connection: close\r\n')],
  ['is HTTP/1.0', sized().replace('1.1', '1.0')],
  ['announces a keep-alive too short to use', sized('Keep-Alive: timeout=1\r\n')],
  ['ends with its connection', (socket) => socket.end(`${OK}\r\n${DENIAL}`)],
  ['is followed by stray bytes', `${sized()}stray`],
  ['is followed by another', `${sized()}HTTP/1.1 500 Again\r\nContent-Length: 1\r\n\r\n!`],
])('a reply that %s is read, and its connection is closed', async (_name, reply) => {
  const raw = await startRaw(reply);
  for (let turn = 0; turn < 2; turn++) expect(await raw.call()).toMatchObject(DENIED);
  await expect.poll(raw.open).toBe(0);
  expect(raw).toMatchObject({ asked: 2, lost: 0, sockets: { length: 2 } });
});

test('a reply reads the same wherever it is cut into packets', async () => {
  const raw = await startRaw();
  const reply = `HTTP/1.1 100 Continue\r\n\r\n${IN_CHUNKS}`;
  const cuts = fc.uniqueArray(fc.integer({ min: 1, max: reply.length - 1 }), { minLength: 1, maxLength: 20 });
  const property = fc.asyncProperty(cuts, async (places) => {
    const ends = [...places.sort((a, b) => a - b), reply.length];
    raw.reply = async (socket) => {
      for (const [index, end] of ends.entries()) await nextTurn(socket.write(reply.slice(ends[index - 1], end)));
    };
    const result = await raw.call();
    expect(result).toMatchObject(DENIED);
    expect(`${Buffer.concat(result.parts)}`).toBe(DENIAL);
  });
  await fc.assert(property);
  expect(raw.sockets).toHaveLength(1);
});

test.each([
  ['a negative length', `${OK}Content-Length: -40\r\n\r\n${DENIAL}`, /Content-Length is not a number/],
  ['a length in words', `${OK}Content-Length: some\r\n\r\n${DENIAL}`, /Content-Length is not a number/],
  ['two lengths', sized('Content-Length: 1\r\n'), /connection broke/],
  ['a chunk that leads back to itself', `${CHUNKED}-6\r\n${DENIAL}`, /negative size/],
  ['a change of protocol', 'HTTP/1.1 101 Switching\r\nUpgrade: h2c\r\nConnection: upgrade\r\n\r\n', /not asked for/],
  ['a header with no end', `${OK}X: ${'x'.repeat(11 * 2 ** 20)}`, /headers are over the size limit/],
  ['interim responses with no end', `HTTP/1.1 103 ${'x'.repeat(1000)}\r\n\r\n`.repeat(11_000), /headers are over/],
  ['a chunk size with no end', `${CHUNKED}${'0'.repeat(11 * 2 ** 20)}`, /headers are over the size limit/],
  ['a body with no end', `${OK}\r\n${' '.repeat(17 * 2 ** 20)}`, /reply is over the size limit/],
])('a reply with %s is a fault, and the next call is answered', async (_name, reply, cause) => {
  const raw = await startRaw(reply);
  expect(await raw.call()).toMatchObject({ ok: false, cause: expect.stringMatching(cause) });
  raw.reply = sized();
  expect(await raw.call()).toMatchObject(DENIED);
  await expect.poll(raw.open).toBe(1);
});

test('the late end of one reply does not cost the next call its verdict', async () => {
  const raw = await startRaw(sized());
  await raw.call();
  raw.reply = (socket) => socket.write(socket === raw.sockets[0] ? `late${sized()}` : sized());
  expect(await raw.call()).toMatchObject(DENIED);
});

test('a connection whose request was answered before it was all sent carries no other', async () => {
  const raw = await startRaw((socket) => socket.pause().write(sized()));
  expect(await raw.call({ body: Buffer.alloc(32 * 2 ** 20, ' ') })).toMatchObject(DENIED);
  expect(await raw.call()).toMatchObject(DENIED);
  expect(raw.sockets).toHaveLength(2);
});

test.each([
  { path: '/a HTTP/1.1\r\n\r\nPOST /b' },
  { path: '/\u010a' },
  { headers: ['accept', 'a\r\ncontent-length: 0'] },
])('%j is not sent', async (more) => {
  const raw = await startRaw(sized());
  expect(await raw.call(more)).toMatchObject({ ok: false, kind: 'local' });
  expect(raw.sockets).toEqual([]);
});

test('an idle connection is closed before the time that the engine announced, and that is no loss', async () => {
  const raw = await startRaw(sized('Keep-Alive: timeout=3\r\n'));
  await raw.call();
  await expect.poll(raw.open).toBe(0);
  expect(raw.lost).toBe(0);
});

test.each([
  ['closes', (socket) => socket.end()],
  ['speaks unasked on', (socket) => socket.write('HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n')],
])('an idle connection that the engine %s is reported as lost, and replaced', async (_name, disturb) => {
  const raw = await startRaw(sized());
  await raw.call();
  disturb(raw.sockets[0]);
  await expect.poll(() => raw.lost).toBe(1);
  expect(await raw.call()).toMatchObject(DENIED);
});

test('a call that is out when the transport closes gets its answer, and leaves no connection', async () => {
  const raw = await startRaw((socket) => {
    raw.transport.close();
    socket.write(sized());
  });
  expect(await raw.call()).toMatchObject(DENIED);
  await expect.poll(raw.open).toBe(0);
});

test('cancelling a call that has ended leaves the next one on its connection alone', async () => {
  const raw = await startRaw(sized());
  let first;
  await new Promise((done) => {
    first = raw.transport.send(outbound('/validate', sent), done);
  });
  const second = raw.call();
  first.cancel();
  expect(await second).toMatchObject(DENIED);
  expect(raw.sockets).toHaveLength(1);
});
