import { once } from 'node:events';
import { createServer } from 'node:https';
import { Readable } from 'node:stream';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { advance, noApiServers } from '../../src/history/store/api-servers.ts';
import { noteUndercount } from '../../src/history/store/ledger.ts';
import { newOutage } from '../../src/history/store/outage.ts';
import { KubeApi } from '../../src/kube/api.ts';
import { readFailOpens } from '../../src/kube/api-servers.ts';
import { msAt, timeAt } from '../support/history.ts';
import { kubeconfigFor } from '../support/kubeconfig.ts';
import { leaf } from '../support/pki.ts';

/** Counting begins at the time 100. Each reading is the start of a server and its count. */
function risenBy(...readings) {
  const state = noApiServers(100);
  const risen = readings.map(
    ([startedAt, count]) => advance(state, { startedAt, counts: new Map([['a', count]]) }, 900).get('a') ?? 0,
  );
  return { risen, state };
}

test.each([
  [
    'what a server had before counting began is left out',
    [
      [1, 7],
      [1, 9],
    ],
    [0, 2],
  ],
  [
    'servers that take turns are counted apart',
    [
      [1, 0],
      [2, 0],
      [1, 5],
      [2, 3],
      [1, 6],
    ],
    [0, 0, 5, 3, 1],
  ],
  [
    'a server that has restarted is counted from zero',
    [
      [1, 0],
      [1, 5],
      [200, 7],
    ],
    [0, 5, 7],
  ],
  [
    'two that started in one second give the higher count',
    [
      [200, 5],
      [200, 2],
      [200, 5],
      [200, 6],
    ],
    [5, 0, 0, 1],
  ],
])('%s', (_name, readings, risen) => {
  expect(risenBy(...readings).risen).toEqual(risen);
});

test('however many servers take turns, no more is counted than they have admitted', () => {
  const steps = fc.array(fc.tuple(fc.integer({ min: 101, max: 115 }), fc.nat(5)), { size: 'large' });
  fc.assert(
    fc.property(steps, (all) => {
      const counts = {};
      const readings = all.map(([server, more]) => {
        counts[server] = (counts[server] ?? 0) + more;
        return [server, counts[server]];
      });
      const { risen, state } = risenBy(...readings);
      const sum = (values) => values.reduce((total, each) => total + each, 0);
      const admitted = sum(Object.values(counts));
      expect(sum(risen)).toBeLessThanOrEqual(admitted);
      // It is less only if that is said.
      if (sum(risen) < admitted) expect(state.wholeSince).toBe(900);
    }),
  );
});

test.each([
  ['is exact after a whole round', {}, null],
  [
    'is a lower bound until a round has begun after its end',
    { startedAt: msAt(19) },
    expect.stringContaining('not read'),
  ],
  ['is a lower bound if a server was missed', { problem: 'only 1 of 2' }, 'only 1 of 2'],
  ['is a lower bound if a server started in it', { wholeSince: msAt(15) }, expect.stringContaining('started')],
])("an outage's count %s", (_name, round, undercounted) => {
  const outage = { ...newOutage(timeAt(10), 'a test'), endedAt: timeAt(20) };
  noteUndercount(outage, { startedAt: msAt(21), wholeSince: msAt(0), ...round });
  expect(outage.undercounted).toEqual(undercounted);
});

describe('reading /metrics', () => {
  const sample = (name, type, count) =>
    `apiserver_admission_webhook_fail_open_count{name="${name}",type="${type}"} ${count}\n`;
  const [earlier, later] = ['aggregator_x 1\n# HELP apiserver_admission_x\n', 'apiserver_request_total{} 1\n'];

  async function read(answer, headers = { 'process-start-time-unix': '7' }) {
    const server = createServer(leaf, (_request, response) => answer(response.writeHead(200, headers)));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const kubeconfig = kubeconfigFor(`https://127.0.0.1:${server.address().port}`, { token: 'test' });
    return readFailOpens(await KubeApi.connect({ kubeconfig }), 2);
  }

  test('ends after the counts, however much follows', async () => {
    function* endless() {
      yield earlier + sample('a', 'admit', 2) + sample('a', 'validating', '1e+06') + sample('b', 'admit', 1);
      for (;;) yield later.repeat(1000);
    }
    const counts = new Map(Object.entries({ a: 1_000_002, b: 1 }));
    expect(await read((response) => Readable.from(endless()).pipe(response))).toEqual({ startedAt: 7000, counts });
  });

  test.each([
    ['is cut off', (response) => response.end(earlier + sample('a', 'admit', 2)), /cut off/],
    ['is broken off', (response) => response.write(earlier, () => response.destroy()), /cut off|aborted/],
    [
      'has too many',
      (response) => response.end([...'abc'].map((name) => sample(name, 'admit', 1)).join('')),
      /more than 2/,
    ],
    ['does not name its server', (response) => response.end(later), /when its server started/, {}],
  ])('fails if the answer %s', async (_name, answer, cause, headers = undefined) => {
    await expect(read(answer, headers)).rejects.toThrow(cause);
  });
});
