import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { clientOf } from '../support/client.ts';
import { denies, hangs, onlyPoison, startEngine } from '../support/engine.ts';
import { ca } from '../support/pki.ts';
import { configFileFor, IMPATIENT, startPair, startServe } from '../support/proxy.ts';
import { bytesOf, review, systemPod } from '../support/reviews.ts';

test.each(['127.0.0.1', 'localhost'])('running out of descriptors is no outage of an engine at %s', async (host) => {
  const engine = await startEngine({ behave: denies });
  const proxy = await startServe(configFileFor([{ url: `https://${host}:${engine.port}`, ...IMPATIENT }]));
  const limitTo = (most) => execFileSync('prlimit', ['--pid', `${proxy.running.child.pid}`, `--nofile=${most}:`]);
  // One connection, opened while the proxy can still accept it.
  const client = clientOf(proxy, { ca: ca.cert }, 1);
  onTestFinished(() => client.close());
  const send = (policy) => client.send(systemPod(), { route: `/policy/${policy}/v` });
  await send('fail');
  limitTo(3);
  engine.server.closeAllConnections();
  await expect.poll(async () => (await send('fail')).status?.message).toContain('out of file descriptors');

  const longerThanAnyThreshold = performance.now() + 5000;
  while (performance.now() < longerThanAnyThreshold) {
    for (const policy of ['fail', 'ignore']) expect((await send(policy)).status?.message).toContain('file descriptors');
  }
  limitTo(1024);
  expect((await send('fail')).status.message).toBe('policy says no');
  expect(await proxy.metric('blackstart_fail_open_total')).toBe(0);
  expect(proxy.running.logs().filter(({ state }) => state)).toMatchObject([{ state: 'healthy' }]);
});

test.each([
  ['2,100', 2100, []],
  ['more than there are descriptors for', 600, ['prlimit', '--nofile=512']],
])('bare connections, %s, cost neither a waiting review nor the next one its answer', async (_name, count, wrapper) => {
  const engine = await startEngine({ behave: onlyPoison(hangs) });
  const proxy = await startServe(configFileFor([{ url: engine.url }]), { wrapper });
  const held = proxy.send(systemPod({ name: 'poison' }));
  await expect.poll(() => engine.calls).toHaveLength(1);

  const bare = [];
  onTestFinished(() => {
    for (const socket of bare) socket.destroy();
  });
  while (bare.length < count) {
    const batch = Array.from({ length: 100 }, () => connect(proxy.port, '127.0.0.1').on('error', () => {}));
    bare.push(...batch.map((socket) => socket.resume()));
    await Promise.all(batch.map((socket) => once(socket, 'connect')));
  }
  await expect.poll(() => bare.filter(({ destroyed }) => destroyed).length).toBeGreaterThanOrEqual(count - 2048);
  expect(await proxy.send(review())).toEqual({ uid: expect.any(String), allowed: true });
  denies(engine.calls[0]);
  expect((await held).status.message).toBe('policy says no');
});

test.each([17_000, 1_000_000])('a path of %i bytes reaches the engine', async (length) => {
  const { engine, proxy } = await startPair({ behave: denies });
  const path = '/vpol'.padEnd(length, '/require-labels');
  expect((await proxy.send(systemPod(), { route: `/policy/ignore${path}` })).status.message).toBe('policy says no');
  expect(engine.calls[0].req.url).toBe(`${path}?timeout=30s`);
});

test('a path that Go would refuse too is counted and logged', async () => {
  const { proxy } = await startPair();
  // The refusal comes while the path is still being sent, so the sender may see only a closed connection.
  const reply = await proxy.post(`/policy/fail/${'x'.repeat(1_100_000)}`, bytesOf(review())).catch(() => undefined);
  expect(reply?.status ?? 431).toBe(431);
  await expect.poll(() => proxy.metric('blackstart_requests_total', { outcome: 'invalid' })).toBe(1);
  expect(proxy.logs.filter(({ outcome }) => outcome)).toMatchObject([{ cause: expect.stringContaining('1 MiB') }]);
});
