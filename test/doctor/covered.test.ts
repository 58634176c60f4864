import { expect, test } from 'vitest';
import { adopted, engine, findings, network, server } from './support.ts';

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
