import { totalOf } from '../../src/history/store/admission.ts';

const EPOCH = Date.parse('2030-01-01T00:00:00Z');

/** A time so many seconds into the tests' own epoch, in milliseconds and as text. */
export const msAt = (seconds) => EPOCH + seconds * 1000;
export const timeAt = (seconds) => new Date(msAt(seconds)).toISOString();

export const tally = (more) => ({ engine: 'policy', rule: 'shop', reason: 'cold', count: 1, ...more });

export const admission = (more) => ({
  at: timeAt(0),
  ...tally(),
  user: 'alice',
  operation: 'CREATE',
  resource: 'pods',
  namespace: 'shop',
  name: 'web',
  ...more,
});

/** Lines named `0`, `1` and so on, a second apart. */
export const admissions = (length, more) =>
  Array.from({ length }, (_, index) => admission({ name: `${index}`, at: timeAt(index), ...more }));

export const talliesFor = (lines) => [tally({ count: totalOf(lines) })];
export const namesOf = (lines) => lines.map(({ name }) => name);

export const allowance = (more) => ({
  id: 'a',
  namespaces: ['shop'],
  author: 'alice',
  reason: 'the engine is down',
  from: timeAt(0),
  until: timeAt(60),
  ...more,
});
