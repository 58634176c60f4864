import { expect, test } from 'vitest';
import { assess } from '../../src/plan/assess.ts';
import { planMirrors } from '../../src/plan/mirrors.ts';
import { allowedIn, isDirect } from '../../src/plan/names.ts';
import { serviceTarget } from '../../src/plan/target.ts';
import { configWith } from '../support/config.ts';
import { attributes } from '../support/reviews.ts';
import { configuration, parked, webhook } from '../support/webhooks.ts';
import { meeting } from './support.ts';

function planned(route, allowed, before) {
  const config = configWith({ mirrors: { route } });
  const source = configuration('source', [
    webhook({ ...parked, clientConfig: { ...webhook().clientConfig, caBundle: 'RU5HSU5F' } }),
  ]);
  const pair = { engine: config.engines[0], kind: 'validating', name: 'source', source, mirror: before };
  const mirror = planMirrors([pair], config, () => false, { namespaces: [], allowed }).mirrorOf(
    pair,
    serviceTarget(config, 'CA'),
  );
  const waysIn = (namespace) =>
    meeting(mirror.webhooks, attributes({ namespace })).map(
      (entry) => `${isDirect(entry) ? 'direct' : 'proxy'} ${entry.failurePolicy}`,
    );
  return { mirror, waysIn, problems: assess([{ ...pair, mirror }], config)[0].problems };
}

test('under covered, an allowance brings its namespaces to the proxy, fail-closed, and no other', () => {
  const { mirror, waysIn, problems } = planned('covered', ['shop', 'bank', 'shop']);
  expect(['shop', 'bank', 'farm'].map(waysIn)).toEqual([['proxy Fail'], ['proxy Fail'], ['direct Fail']]);
  expect(allowedIn(mirror)).toEqual(['bank', 'shop']);
  expect(problems, 'to a reader who cannot see allowances').toEqual({});
});

test('the mirror keeps them while allowances cannot be read, and is as before once they have ended', () => {
  const { mirror } = planned('covered', ['shop']);
  expect(planned('covered', undefined, mirror).mirror).toEqual(mirror);
  expect(planned('covered', [], mirror).mirror).toEqual(planned('covered').mirror);
});

test('it takes no lifeline away', () => {
  const namespaces = ['kube-system', 'blackstart'];
  expect(namespaces.map(planned('covered', namespaces).waysIn)).toEqual([['proxy Ignore'], ['proxy Ignore']]);
});

test('under all, it changes no mirror', () => {
  expect(planned('all', ['shop']).mirror).toEqual(planned('all').mirror);
});
