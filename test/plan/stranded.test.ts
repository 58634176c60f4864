import { expect, test } from 'vitest';
import { Configurations } from '../../src/objects/webhooks.ts';
import { strandedBy } from '../../src/plan/traces.ts';
import { configWith } from '../support/config.ts';
import { mirrored, parked, webhook } from '../support/webhooks.ts';

const engine = { name: 'kyverno', type: 'kyverno', configurations: { validating: 'source' } };
const withEngine = (keys) => ({ engines: [{ ...engine, ...keys }] });

function clusterWith({ isParked = true, sourceGone = false, byHand = false } = {}) {
  const { source, mirror } = mirrored([webhook(isParked ? parked : {})], { standby: true, byHand });
  return new Configurations(
    [mirror, ...(sourceGone ? [] : [source])].map((object) => ({ kind: 'validating', object })),
  );
}

const BREAKING = [
  ['drops the engine', withEngine({ name: 'other' }), 'engine "kyverno", which the new config drops'],
  ['drops the source', withEngine({ configurations: {} }), 'a source that the new config drops'],
  ['excepts a webhook', withEngine({ exceptWebhooks: 'validate.kyverno.svc' }), 'would lose the parked webhook'],
  ["changes the engine's Service", withEngine({ service: { name: 'other' } }), 'would lose the parked webhook'],
  ['changes the port', { listen: { port: 1 } }, 'still calls port 9743'],
  ['renames the Service', { mirrors: { service: 'other' } }, 'still calls the Service blackstart/blackstart'],
  ['moves the proxy', { namespace: 'other' }, 'still calls the Service blackstart/blackstart'],
];

test.each(BREAKING)('a config that %s is refused once the engine is adopted, and not before', (_name, keys, reason) => {
  const config = configWith({ engines: [engine], ...keys });
  expect(strandedBy(config, clusterWith())).toEqual([expect.stringContaining(reason)]);
  expect(strandedBy(config, clusterWith({ isParked: false }))).toEqual([]);
});

test('a mirror is guarded while its source is gone, and when it is kept by hand', () => {
  for (const cluster of [clusterWith({ sourceGone: true }), clusterWith({ byHand: true })]) {
    expect(strandedBy(configWith(withEngine({ name: 'other' })), cluster)).toHaveLength(1);
    expect(strandedBy(configWith(withEngine({})), cluster)).toEqual([]);
  }
  expect(strandedBy(configWith(withEngine({ configurations: {} })), clusterWith({ byHand: true }))).toEqual([]);
});

test('a new port is allowed beside the old', () => {
  const config = configWith({ engines: [engine], listen: { port: 1, previousPort: 9743 } });
  expect(strandedBy(config, clusterWith())).toEqual([]);
});
