import { expect, test } from 'vitest';
import { fold } from '../../src/history/store/admission.ts';
import { asWrites } from '../../src/history/store/writes.ts';
import { admission, timeAt } from '../support/history.ts';
import { startPair } from '../support/proxy.ts';
import { systemPod } from '../support/reviews.ts';

const review = (webhook, second = 0, more = {}) =>
  admission({ at: timeAt(second), byWebhook: { [webhook]: 1 }, ...more });
const ignored = { rule: 'failure-policy-ignore' };
const nameless = { name: '' };

test.each([
  ['one edit that met three webhooks', [review('m'), review('v'), review('w')], ['1 web shop']],
  ['two edits, of which one met fewer', [review('m'), review('v'), review('v', 60)], ['2 web shop']],
  [
    'a deletion that met one webhook twice',
    [0, 0.1].map((at) => review('v', at, { operation: 'DELETE' })),
    ['1 web shop'],
  ],
  ['two quick updates', [0, 0.1].map((at) => review('v', at, { operation: 'UPDATE' })), ['2 web shop']],
  ['one edit under two rules', [review('m', 0, ignored), review('v')], ['1 web shop']],
  ['one edit that two replicas admitted', [review('m'), review('v', 0, { reason: 'down' })], ['1 web shop']],
  ['two edits under two rules', [review('v'), review('v', 1, { rule: 'allow/a' })], ['1 web shop', '1 web allow/a']],
  ['two edits far apart', [review('m', 0, ignored), review('v', 60)], ['1 web failure-policy-ignore', '1 web shop']],
  ['a create whose name was generated', [review('m', 0, nameless), review('v')], ['1 web shop']],
  [
    'that beside one which was checked later',
    [review('m', 0, nameless), review('m', 1, nameless), review('v')],
    ['1 web shop', '1  shop'],
  ],
  [
    'that beside one with its own name',
    [review('m', 0, nameless), review('m'), review('v')],
    ['1 web shop', '1  shop'],
  ],
  ['the reviews of a release that did not name webhooks', [admission(), admission()], ['2 web shop']],
])('%s', (_name, reviews, writes) => {
  expect(asWrites(fold(reviews)).map(({ count, name, rule }) => `${count} ${name} ${rule}`)).toEqual(writes);
});

test('a real proxy tells webhooks apart by their paths, whatever time each call has left', async () => {
  const { proxy } = await startPair({ running: false });
  for (const timeout of ['9s', '8s'])
    for (const route of ['/policy/fail/mutate', '/policy/fail/validate'])
      await proxy.send(systemPod({ operation: 'UPDATE' }), { route, timeout });
  const { admissions } = await (await fetch(`http://127.0.0.1:${proxy.adminPort}/fail-opens`)).json();
  expect([admissions.length, asWrites(fold(admissions))]).toMatchObject([4, [{ count: 2 }]]);
});
