import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseRoute, reachPath, reviewPath, timeAllowed } from '../../src/wire/route.ts';

test('a route is read back as it was built', () => {
  const route = fc.record({
    engine: fc.stringMatching(/^[a-z][a-z0-9-]{0,20}$/),
    policy: fc.constantFrom('fail', 'ignore'),
    path: fc.webPath().map((path) => path || '/'),
  });
  fc.assert(
    fc.property(route, (built) => {
      expect(parseRoute(reviewPath(built))).toEqual({ kind: 'review', ...built });
    }),
  );
  expect(parseRoute(`${reachPath('policy', 3)}?timeout=2s`)).toEqual({ kind: 'reach', engine: 'policy' });
});

test.each([
  ['/policy/fail?timeout=5s', '/?timeout=5s'],
  ['/policy/fail/a%2Fb/../c?x=%20', '/a%2Fb/../c?x=%20'],
  ['/policy/fail/ignore', '/ignore'],
  ['/policy/failing/validate', undefined],
  ['/policy/Fail/validate', undefined],
  ['/policy', undefined],
  ['//fail/validate', undefined],
])("in %s the engine's path is %s", (url, path) => {
  expect(parseRoute(url)?.path).toBe(path);
});

test.each([
  ['?timeout=1s', 750],
  ['?timeout=11s', 10_000],
  ['?a=b&timeout=1500ms', 1125],
  ['?timeout=1h', 29_000],
  ['?timeout=soon', 9000],
  ['?notimeout=1s', 9000],
  ['', 9000],
])('the query "%s" allows %i ms', (query, ms) => {
  expect(timeAllowed(`/policy/fail/validate${query}`)).toBe(ms);
});
