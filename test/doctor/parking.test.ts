import { expect, test } from 'vitest';
import { withParking } from '../../src/engines/parking.ts';
import { configuration, mirrored, parked, webhook as podWebhook } from '../support/webhooks.ts';
import { adopted, dumped, engine, engineWebhooks, findings, mirrors, network, textOf, webhook } from './support.ts';

const emptied = () => mirrors().map((mirror) => ({ ...mirror, webhooks: [] }));

test.each([
  ['has no mirror', () => engineWebhooks({ parked: true }), 'blackstart release kyverno'],
  ['has an empty mirror', () => [engineWebhooks({ parked: true }), emptied()], 'blackstart release kyverno'],
  ['belongs to no known engine', () => [dumped(webhook('guard', parked))], 'blackstart release guard'],
])('a parked source that %s is an error', (_name, objects, advice) => {
  const found = findings('parking', objects());
  expect(found[0]).toMatchObject({ severity: 'error', fix: expect.stringContaining(advice) });
  expect(textOf(found)).toContain('not enforced');
});

test('so is one whose mirror was left on standby', () => {
  const { mirror } = mirrored([podWebhook()], { standby: true });
  expect(findings('parking', [mirror, configuration('source', [podWebhook()])])).toEqual([]);
  expect(findings('parking', [mirror, dumped(configuration('source', [podWebhook(parked)]))])).toMatchObject([
    { severity: 'error', summary: expect.stringContaining('still on standby') },
  ]);
});

test('and an admission policy that has the parking key', () => {
  const policy = (name, objectSelector) => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingAdmissionPolicy',
    metadata: { name, uid: name },
    spec: { matchConstraints: { objectSelector } },
  });
  const policies = [policy('copied', withParking({}, true)), policy('own', { matchLabels: { a: 'b' } })];
  expect(findings('parking', [adopted(), policies])).toMatchObject([
    { severity: 'error', evidence: [expect.stringContaining('copied')] },
  ]);
});

test('the advice for mirrors whose proxy is gone is to release, never to delete them', () => {
  const objects = [network(), engine(), mirrors(), engineWebhooks({ parked: true })];
  expect(findings('webhook-service', objects, { complete: new Set(['services']) })).toMatchObject([
    {
      fix: expect.stringMatching(/run `blackstart release kyverno --force`\. Do not delete its webhook configurations/),
    },
  ]);
});
