import { expect, test } from 'vitest';
import { allowanceIn, allowancesIn, listAllowances } from '../../src/installation/allowances.ts';
import { isInForce, ruleOf } from '../../src/verdict/allowance.ts';
import { hasEnded } from '../../src/verdict/rule.ts';
import { storedAllowance } from '../support/allowances.ts';
import { startApiServer } from '../support/api-server.ts';
import { configWith } from '../support/config.ts';
import { allowance, msAt, timeAt } from '../support/history.ts';

const config = configWith();
const read = (data, under = config) => allowanceIn(storedAllowance('a', data, msAt(0)), under);

test('an allowance runs from its creation, whatever times its author wrote', () => {
  expect(read({ from: timeAt(9000), until: timeAt(99_000) })).toEqual(allowance({ until: timeAt(3600) }));
});

test.each([
  ['5h', {}, 4 * 3600],
  [`${'9'.repeat(400)}h`, {}, 4 * 3600],
  ['1h', { maxDuration: '10m' }, 600],
])('its length is capped: case %#', (length, allow, seconds) => {
  expect(read({ for: length }, configWith({ allow })).until).toBe(timeAt(seconds));
});

test.each([
  ['in its time', timeAt(60), 60],
  ['before it began', timeAt(-60), 0],
  ['after its end', timeAt(9000), 3600],
  ['with rubbish', 'soon', 3600],
])('a revocation that is dated %s holds at once, and never lengthens it', (_name, revokedAt, end) => {
  const revoked = read({ revokedBy: 'bob', revokedAt });
  expect(revoked).toMatchObject({ revokedBy: 'bob', until: timeAt(end) });
  expect([isInForce(revoked, msAt(1)), hasEnded(ruleOf(revoked, msAt(1)), msAt(1))]).toEqual([false, true]);
});

test.each([
  ...['*', 'team-*', 'shop,*', 'shop,', '', 'Shop', 'shop, bank', 'shop\n', 'x'.repeat(64), undefined].map(
    (namespaces) => ({ namespaces }),
  ),
  { namespaces: Array.from({ length: 21 }, (_, index) => `n${index}`).join() },
  ...['unlimited', '0s', '-1h', '60', '', undefined].map((length) => ({ for: length })),
  ...['2', undefined].map((version) => ({ version })),
  { author: '' },
  { reason: undefined },
])('one made by hand with %o is ignored', (data) => {
  expect(read(data)).toBeUndefined();
});

test('so is one with no data, another name or no time of creation', () => {
  const { metadata, data } = storedAllowance('a');
  const odd = [{ name: 'blackstart-status' }, { creationTimestamp: undefined }];
  const configMaps = [{ metadata }, ...odd.map((each) => ({ metadata: { ...metadata, ...each }, data }))];
  expect(allowancesIn(configMaps, config)).toEqual([]);
});

test('its words are short and printable', () => {
  expect(read({ author: 'a\u001b[2J', reason: 'x'.repeat(1000), revokedBy: 'b\n' })).toMatchObject({
    author: 'a\ufffd[2J',
    reason: `${'x'.repeat(299)}…`,
    revokedBy: 'b\ufffd',
  });
});

test('the newest hundred count, oldest first', () => {
  const configMaps = Array.from({ length: 120 }, (_, age) => storedAllowance(`${age}`, {}, msAt(-age)));
  const ids = allowancesIn(configMaps, config).map(({ id }) => id);
  expect([ids.length, ids[0], ids.at(-1)]).toEqual([100, '99', '0']);
});

test("only those count that are in the proxy's namespace and have the label by which their author is checked", async () => {
  const server = await startApiServer();
  for (const [id, more] of Object.entries({ good: {}, bare: { labels: {} }, foreign: { namespace: 'shop' } })) {
    const { metadata, data } = storedAllowance(id);
    server.store.put('configmaps', { metadata: { ...metadata, ...more }, data });
  }
  expect(await listAllowances(await server.connect(), config)).toMatchObject([{ id: 'good' }]);
});
