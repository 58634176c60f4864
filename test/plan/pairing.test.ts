import { expect, test } from 'vitest';
import { Configurations } from '../../src/objects/webhooks.ts';
import { mirrorsIn, pairsOf } from '../../src/plan/source.ts';
import { configWith } from '../support/config.ts';
import { configuration } from '../support/webhooks.ts';

const [engine] = configWith({
  engines: [{ name: 'guard', type: 'gatekeeper', configurations: { validating: ['policies'] } }],
}).engines;
const labels = { 'blackstart.io/engine': 'guard' };
const annotations = { 'blackstart.io/source': 'policies' };

test.each([
  ['as it was written', 'validating', { labels, annotations }, true],
  ['that has lost its label', 'validating', { annotations }, true],
  ['that has lost its annotation', 'validating', { labels }, true],
  ['whose annotation names another', 'validating', { labels, annotations: { 'blackstart.io/source': 'x' } }, true],
  ['in name only', 'validating', {}, false],
  ['under another name', 'validating', { name: 'copy', labels, annotations }, false],
  ['of the other kind', 'mutating', { labels, annotations }, false],
])('a mirror %s is paired the same from either side', (_name, kind, metadata, paired) => {
  const source = configuration('policies', []);
  const object = { metadata: { name: 'policies-blackstart', ...metadata } };
  const configurations = new Configurations([
    { kind: 'validating', object: source },
    { kind, object },
  ]);
  expect(pairsOf(engine, configurations.find)[0].mirror).toBe(paired ? object : undefined);
  expect(mirrorsIn(configurations)[0]?.source).toBe(paired ? source : undefined);
});
