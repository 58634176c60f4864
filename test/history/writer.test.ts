import { describe, expect, test } from 'vitest';
import { enter, noteAllowances } from '../../src/history/store/ledger.ts';
import { droppedFrom, newOutage } from '../../src/history/store/outage.ts';
import { BETWEEN_OUTAGES, NO_CONTROLLER, OUTAGE_SLOTS, readHistory } from '../../src/history/store/store.ts';
import { HistoryWriter } from '../../src/history/store/writer.ts';
import { refusal, startApiServer } from '../support/api-server.ts';
import { admission, admissions, allowance, msAt, talliesFor, tally, timeAt } from '../support/history.ts';

const OWN = 'blackstart';

async function startStore() {
  const server = await startApiServer();
  const api = await server.connect();
  return {
    server,
    open: () => HistoryWriter.open(api, OWN),
    read: () => readHistory(api, OWN),
    textOf: (name) => server.store.get('configmaps', name, OWN)?.data['record.json'],
    put: (name, text) =>
      server.store.put('configmaps', { metadata: { namespace: OWN, name }, data: { 'record.json': text } }),
  };
}

/** The outage of this number, which it has as its cause. It is over, and too long before the next to be one with it. */
function pass(books, minute, more) {
  return Object.assign(books.begin(msAt(minute * 120), `${minute}`), { endedAt: timeAt(minute * 120 + 1) }, more);
}
const causesOf = ({ outages }) => outages.map(({ cause }) => cause);
const minutes = (from, to) => Array.from({ length: to - from }, (_, index) => `${from + index}`);

test('the next controller finds what was written: the open outage, the cursors and the last look', async () => {
  const { open } = await startStore();
  const books = await open();
  const cursor = (run) => ({ run, next: 1, tallies: [tally()], readAt: timeAt(0) });
  pass(books, 0);
  expect(books.current).toBeUndefined();
  const outage = Object.assign(books.begin(msAt(120), 'open'), { cursors: [cursor('a')] });
  enter(outage, [admission()], [tally()]);
  books.changed(Object.assign(books.between, { cursors: [cursor('b')] }));
  await books.write();
  await books.markWatched(msAt(61));
  expect(await open()).toMatchObject({ current: outage, cursors: [cursor('a'), cursor('b')], watchedAt: msAt(61) });
});

test('the last look is stored with the counts, so it fits them though the Lease was never written', async () => {
  const { open } = await startStore();
  const books = await open();
  const look = (count) => ({ at: count, sources: {}, replicas: [], countedAt: {}, unscraped: [tally({ count })] });
  await books.markWatched(msAt(1), look(1));
  pass(books, 0);
  await books.write(look(2));
  expect((await open()).lastLook).toEqual(look(2));
  await books.markWatched(msAt(2), look(3));
  expect((await open()).lastLook).toEqual(look(3));
});

test('only what has changed is written', async () => {
  const { open, server } = await startStore();
  const books = await open();
  const [, second] = [pass(books, 0), pass(books, 1)];
  await books.write();
  server.calls.length = 0;
  books.changed(second);
  await books.write();
  await books.write();
  expect(server.calls.filter(({ method }) => method !== 'GET')).toMatchObject([{ name: OUTAGE_SLOTS[1] }]);
});

test('while an outage cannot be written, no later cursor is stored, and both are once it can', async () => {
  const { open, server, textOf } = await startStore();
  const books = await open();
  pass(books, 0);
  books.changed(books.between);
  server.intercept = ({ body }, proceed) => (body.metadata?.name === OUTAGE_SLOTS[0] ? refusal(403, 'no') : proceed());
  await expect(books.write()).rejects.toThrow();
  expect(textOf(BETWEEN_OUTAGES)).toBeUndefined();
  server.intercept = (_call, proceed) => proceed();
  await books.write();
  expect([OUTAGE_SLOTS[0], BETWEEN_OUTAGES].map(textOf)).not.toContain(undefined);
});

test('a full record that then gets the longest allowances still fits a ConfigMap', async () => {
  const { open, read, textOf } = await startStore();
  const books = await open();
  const outage = books.begin(msAt(0), 'a flood');
  const tallies = Array.from({ length: 400 }, (_, index) => tally({ rule: `${index}`.padEnd(240, 'x'), count: 0 }));
  outage.cursors = ['a', 'b'].map((run) => ({ run, next: 0, tallies, readAt: timeAt(0) }));
  const lines = admissions(5000);
  enter(outage, lines, [...talliesFor(lines), ...tallies]);
  const [author, reason, namespaces] = ['€'.repeat(253), '€'.repeat(300), Array(20).fill('n'.repeat(63))];
  const longest = minutes(0, 50).map((id) => allowance({ id, author, revokedBy: author, reason, namespaces }));
  noteAllowances(outage, longest, msAt(1));
  await books.write();
  expect(Buffer.byteLength(textOf(OUTAGE_SLOTS[0]))).toBeLessThan(2 ** 20);
  const [stored] = (await read()).outages;
  expect(droppedFrom(stored) + stored.admissions.length).toBe(5000);
  expect(stored.allowances).toHaveLength(50);
});

