import { describe, expect, test } from 'vitest';
import { totalOf } from '../../src/history/store/admission.ts';
import { Journal, MOST_LINES } from '../../src/proxy/recorder.ts';
import { admission, admissions, namesOf, tally } from '../support/history.ts';
import { startPair } from '../support/proxy.ts';
import { review, systemLease, systemPod } from '../support/reviews.ts';

function holding(lines, journal = new Journal()) {
  for (const line of lines) journal.add(line, false);
  return journal;
}

/** Every page from a cursor on, as one. */
function readOn(journal, { run, next } = {}) {
  const pages = [journal.page(run, next)];
  while (pages.at(-1).more) pages.push(journal.page(pages[0].run, pages.at(-1).next));
  const dropped = pages.reduce((sum, page) => sum + page.dropped, 0);
  return { ...pages.at(-1), admissions: pages.flatMap((page) => page.admissions), dropped, pages: pages.length };
}

test('pages hold each line once, in order, and a cursor gives only what came after it', () => {
  const lines = admissions(2500);
  const journal = holding(lines);
  const first = readOn(journal);
  expect(first).toMatchObject({ pages: 3, dropped: 0, next: 2500 });
  expect(namesOf(first.admissions)).toEqual(namesOf(lines));
  expect(readOn(journal, first).admissions).toEqual([]);
  expect(readOn(holding([admission()], journal), first).admissions).toEqual([admission()]);
  expect(first.tallies, 'a page does not change later').toEqual([tally({ count: 2500 })]);
  expect(readOn(journal).admissions, 'reading removes nothing').toHaveLength(2501);
});

test("another run's cursor reads from the start", () => {
  const earlier = readOn(holding(admissions(2)));
  expect(namesOf(readOn(holding(admissions(3)), earlier).admissions)).toEqual(['0', '1', '2']);
});

test('a flood pushes out only its own oldest lines, and each that goes is counted', () => {
  const quiet = [admission({ user: 'bob' }), admission({ resource: 'secrets' })];
  const read = readOn(holding([...quiet, ...admissions(2.5 * MOST_LINES)]));
  expect(read.admissions.length).toBeLessThanOrEqual(MOST_LINES);
  expect(read.admissions.length).toBeGreaterThanOrEqual(0.9 * MOST_LINES);
  expect(read.admissions.slice(0, 3)).toMatchObject([...quiet, { name: `${read.dropped}` }]);
  expect([read.admissions.length + read.dropped, totalOf(read.tallies)]).toEqual([25_002, 25_002]);
});

test('a reader that keeps up loses nothing, and what it has read makes room', () => {
  const journal = new Journal();
  let cursor = readOn(journal);
  for (const user of ['a', 'b', 'c', 'd']) {
    cursor = readOn(holding(admissions(4000, { user }), journal), cursor);
    expect([cursor.admissions.length, cursor.dropped]).toEqual([4000, 0]);
  }
  expect(readOn(journal).dropped).toBe(16_000 - MOST_LINES);
});

test('with very many rules the tallies are bounded and their total exact, and each line keeps its rule', () => {
  const lines = admissions(1000).map((line) => ({ ...line, rule: line.name }));
  const page = readOn(holding(lines));
  expect(page.tallies).toHaveLength(201);
  expect(page.tallies.at(-1)).toEqual(tally({ rule: '(other)', count: 800 }));
  expect(page.admissions.at(-1).rule).toBe('999');
});

describe('/fail-opens', () => {
  const read = async (proxy, query = '') => JSON.parse((await proxy.admin(`/fail-opens?${query}`)).text);

  test('lists a write without its object, only counts heartbeats and dry runs, and leaves out a refusal', async () => {
    const { proxy } = await startPair({ running: false });
    const write = systemPod({ user: 'eve\n', name: 'x'.repeat(1000), object: { data: 'hunter2' } });
    for (const each of [write, systemLease(), systemLease(), systemPod({ dryRun: true }), review()])
      await proxy.send(each);
    const page = await read(proxy);
    const [rule, name] = ['core/namespaces', `${'x'.repeat(252)}…`];
    expect(page.admissions).toEqual([
      admission({
        at: expect.any(String),
        byWebhook: expect.any(Object),
        rule,
        user: 'eve\ufffd',
        namespace: 'kube-system',
        name,
      }),
    ]);
    expect(page.tallies).toEqual([
      tally({ rule }),
      tally({ rule: 'core/leases', unlisted: 'leases.coordination.k8s.io', count: 2 }),
      tally({ rule, unlisted: 'dry runs' }),
    ]);
    expect(page).toMatchObject({ next: 1, more: false, ready: true, engines: [{ name: 'policy', state: 'cold' }] });
  });

  test('follows a cursor, and one that makes no sense neither fails nor hides a line from the next reader', async () => {
    const { proxy } = await startPair({ running: false });
    for (const name of ['a', 'b']) await proxy.send(systemPod({ name }));
    const { run } = await read(proxy);
    const expected = { 1: 'b', 1.5: 'b', 2: '', Infinity: '', '-1': 'ab', x: 'ab', '': 'ab', '1&cursor=2': 'ab' };
    for (const [cursor, names] of Object.entries(expected)) {
      const page = await read(proxy, `run=${run}&cursor=${cursor}`);
      expect([namesOf(page.admissions).join(''), page.next, page.dropped], cursor).toEqual([names, 2, 0]);
    }
  });
});
