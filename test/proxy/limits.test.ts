import { once } from 'node:events';
import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { halfSend } from '../support/client.ts';
import { allows, denies, hangs, onlyPoison } from '../support/engine.ts';
import { startPair } from '../support/proxy.ts';
import { bytesOf, replyTo, review, reviewOfSize, systemLease } from '../support/reviews.ts';

const KIB = 1024;
const MIB = 1024 * KIB;
const small = { limits: { maxBody: '64Ki', maxInFlight: '128Ki' } };

test('a body of 32 MiB passes, with a reply that echoes it', async () => {
  const { engine, proxy } = await startPair({
    behave: ({ res, review }) => res.end(JSON.stringify({ ...review, ...replyTo(review) })),
  });
  expect((await proxy.send(reviewOfSize(32 * MIB))).allowed).toBe(true);
  expect(engine.calls[0].body.length).toBe(32 * MIB);
  await expect.poll(() => proxy.metric('blackstart_in_flight_bytes')).toBe(0);
});

test('one byte more is denied before the rest is sent', async () => {
  const { proxy } = await startPair();
  const half = await halfSend(proxy, bytesOf(reviewOfSize(32 * MIB + 1, { uid: 'big' })), 20 * KIB);
  await expect.poll(() => half.received).toMatch(/^HTTP\/1.1 200.*"uid":"big","allowed":false.*size limit of 32 MiB/s);
  expect(await proxy.metric('blackstart_in_flight_bytes')).toBe(0);
});

test('an oversize body of unannounced length is denied, and the connection lives on', async () => {
  const { proxy } = await startPair({ config: small });
  const { text } = await proxy.post('/policy/fail/v', Readable.from([bytesOf(reviewOfSize(MIB))]));
  expect(JSON.parse(text).response).toMatchObject({
    allowed: false,
    status: { message: expect.stringContaining('64 KiB') },
  });
  expect((await proxy.send(review())).allowed).toBe(true);
});

test('in an outage, an oversize body opens no rule, but an ignore route admits it', async () => {
  const { proxy } = await startPair({ config: small, running: false });
  const big = reviewOfSize(MIB, { namespace: 'kube-system' });
  expect((await proxy.send(big)).allowed).toBe(false);
  expect(await proxy.send(big, { route: '/policy/ignore/v' })).toMatchObject({
    allowed: true,
    auditAnnotations: { reason: 'limit' },
  });
});

test('an oversize body does not get past a working engine on an ignore route', async () => {
  const { proxy } = await startPair({ config: small });
  expect(await proxy.send(reviewOfSize(MIB), { route: '/policy/ignore/v' })).toMatchObject({
    allowed: false,
    status: { message: expect.stringContaining('limits.maxBody') },
  });
});

test('a name that fills the body still gets a valid denial', async () => {
  const { proxy } = await startPair({ config: small });
  expect((await proxy.send(review({ name: 'x'.repeat(MIB) }))).allowed).toBe(false);
});

test('large requests leave room for Leases', async () => {
  const { engine, proxy } = await startPair({ config: small, behave: onlyPoison(hangs) });
  const held = [1, 2].map(() => proxy.send(reviewOfSize(55 * KIB, { name: 'poison' })));
  await expect.poll(() => engine.calls).toHaveLength(2);
  expect((await proxy.send(reviewOfSize(17 * KIB))).status.message).toContain('limits.maxInFlight');
  expect(await proxy.send(systemLease())).toMatchObject({ allowed: true });
  for (const call of engine.calls.slice(0, 2)) allows(call);
  await Promise.all(held);
  expect((await proxy.send(reviewOfSize(55 * KIB))).allowed).toBe(true);
});

test('of a crowd of large requests, those that cannot fit are refused before the others have arrived', async () => {
  const { proxy } = await startPair({ config: small });
  const body = bytesOf(reviewOfSize(55 * KIB));
  const crowd = [];
  for (let i = 0; i < 5; i++) crowd.push(await halfSend(proxy, body, 20 * KIB));
  const answered = (text) => crowd.filter(({ received }) => received.includes(text)).length;
  await expect.poll(() => answered('limits.maxInFlight')).toBe(3);
  for (const { socket } of crowd) socket.write(body.subarray(20 * KIB));
  await expect.poll(() => answered('"allowed":true')).toBe(2);
});

test('senders that announce much and send little take no room', async () => {
  const { proxy } = await startPair({ config: small });
  for (let i = 0; i < 10; i++) await halfSend(proxy, bytesOf(reviewOfSize(60 * KIB)), 100);
  expect((await proxy.send(reviewOfSize(60 * KIB))).allowed).toBe(true);
});

test.each(['fail', 'ignore'])('stalled uploads that announce much crowd out nothing on a %s route', async (policy) => {
  const { proxy } = await startPair({ behave: denies });
  for (const [count, size] of [
    [3, 32 * MIB],
    [16, MIB],
  ]) {
    const body = bytesOf(reviewOfSize(size));
    for (let i = 0; i < count; i++) await halfSend(proxy, body, 17 * KIB);
  }
  await expect.poll(() => proxy.metric('blackstart_in_flight_bytes')).toBeGreaterThanOrEqual(19 * 17 * KIB);
  for (const size of [17 * KIB, MIB, 32 * MIB]) {
    const response = await proxy.send(reviewOfSize(size), { route: `/policy/${policy}/v` });
    expect(response.status?.message).toBe('policy says no');
  }
});

test('uploads that stall near their end give their room to one that moves', async () => {
  const { proxy } = await startPair({ config: small, behave: denies });
  const body = bytesOf(reviewOfSize(55 * KIB));
  const stalled = [await halfSend(proxy, body, 54 * KIB), await halfSend(proxy, body, 54 * KIB)];
  await expect.poll(() => proxy.metric('blackstart_in_flight_bytes')).toBe(110 * KIB);
  await expect.poll(async () => (await proxy.send(reviewOfSize(55 * KIB))).status.message).toBe('policy says no');
  await expect.poll(() => stalled.filter(({ received }) => received.includes('limits.maxInFlight'))).toHaveLength(1);
});

test('a half-sent Lease is denied at its deadline, and cannot pass for a slow engine', async () => {
  const { proxy } = await startPair();
  const body = bytesOf(systemLease());
  const half = await halfSend(proxy, body, body.length - 20, { timeout: '2s' });
  await once(half.socket, 'close');
  expect(half.received).toMatch(/"allowed":false.*half sent/);
});

test('a request that never says who it is gets a 408', async () => {
  const { proxy } = await startPair();
  const half = await halfSend(proxy, bytesOf(review()), 10, { timeout: '1s' });
  await expect.poll(() => half.received).toMatch(/^HTTP\/1.1 408/);
});

test('an aborted upload gives its room back and is not counted', async () => {
  const { proxy } = await startPair();
  const half = await halfSend(proxy, bytesOf(reviewOfSize(MIB)), MIB / 2);
  await expect.poll(() => proxy.metric('blackstart_in_flight_bytes')).toBeGreaterThanOrEqual(MIB / 2);
  half.socket.destroy();
  await expect.poll(() => proxy.metric('blackstart_in_flight_bytes')).toBe(0);
  expect(await proxy.metric('blackstart_requests_total')).toBe(0);
});
