import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { fairShare, fold, sumTallies, totalOf, unlistedAs } from '../../src/history/store/admission.ts';
import { seeded } from '../support/generated.ts';
import { admission, admissions, namesOf, tally, timeAt } from '../support/history.ts';

test.each([
  ['leases.coordination.k8s.io', false, 'leases.coordination.k8s.io'],
  ['nodes/status', false, 'nodes/status'],
  ['pods', true, 'dry runs'],
  ['pods', false, undefined],
  ['nodes', false, undefined],
  ['pods/exec', false, undefined],
  ['leases.example.com', false, undefined],
])('%s, with dry run %s, is only counted as %s', (resource, dryRun, name) => {
  expect(unlistedAs(resource, dryRun)).toBe(name);
});

test('tallies are summed by engine, rule, reason and whether they are listed', () => {
  const others = [{ engine: 'b' }, { rule: 'b' }, { reason: 'down' }, { unlisted: 'events' }].map(tally);
  expect(sumTallies([tally({ count: 2 }), ...others, tally({ count: 3 })])).toEqual([tally({ count: 5 }), ...others]);
});

describe('fold', () => {
  test('makes one line of repeats, from the first time to the last, in whatever order they come', () => {
    const other = admission({ name: 'db', at: timeAt(2) });
    const lines = [other, admission({ at: timeAt(3), lastAt: timeAt(9), count: 2 }), admission({ at: timeAt(1) })];
    expect(fold(lines)).toEqual([admission({ at: timeAt(1), lastAt: timeAt(9), count: 3 }), other]);
  });

  test.each(['engine', 'rule', 'reason', 'user', 'operation', 'resource', 'namespace', 'name'])(
    'keeps apart lines that differ in their %s',
    (field) => expect(fold([admission(), admission({ [field]: 'other' })])).toHaveLength(2),
  );

  test('is not misled by text that could be cut in two places', () => {
    expect(fold([admission({ namespace: 'a b', name: 'c' }), admission({ namespace: 'a', name: 'b c' })])).toHaveLength(
      2,
    );
  });
});

describe('fairShare', () => {
  test('takes the oldest lines of a flood, and none of another user or resource', () => {
    const quiet = [admission({ user: 'bob', name: 'bob' }), admission({ resource: 'secrets', name: 'secret' })];
    expect(namesOf(fairShare([...quiet, ...admissions(100)], 5))).toEqual(['bob', 'secret', '97', '98', '99']);
  });

  test('fills the room and no more, in order, and nobody loses a line while another keeps two more', () => {
    const users = ['a', 'b', 'c'];
    const anyLine = fc.record({ user: fc.constantFrom(...users), count: fc.integer({ min: 1, max: 5 }) });
    const holds = (made, room) => {
      const lines = made.map((each, index) => admission({ ...each, name: `${index}` }));
      const kept = fairShare(lines, room, ({ count }) => count);
      expect(kept).toEqual(lines.filter((line) => kept.includes(line)));
      expect(totalOf(kept)).toBeLessThanOrEqual(room);
      expect(totalOf(kept)).toBeGreaterThanOrEqual(Math.min(totalOf(lines), room - 4));
      const shares = (among) => users.map((name) => among.filter(({ user }) => user === name).length);
      const cut = shares(kept).filter((share, index) => share < shares(lines)[index]);
      expect(Math.max(...shares(kept))).toBeLessThanOrEqual(Math.min(...cut) + 1);
    };
    fc.assert(fc.property(fc.array(anyLine, { maxLength: 30, size: 'max' }), fc.nat(60), holds), seeded(200));
  });
});
