import { expect, test } from 'vitest';
import { Enforcement } from '../../src/controller/enforcement.ts';
import { versionOf } from '../../src/engines/kyverno.ts';
import { refusal, startApiServer } from '../support/api-server.ts';
import { mirrored, parked, webhook } from '../support/webhooks.ts';

/** A mirrored Kyverno. `tag` ends the name of its image, and `label` is its chart's version. */
async function startKyverno({ tag, label }) {
  const server = await startApiServer();
  const { config, ...pair } = mirrored([webhook(parked)]);
  const put = (resource, metadata, spec) =>
    server.store.put(resource, { metadata: { namespace: 'kyverno', ...metadata }, spec });
  const containers = [
    { name: 'sidecar', image: 'sidecar:v9.9.9' },
    { name: 'kyverno', image: `registry.example:5000/kyverno${tag}` },
  ];
  const metadata = { name: pair.engine.deployment, labels: { 'app.kubernetes.io/version': label } };
  if (tag !== undefined) put('deployments', metadata, { template: { spec: { containers } } });
  const api = await server.connect();
  const enforcement = new Enforcement({ api, config, view: { pairs: [pair] } });
  const stamp = (agoMs) =>
    put('leases', {
      name: 'kyverno-health',
      annotations: { 'kyverno.io/last-request-time': new Date(Date.now() - agoMs).toISOString() },
    });
  return { server, stamp, version: () => versionOf(api, pair.engine), doubt: () => enforcement.doubt() };
}

const WAITS = expect.stringContaining('health Lease');

test.each([
  [{ tag: ':v1.9.5' }, '1.9.5', true],
  [{ tag: ':v1.18.2@sha256:ab', label: '3.9.0' }, '1.18.2', true],
  [{ tag: ':v1.19.0' }, '1.19.0', false],
  [{ tag: ':1.20.1-fips', label: '3.7.0' }, '1.20.1', false],
  [{ tag: ':v1.100.0' }, '1.100.0', false],
  [{ tag: ':v2.1.0' }, '2.1.0', false],
  [{ tag: '@sha256:ab', label: '3.8.1' }, '1.18.1', true],
  [{ tag: '@sha256:ab', label: '3.9.0' }, '1.19.0', false],
  [{ tag: ':latest', label: 'v1.19.0' }, '1.19.0', false],
  [{ tag: ':latest', label: 'main' }, undefined, true],
  [{ tag: '' }, undefined, true],
  [{}, undefined, true],
])('%j is Kyverno %s, and whether its health Lease is waited for is %s', async (installed, version, waits) => {
  const kyverno = await startKyverno(installed);
  expect(await kyverno.version()).toEqual(version ? { version } : { unknown: expect.any(String) });
  expect(await kyverno.doubt()).toEqual(waits ? WAITS : undefined);
});

test('a version that may not be read is waited for, until the Lease is fresh', async () => {
  const { server, stamp, version, doubt } = await startKyverno({ tag: ':v1.19.0' });
  server.intercept = ({ resource }, proceed) => (resource === 'deployments' ? refusal(403, 'no') : proceed());
  expect((await version()).unknown).toContain('Grant get on it');
  stamp(61_000);
  expect(await doubt()).toEqual(WAITS);
  stamp(0);
  expect(await doubt()).toBeUndefined();
});