test.each([
  ['the oldest makes room', [], minutes(2, 202)],
  ['one that lists nothing goes first', [3], minutes(1, 202).filter((each) => each !== '3')],
  ['a recent one stays, though it lists nothing', [198], minutes(2, 202)],
])('after 200 outages %s, and the history says how many went', async (_name, dull, kept) => {
  const { open, read } = await startStore();
  const books = await open();
  const lifeline = { gaps: [{ kind: 'proxy-unreachable', from: timeAt(0), to: timeAt(1) }] };
  for (let minute = 0; minute < 202; minute++)
    pass(
      books,
      minute,
      dull.includes(minute)
        ? {}
        : minute === 2
          ? lifeline
          : { admissions: [admission({ user: 'system:kube-scheduler' })] },
    );
  await books.write();
  const history = await read();
  expect([causesOf(history), history.forgotten]).toEqual([kept, 2]);
});

test.each([
  ['is not JSON', '{"version":1,', /is damaged/],
  ['is null', 'null', /cannot read/],
  ['lacks a field', '{"version":1}', /is damaged/],
  ['is from a later release', JSON.stringify({ ...newOutage(timeAt(0), 'later'), version: 2 }), /format 2.*Upgrade/],
])('a record that %s hides no other, is named, and is never overwritten', async (_name, text, problem) => {
  const { open, read, put, textOf } = await startStore();
  const names = [BETWEEN_OUTAGES, OUTAGE_SLOTS[0]];
  for (const name of names) put(name, text);
  const books = await open();
  for (let minute = 0; minute < OUTAGE_SLOTS.length; minute++) pass(books, minute);
  books.changed(books.between);
  await books.write();
  const history = await read();
  expect(causesOf(history)).toEqual(minutes(1, OUTAGE_SLOTS.length));
  expect(history.unreadable).toEqual(names.map((name) => expect.stringContaining(`${OWN}/${name} `)));
  expect(books.problems).toEqual(names.map(() => expect.stringMatching(problem)));
  expect(names.map(textOf)).toEqual([text, text]);
});

test('a record that may not be read is an error, and not an empty slot', async () => {
  const { open, server, put } = await startStore();
  put(OUTAGE_SLOTS[3], '{}');
  server.intercept = ({ name }, proceed) => (name === OUTAGE_SLOTS[3] ? refusal(403, 'forbidden') : proceed());
  await expect(open()).rejects.toThrow('forbidden');
});

test("after another's write to the Lease, vouching fails once and then works", async () => {
  const { open } = await startStore();
  const [books, other] = [await open(), await open()];
  await books.markWatched(msAt(1));
  await other.markWatched(msAt(2));
  await expect(books.markWatched(msAt(3))).rejects.toThrow('conflict');
  expect(books.watchedAt).toBe(msAt(1));
  await books.markWatched(msAt(4));
  expect((await open()).watchedAt).toBe(msAt(4));
});

describe('a reader', () => {
  test('is told if nothing was ever recorded, and sees no outage while a controller watches', async () => {
    const { open, read } = await startStore();
    await expect(read()).rejects.toThrow('has recorded no history');
    await (await open()).markWatched(Date.now());
    expect((await read()).outages).toEqual([]);
  });

  test('who may get the records and not list them finds them too', async () => {
    const { open, read, server } = await startStore();
    const books = await open();
    pass(books, 0);
    await books.write();
    server.intercept = ({ name }, proceed) => (name ? proceed() : refusal(403, 'forbidden'));
    expect(causesOf(await read())).toEqual(['0']);
  });

  test.each([
    ['as an outage of its own', {}, ['0', NO_CONTROLLER]],
    ['in the outage that is open', { endedAt: undefined }, ['0']],
  ])("sees the controller's silence %s", async (_name, more, causes) => {
    const { open, read } = await startStore();
    const books = await open();
    const silentSince = new Date(Date.now() - 60_000);
    pass(books, 0, more);
    await books.write();
    await books.markWatched(silentSince.getTime());
    const history = await read();
    expect(causesOf(history)).toEqual(causes);
    expect(history.outages.at(-1).gaps).toMatchObject([{ kind: 'no-controller', from: silentSince.toISOString() }]);
  });
});
