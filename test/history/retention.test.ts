import { expect, test } from 'vitest';
import { figuresOf, summaryOf } from '../../src/history/store/figures.ts';
import { bytesOf, enter, noteAllowances } from '../../src/history/store/ledger.ts';
import { droppedFrom } from '../../src/history/store/outage.ts';
import { OUTAGE_SLOTS, readHistory } from '../../src/history/store/store.ts';
import { unknownIn } from '../../src/history/store/unknown.ts';
import { HISTORY_BYTES, HistoryWriter } from '../../src/history/store/writer.ts';
import { startApiServer } from '../support/api-server.ts';
import { admission, admissions, allowance, msAt, talliesFor, tally, timeAt } from '../support/history.ts';

const MACHINE = { user: 'system:serviceaccount:kube-system:replicaset-controller' };

async function startHistory() {
  const server = await startApiServer();
  const api = await server.connect();
  const writer = await HistoryWriter.open(api, 'blackstart');
  let now = 0;
  /** An outage of 3 s, which begins so many seconds after the last. */
  const pass = (after, cause, lines = [], more = {}) => {
    now += after + 3;
    const outage = Object.assign(writer.begin(msAt(now - 3), cause), { endedAt: timeAt(now) }, more);
    enter(
      outage,
      lines,
      lines.map(({ rule }) => tally({ rule })),
    );
    return outage;
  };
  const read = () => writer.write().then(() => readHistory(api, 'blackstart'));
  return { server, writer, pass, read };
}

const causesOf = ({ outages }) => outages.map(({ cause }) => cause);

test.each([
  ['seconds apart, which are one outage', 2.5, 100, 1],
  ['minutes apart', 300, 100, 101],
  ['minutes apart, until the history is full twice over', 300, 400, OUTAGE_SLOTS.length],
])('an allowance and its writes outlast flaps %s', async (_name, apart, flaps, outages) => {
  const { pass, read } = await startHistory();
  const allowed = admissions(3, { rule: 'allow/a' });
  noteAllowances(pass(0, 'first', allowed), [allowance()], msAt(3));
  for (let flap = 0; flap < flaps; flap++) pass(apart, 'a flap', admissions(40, { namespace: `n${flap}` }));
  const history = await read();
  expect(history.outages).toHaveLength(outages);
  expect(history.outages[0]).toMatchObject({ allowances: [allowance()], admissions: expect.arrayContaining(allowed) });
});

test('the time between outages that are one is not counted, and a night takes in none that follows it', async () => {
  const { pass, read } = await startHistory();
  pass(0, 'evening');
  pass(30, 'night', [], { firstNodeAt: timeAt(35) });
  pass(10, 'stumble');
  const history = await read();
  expect(causesOf(history)).toEqual(['evening', 'stumble']);
  expect(figuresOf(history.outages[0], 0)).toMatchObject({ unenforcedSeconds: 6, resumed: { count: 1 } });
});

test('those with an allowance, a finding or a person outlast the rest, and so do the last 90 nights', async () => {
  const { pass, read } = await startHistory();
  const notable = {
    allowance: [[], { allowances: [allowance()] }],
    finding: [[], { findings: { count: 1, named: [] } }],
    person: [[admission()]],
    k3s: [[admission({ user: 'system:admin' })]],
  };
  for (const [cause, keys] of Object.entries(notable)) pass(100, cause, ...keys);
  for (let day = 0; day < 300; day++) {
    pass(100, 'night', [admission(MACHINE)], { firstNodeAt: timeAt(0) });
    pass(100, 'flap', [admission(MACHINE)]);
  }
  expect(causesOf(await read()).filter((cause) => cause !== 'night')).toEqual([
    ...Object.keys(notable),
    'flap',
    'flap',
    'flap',
  ]);

  for (let day = 0; day < 300; day++) pass(100, 'person', [admission()]);
  const history = await read();
  expect(causesOf(history).filter((cause) => cause !== 'person')).toEqual([
    'allowance',
    'finding',
    ...Array(90).fill('night'),
  ]);
  expect(history.forgotten).toBe(904 - OUTAGE_SLOTS.length);
  const isSaid = (since) => unknownIn(history, since).some((each) => each.includes('has forgotten'));
  expect([0, 1].map((ms) => isSaid(Date.parse(history.forgottenUntil) + ms))).toEqual([true, false]);
});

test('floods cost the least notable outages their lines, and the history stays within its bytes', async () => {
  const { writer, pass, read } = await startHistory();
  pass(0, 'person', admissions(3000));
  const flood = admissions(3000, MACHINE);
  for (let count = 0; count < 30; count++) enter(pass(100, 'flood'), flood, talliesFor(flood));
  const { outages } = await read();
  expect(bytesOf(writer.outages)).toBeLessThan(HISTORY_BYTES + 2 ** 20);
  expect(outages.map(({ admissions: { length } }) => length).slice(0, 2)).toEqual([
    3000,
    3000 - droppedFrom(outages[1]),
  ]);
  expect(outages[1].gaps).toMatchObject([{ kind: 'dropped' }]);
  expect(outages[1].admissions.length).toBeLessThan(200);
});

test('a record as dfdf06f stored it opens whole, says what it lacks, and keeps all when it is written again', async () => {
  const { server, read } = await startHistory();
  const kept = {
    lastInForceAt: timeAt(0),
    proxyBackAt: timeAt(8),
    endedAt: timeAt(9),
    cause: 'no controller was watching',
    allowances: [allowance()],
    woken: { count: 1, named: ['Job shop/batch'] },
    findings: { count: 1, named: [{ namespace: 'shop', pod: 'web', verdict: 'denied' }] },
    gaps: [{ kind: 'replica-unread', from: timeAt(1), to: timeAt(2), detail: 'a has gone' }],
  };
  const cursors = [{ run: 'a', next: 2, tallies: [tally({ count: 2 })], readAt: timeAt(8) }];
  const record = {
    ...kept,
    forgotten: 3,
    admissions: [admission({ count: 2, lastAt: timeAt(1) })],
    tallies: [tally({ count: 2 })],
    cursors,
  };
  const metadata = { namespace: 'blackstart', name: 'blackstart-history-19' };
  server.store.put('configmaps', { metadata, data: { 'record.json': JSON.stringify({ version: 1, ...record }) } });
  const writer = await HistoryWriter.open(await server.connect(), 'blackstart');
  writer.changed(writer.outages[0]);
  await writer.write();
  const history = await read();
  expect(history).toMatchObject({ outages: [record], forgotten: 3, unreadable: [] });
  expect(summaryOf(history.outages[0], 0)).toMatchObject({
    ...kept,
    tenants: 'unknown',
    undercounted: expect.any(String),
  });
});
