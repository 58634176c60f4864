import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { openConnection, sendWhole, servedSerial } from '../support/client.ts';
import { allows, answer, hangs, onlyPoison, startEngine } from '../support/engine.ts';
import { configFileFor, startPair, startServe } from '../support/proxy.ts';
import { bytesOf, review, systemPod } from '../support/reviews.ts';

const untilClosed = ({ port }) => expect.poll(() => servedSerial(port).catch(({ code }) => code)).toBe('ECONNREFUSED');

test('shutdown fails readiness, tells clients to close, and drains', async () => {
  const engine = await startEngine({ behave: onlyPoison(hangs) });
  const proxy = await startServe(configFileFor([{ url: engine.url }], { shutdownDelay: '4s' }));
  const held = proxy.send(review({ name: 'poison' }));
  await expect.poll(() => engine.calls).toHaveLength(1);
  // The API server dials spare connections, and may never use them.
  await openConnection(proxy.port);
  const exited = proxy.running.stop();
  await expect.poll(() => proxy.admin('/readyz')).toEqual({ status: 503, text: 'shutting down\n' });
  expect(await proxy.post('/policy/fail', bytesOf(review()))).toMatchObject({
    status: 200,
    headers: { connection: 'close' },
  });
  await untilClosed(proxy);
  allows(engine.calls[0]);
  expect((await held).allowed).toBe(true);
  expect(await exited).toBe(0);
});

test.each([
  ['is still to come', 1, false],
  // More than the kernel's buffers hold, so that the rest is still in the process.
  ['has begun, and is read slowly', 12, true],
])('at SIGTERM, a large denial that %s arrives whole', async (_name, megabytes, begun) => {
  const engine = await startEngine({ behave: onlyPoison(hangs) });
  const proxy = await startServe(configFileFor([{ url: engine.url }]));
  const caller = await sendWhole(proxy, bytesOf(review({ name: 'poison' })));
  await expect.poll(() => engine.calls).toHaveLength(1);
  const message = 'n'.repeat(megabytes * 1_000_000);
  const deny = () => answer({ allowed: false, status: { message } })(engine.calls[0]);
  if (begun) {
    caller.socket.pause();
    deny();
    await expect.poll(() => proxy.metric('blackstart_requests_total', { outcome: 'passed' })).toBe(1);
  }
  const exited = proxy.running.stop();
  await untilClosed(proxy);
  if (!begun) deny();
  await once(caller.socket.resume(), 'close');
  expect(JSON.parse(caller.received.split('\r\n\r\n')[1]).response.status.message.length).toBe(message.length);
  expect(await exited).toBe(0);
});

test("a caller that hangs up ends the engine's call, and nothing is counted", async () => {
  const { engine, proxy } = await startPair({ behave: onlyPoison(hangs) });
  const caller = await sendWhole(proxy, bytesOf(review({ name: 'poison' })), { route: '/policy/ignore/v' });
  await expect.poll(() => engine.calls).toHaveLength(1);
  caller.socket.destroy();
  // Well before the request's own deadline, which would end the call too.
  await expect.poll(() => engine.calls[0].req.socket.destroyed).toBe(true);
  allows(engine.calls[0]);
  await proxy.send(review());
  expect(await proxy.metric('blackstart_requests_total')).toBe(1);
  expect(await proxy.metric('blackstart_in_flight_bytes')).toBe(0);
});

describe('standard output', () => {
  /** Each of these is a fail-open, with one line of about 1 KB. */
  async function logLines(proxy, count) {
    const long = 'x'.repeat(250);
    for (let sent = 0; sent < count; sent += 10)
      await Promise.all(Array.from({ length: 10 }, () => proxy.send(systemPod({ name: long, user: long }))));
  }
  const startCold = async () => startServe(configFileFor([{ url: (await startEngine({ running: false })).url }]));

  test('that has stalled does not hold up the exit, which says how many lines were lost', async () => {
    const proxy = await startCold();
    const { running } = proxy;
    running.child.stdout.pause();
    await logLines(proxy, 1000);
    running.child.kill('SIGTERM');
    expect(await once(running.child, 'exit')).toEqual([0, null]);
    running.child.stdout.resume();
    await running.exited;
    const lost = Number(/(\d+) log lines were lost/.exec(running.stderr)?.[1]);
    const written = running.logs().filter(({ outcome }) => outcome === 'failed_open').length;
    expect(written).toBeLessThan(1000);
    // A write that got partway counts as lost in full.
    expect(written + lost).toBeGreaterThan(1000);
  });

  test('that is closed costs no request, and every line since is counted as dropped', async () => {
    const proxy = await startCold();
    await expect.poll(() => proxy.running.stdout).toContain('engine is cold');
    await once(proxy.running.child.stdout.destroy(), 'close');
    await logLines(proxy, 50);
    await expect.poll(() => proxy.metric('blackstart_log_lines_dropped_total')).toBe(50);
    expect(await proxy.running.stop()).toBe(0);
  });
});
