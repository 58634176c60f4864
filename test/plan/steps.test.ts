import { describe, expect, test } from 'vitest';
import { toBase64 } from '../../src/objects/kinds.ts';
import { withEntries } from '../../src/plan/in-place.ts';
import { planMirrors } from '../../src/plan/mirrors.ts';
import { HALVED_PREFIX, isDirect } from '../../src/plan/names.ts';
import { serviceTarget } from '../../src/plan/target.ts';
import { configWith } from '../support/config.ts';
import { tempFolder } from '../support/folder.ts';
import { runHere } from '../support/in-process.ts';
import { ca } from '../support/pki.ts';
import { attributes } from '../support/reviews.ts';
import { configuration, everything, parked, parkedByLabel, webhook } from '../support/webhooks.ts';
import { meeting } from './support.ts';

const ETCD_BYTES = 1.5 * 2 ** 20;
const caBundle = toBase64(ca.cert);

const sourceOf = (count, keys, name = 'source') =>
  configuration(
    name,
    Array.from({ length: count }, (_, index) =>
      webhook({
        name: `policy-${index}.kyverno.svc`,
        clientConfig: { service: { namespace: 'kyverno', name: 'kyverno-svc', path: `/${index}` }, caBundle },
        ...keys,
      }),
    ),
  );

function planned(
  count,
  { route, inPlace, kind = 'validating', parking = parked, failover, namespaces, rules, fields },
) {
  const config = configWith({ mirrors: { route }, rules });
  const source = sourceOf(count, { ...fields, ...(!inPlace && parking) });
  const pair = { engine: config.engines[0], kind, name: 'source', source, inPlace: inPlace ? source : undefined };
  const plan = planMirrors([pair], config, () => true, { namespaces, failsOver: () => Boolean(failover) });
  const mirror = plan.mirrorOf(pair, serviceTarget(config, ca.cert));
  const object = inPlace ? withEntries(kind, source, 'kyverno', mirror) : mirror;
  return { ...plan, entries: mirror.webhooks, object };
}

/** More than etcd stores, which has no keys, and the CAs as bytes. */
const bytesOf = (object) =>
  JSON.stringify(object, (key, value) => (key === 'caBundle' ? value.slice(value.length / 4) : value)).length;

describe.each([
  ['in a mirror', false],
  ['in place', true],
])('%s', (_way, inPlace) => {
  test('a glob over 2,250 namespaces is given up for 15 webhooks, and nothing else is', () => {
    const namespaces = Array.from({ length: 2250 }, (_, index) => `team-${index}-`.padEnd(40, 'x'));
    const how = { route: 'covered', inPlace, namespaces, rules: [{ name: 'teams', namespaces: ['team-*'] }] };
    const [one, many] = [1, 15].map((count) => planned(count, how));
    const goesDirect = ({ entries }) => meeting(entries, attributes({ namespace: namespaces[0] })).map(isDirect);
    expect([one.reductions, goesDirect(one)]).toEqual([[], [false]]);
    expect(many.reductions).toEqual([expect.stringContaining('a glob in a rule stands for no namespace')]);
    expect(goesDirect(many)).toEqual(Array(15).fill(true));
    expect(many.entries).toEqual(planned(15, { ...how, namespaces: [] }).entries);
    expect(bytesOf(many.object)).toBeLessThan(ETCD_BYTES);
  });

  test.each(['all', 'covered'])('under the route %s, 150 webhooks are halved, and 300 are too many', (route) => {
    const { entries, reductions, oversized, object } = planned(150, { route, inPlace });
    expect(oversized).toEqual([]);
    expect(reductions).toEqual([expect.stringContaining('split by a condition alone')]);
    expect(entries.filter(({ name }) => !name.includes(HALVED_PREFIX))).toEqual([]);
    expect(bytesOf(object)).toBeLessThan(ETCD_BYTES);
    const met = (namespace) =>
      meeting(entries, attributes({ namespace })).map((each) => [each.failurePolicy, isDirect(each)]);
    expect(met('kube-system')).toEqual(Array(150).fill(['Ignore', false]));
    expect(met('shop')).toEqual(Array(150).fill(['Fail', route === 'covered']));

    expect(planned(300, { route, inPlace })).toMatchObject({ oversized: [{ name: 'source' }], entries: [] });
  });
});

// An engine whose plan stops fitting is unparked, so one that depended on these would come and go.
test.each([
  ['in failover', {}, { failover: true }],
  ['in failover, in place', { inPlace: true }, { failover: true }],
  ['on standby', {}, { parking: {} }],
  ['on standby, under covered', { route: 'covered' }, { parking: {} }],
  [
    'in failover, if they mutate and are parked by label',
    { kind: 'mutating', parking: parkedByLabel },
    { failover: true },
  ],
])('as many webhooks fit %s', (_name, usual, change) => {
  const fields = { rules: [everything] };
  const fits = (count, more) => planned(count, { route: 'all', fields, ...usual, ...more }).oversized.length === 0;
  let [most, tooMany] = [0, 64];
  while (tooMany - most > 1) {
    const middle = (most + tooMany) / 2;
    if (fits(middle)) most = middle;
    else tooMany = middle;
  }
  expect([fits(most, change), fits(tooMany, change)], `${most} fit otherwise`).toEqual([true, false]);
});

test.each([
  [150, 0, /split by a condition alone/],
  [300, 1, /^blackstart: .* has so many webhooks that its entries would not fit in etcd/],
])('`mirror` of %i webhooks exits with %i', async (count, code, said) => {
  const folder = tempFolder({
    'config.json': { engines: [{ name: 'kyverno', type: 'kyverno', configurations: { validating: 'source' } }] },
    'ca.crt': ca.cert,
    'in.json': sourceOf(count),
  });
  const result = await runHere(['mirror', '-f', 'in.json', '--ca-file', 'ca.crt', '-c', 'config.json'], folder);
  expect([result.code, result.stdout === '']).toEqual([code, code !== 0]);
  expect(result.stderr).toMatch(said);
});
