import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { Election } from '../../src/kube/leader.ts';
import { never, refusal, startApiServer } from '../support/api-server.ts';

const timing = { leaseMs: 3000, standDownMs: 2000, retryMs: 400 };
const away = () => refusal(503, 'away');

/** `leaders` holds who led after each change, so it covers the whole test and not only the moments that are polled. */
async function elections() {
  const server = await startApiServer();
  const leading = new Set();
  const leaders = [];
  const stand = async (identity) => {
    const changed = (leads) => {
      leading[leads ? 'add' : 'delete'](identity);
      leaders.push([...leading].join('+'));
    };
    const candidate = { namespace: 'home', name: 'lead', identity, log: pino({ enabled: false }), changed };
    const election = new Election(await server.connect(identity), candidate, timing);
    onTestFinished(() => election.stop());
    return election;
  };
  const first = await stand('a');
  await expect.poll(() => first.leading).toBe(true);
  /** The next renewal by `a` is stored at once and answered when `until` resolves. After it, `a` is cut off. */
  const delayRenewal = (until) => {
    let delayed = false;
    server.intercept = async (call, proceed) => {
      if (call.user !== 'a') return proceed();
      if (delayed) return away();
      delayed = call.method === 'PUT';
      const reply = proceed();
      if (delayed) await until();
      return reply;
    };
  };
  return { server, stand, first, leaders, delayRenewal, lease: () => server.store.get('leases', 'lead', 'home') };
}

test.each([
  ['slowly', () => sleep(timing.standDownMs * 0.75)],
  ['after the Lease has run out', () => sleep(timing.leaseMs * 1.5)],
  ['never', never],
])('two never lead at once when a renewal is answered %s', async (_name, answered) => {
  const { server, stand, leaders, delayRenewal } = await elections();
  await stand('b');
  delayRenewal(answered);
  await expect.poll(() => leaders.at(-1)).toBe('b');
  // A refused read shows that `a` has finished with the renewal, and the wait outlasts the latest answer.
  await sleep(timing.leaseMs);
  await expect.poll(() => server.calls.findLast(({ user }) => user === 'a').method).toBe('GET');
  expect(leaders.filter((names) => names.includes('+'))).toEqual([]);
});

test('a leader that was frozen sends nothing on waking, though no timer has told it yet', async () => {
  const { server, first } = await elections();
  const api = (await server.connect('task')).fenced({
    signal: new AbortController().signal,
    holds: () => first.leading,
  });
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, timing.standDownMs + 10);
  expect(first.leading).toBe(false);
  await expect(api.save('/api/v1/configmaps', { metadata: { name: 'late' } })).rejects.toThrow('has ended');
  expect(server.calls.filter(({ user }) => user === 'task')).toEqual([]);
});

test('a leader that lost touch leads again once it can renew', async () => {
  const { server, first } = await elections();
  const { intercept } = server;
  server.intercept = away;
  await expect.poll(() => first.leading).toBe(false);
  server.intercept = intercept;
  await expect.poll(() => first.leading).toBe(true);
});

test('stopping gives the Lease up, and keeps the fields that others wrote', async () => {
  const { server, first, lease } = await elections();
  server.store.put('leases', { ...lease(), spec: { ...lease().spec, strategy: 'Newer' } });
  await first.stop();
  expect(lease().spec).toMatchObject({ holderIdentity: '', strategy: 'Newer' });
});

test("stopping leaves alone a Lease that has become another's, however old", async () => {
  const { server, first, lease } = await elections();
  const stopped = first.stop();
  server.store.put('leases', { ...lease(), spec: { holderIdentity: 'b', renewTime: '2020-01-01T00:00:00.000000Z' } });
  await stopped;
  expect(lease().spec.holderIdentity).toBe('b');
});

test('a leader renews without reading, and still learns at its next renewal that another has the Lease', async () => {
  const { server, first, lease } = await elections();
  const soFar = server.calls.length;
  const methods = () => server.calls.slice(soFar).map(({ method }) => method);
  await expect.poll(() => methods().slice(0, 3)).toEqual(['PUT', 'PUT', 'PUT']);
  server.store.put('leases', { ...lease(), spec: { ...lease().spec, holderIdentity: 'b' } });
  await expect.poll(() => first.leading).toBe(false);
  expect([lease().spec.holderIdentity, methods().includes('GET')]).toEqual(['b', true]);
});
