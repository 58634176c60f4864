import pino from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { knownWebhooks } from '../../src/plan/source.ts';
import { systemClock } from '../../src/proxy/clock.ts';
import { Engine } from '../../src/proxy/engine.ts';
import { configWith } from '../support/config.ts';
import { configuration, everything, pods, webhook } from '../support/webhooks.ts';

const engineConfig = (keys) => configWith({ engines: [{ name: 'kyverno', type: 'kyverno', ...keys }] }).engines[0];
const known = (...webhooks) =>
  knownWebhooks({
    engine: engineConfig(),
    kind: 'validating',
    name: 'policies',
    source: configuration('policies', webhooks.map(webhook)),
  });
const on = (group, ...resources) => ({ ...pods, apiGroups: [group], resources });

test.each([
  [[pods], { apiVersion: 'v1', kind: 'Pod', resource: 'pods' }],
  [[on('', 'pods/exec')], { apiVersion: 'v1', kind: 'Pod', resource: 'pods' }],
  [[on('apps', 'daemonsets')], { apiVersion: 'apps/v1', kind: 'DaemonSet', resource: 'daemonsets' }],
  [[on('example.com', 'policies')], { apiVersion: 'example.com/v1', kind: 'Policy', resource: 'policies' }],
  [[pods, on('', 'configmaps')], undefined],
  [[everything], undefined],
  [[], undefined],
])('a webhook with the rules %j is probed with %j, or else a ConfigMap', (rules, kind) => {
  expect(known({ rules })).toEqual([{ validating: true, path: '/validate', timeoutMs: 10_000, kind }]);
});

test.each([
  ['no webhook is known', {}, [], 10_000],
  ['its webhooks wait 3 s', {}, [{ timeoutSeconds: 3 }], 3000],
  ['one waits longer than another', {}, [{ timeoutSeconds: 3 }, { timeoutSeconds: 25 }], 25_000],
  ["one has the API server's default", {}, [{ timeoutSeconds: 3 }, {}], 10_000],
  ['it is set', { downAfter: '1m' }, [{ timeoutSeconds: 3 }], 60_000],
])("an engine's downAfter, when %s", (_name, keys, webhooks, ms) => {
  const engine = new Engine(engineConfig(keys), { log: pino({ enabled: false }), clock: systemClock });
  onTestFinished(() => engine.close());
  engine.setTarget({ urls: [], trust: {}, webhooks: known(...webhooks) });
  expect(engine.thresholds.downAfterMs).toBe(ms);
});
