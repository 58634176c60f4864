import { describe, expect, test } from 'vitest';
import { totalOf } from '../../src/history/store/admission.ts';
import { bytesOf, enter, LINE_BYTES, noteGap } from '../../src/history/store/ledger.ts';
import { droppedFrom, emptyLedger } from '../../src/history/store/outage.ts';
import { admission, admissions, talliesFor, tally, timeAt } from '../support/history.ts';

const gap = (from, to, more) => ({ kind: 'replica-unread', from: timeAt(from), to: timeAt(to), ...more });

function noted(gaps) {
  const ledger = emptyLedger();
  for (const each of gaps) noteGap(ledger, each);
  return ledger.gaps;
}

describe('gaps', () => {
  test('that nearly touch are one', () => {
    expect(noted([gap(0, 5), gap(14, 20), gap(1, 2)])).toEqual([gap(0, 20)]);
  });

  test.each([
    ['far apart', gap(16, 20)],
    ['of another kind', gap(5, 6, { kind: 'dropped' })],
    ['about another replica', gap(5, 6, { detail: 'b has gone' })],
  ])('that are %s stay two', (_name, second) => {
    expect(noted([gap(0, 5), second])).toEqual([gap(0, 5), second]);
  });

  test('are bounded in number, and still cover every time that was noted', () => {
    const many = Array.from({ length: 200 }, (_, index) => gap(index * 60, index * 60 + 1, { detail: `${index}` }));
    const all = [...many, gap(0, 1, { kind: 'dropped' })];
    const kept = noted(all);
    expect(kept).toHaveLength(50);
    expect(kept.at(-2), 'the newest stay as they are').toEqual(many.at(-1));
    const isCovered = ({ kind, from, to }) => kept.some((by) => by.kind === kind && by.from <= from && by.to >= to);
    expect(all.filter((each) => !isCovered(each))).toEqual([]);
  });
});

test('what fits is entered whole, with repeats folded and heartbeats only counted', () => {
  const ledger = emptyLedger();
  const heartbeats = tally({ unlisted: 'events', count: 7 });
  enter(ledger, [admission()], [tally(), heartbeats]);
  enter(ledger, [admission({ at: timeAt(5) })], [tally()]);
  expect(ledger).toMatchObject({
    admissions: [admission({ lastAt: timeAt(5), count: 2 })],
    tallies: [tally({ count: 2 }), heartbeats],
    gaps: [],
  });
  expect(droppedFrom(ledger)).toBe(0);
});

test('of 100,000 fail-opens with the longest names, all are counted, the newest listed, and the rest noted', () => {
  const ledger = emptyLedger();
  const quiet = admission({ user: 'bob' });
  enter(ledger, [quiet], [tally()]);
  // Three bytes each, which is the most for one unit of a string.
  const name = (index) => `${index}`.padStart(253, '€');
  const flood = admissions(100_000, { user: 'u'.repeat(253), resource: 'r'.repeat(253), namespace: 'n'.repeat(63) });
  for (let start = 0; start < flood.length; start += 10_000) {
    const lines = flood.slice(start, start + 10_000).map((line) => ({ ...line, name: name(line.name) }));
    enter(ledger, lines, talliesFor(lines));
    expect(bytesOf(ledger)).toBeLessThan(2 ** 20);
  }
  const dropped = 100_001 - ledger.admissions.length;
  expect(bytesOf(ledger.admissions)).toBeGreaterThan(LINE_BYTES - 2000);
  expect(ledger.tallies).toEqual([tally({ count: 100_001 })]);
  expect([ledger.admissions[0], ledger.admissions.at(-1).name]).toEqual([quiet, name(99_999)]);
  expect(droppedFrom(ledger)).toBe(dropped);
  expect(ledger.gaps).toEqual([{ kind: 'dropped', from: timeAt(0), to: timeAt(dropped - 1) }]);
});

test('tallies and cursors under ever new rules cannot outgrow a record, and the total stays exact', () => {
  const ledger = emptyLedger();
  for (let run = 0; run < 20; run++) {
    const tallies = Array.from({ length: 200 }, (_, index) => tally({ rule: `${run}-${index}`.padEnd(240, 'x') }));
    ledger.cursors.push({ run: `${run}`, next: 200, tallies, readAt: timeAt(run) });
    enter(ledger, [admission({ name: `${run}` })], tallies);
  }
  expect(bytesOf(ledger)).toBeLessThan(2 ** 20);
  expect(totalOf(ledger.tallies)).toBe(4000);
  expect(ledger.admissions).toHaveLength(20);
  expect(ledger.cursors.at(-1).run).toBe('19');
});
