import { expect, test } from 'vitest';
import { stamped } from '../../src/controller/write.ts';
import { adopted, engine, engineWebhooks, findings, mirrors, network, server } from './support.ts';

const covered = (...presets) => ({ presets, mirrors: { route: 'covered' } });

test('a network whose pods go straight to the engine deadlocks, and the advised preset cures that', () => {
  const fix = "Add the `calico` preset to Blackstart's config.";
  expect(findings('deadlock', [network(), engine(), adopted(covered('core'))])).toMatchObject([{ fix }, { fix }]);
  expect(findings(undefined, [network(), engine(), adopted(covered('core', 'calico'))])).toMatchObject([
    { check: 'drain' },
    { check: 'drain' },
  ]);
});

test("an engine's missing Service is not blamed on Blackstart", () => {
  const mirrors = adopted(covered('core')).filter(({ metadata }) => metadata.name.endsWith('-blackstart'));
  const objects = [server('blackstart', {}, 9743), mirrors];
  expect(findings('webhook-service', objects, { complete: new Set(['services']) })).toMatchObject([
    { summary: expect.stringContaining('kyverno/kyverno-svc'), fix: expect.stringMatching(/^The engine is gone/) },
  ]);
});

test('mirrors in failover call no proxy, and still show that Blackstart is gone', () => {
  const target = { service: { namespace: 'blackstart', name: 'blackstart', port: 9743 }, caBundle: '' };
  const failedOver = mirrors({}, { failsOver: () => true }).map((each) => stamped({}, each, target));
  const found = (...more) =>
    findings('webhook-service', [engine(), engineWebhooks({ parked: true }), failedOver, ...more], {
      complete: new Set(['services']),
    });
  expect(found()).toMatchObject([
    {
      severity: 'error',
      summary: expect.stringMatching(/blackstart\/blackstart does not exist, so the mirrors stay in failover/),
      fix: expect.stringMatching(/^Blackstart is gone, so run `blackstart release kyverno --force`/),
    },
  ]);
  expect(found(server('blackstart', {}, 9743))).toEqual([]);
});
