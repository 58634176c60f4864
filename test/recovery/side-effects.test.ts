import { expect, test } from 'vitest';
import { sweep } from '../../src/recovery/sweep.ts';
import { dryRunTrial } from '../../src/recovery/trial.ts';
import { pod } from '../cluster/support/objects.ts';
import { refusal, startApiServer } from '../support/api-server.ts';
import { runCli } from '../support/cli.ts';
import { configWith } from '../support/config.ts';
import { tempFolder } from '../support/folder.ts';
import { configuration, pods, webhook } from '../support/webhooks.ts';

const IMAGE = 'registry.example:5000/kyverno/kyverno';

/** Kyverno with one webhook, and one pod that got in unchecked. */
async function clusterWith({ tag, label, path = '/gpol/copy', rules = [pods] }) {
  const server = await startApiServer();
  const kind = path.includes('mpol') ? 'mutating' : 'validating';
  const clientConfig = { service: { namespace: 'kyverno', name: 'kyverno-svc', path } };
  const source = configuration(`kyverno-resource-${kind}-webhook-cfg`, [webhook({ clientConfig, rules })]);
  server.store.put(`${kind}webhookconfigurations`, source);
  const containers = [
    { name: 'sidecar', image: 'sidecar:v9.9.9' },
    { name: 'kyverno', image: IMAGE + tag },
  ];
  const metadata = {
    namespace: 'kyverno',
    name: 'kyverno-admission-controller',
    labels: { 'app.kubernetes.io/version': label },
  };
  if (tag) server.store.put('deployments', { metadata, spec: { template: { spec: { containers } } } });
  const unchecked = pod('kube-system', 'dns');
  unchecked.metadata.creationTimestamp = new Date(Date.now() - 60_000).toISOString();
  server.store.put('pods', unchecked);
  const run = async (from = 0) => {
    const api = await server.connect();
    const configurations = await api.configurations();
    const options = { config: configWith(), configurations, trial: dryRunTrial(api, configurations) };
    await sweep(api, { ...options, from, until: Date.now(), outage: async () => {} }).next();
  };
  return { server, run, dryRuns: () => server.calls.filter(({ query }) => query.has('dryRun')).length };
}

test.each([
  [{ tag: ':v1.15.0' }, 'is Kyverno 1.15.0, which would generate or change real objects on a dry run to /gpol/copy'],
  [{ tag: ':v1.16.4@sha256:ab', path: '/mpol/a' }, 'is Kyverno 1.16.4'],
  [{ tag: ':1.17.0-fips', path: '/nmpol/a' }, 'Upgrade it to 1.17.1'],
  [{ tag: ':v1.17.0', path: '/ngpol/a' }, 'is Kyverno 1.17.0'],
  [{ tag: '@sha256:ab' }, 'has no version tag'],
  [{ tag: '@sha256:ab', label: '3.7.0' }, 'is Kyverno 1.17.0'],
  [{ tag: ':v1.16.4', label: '3.9.0' }, 'is Kyverno 1.16.4'],
  [{ tag: ':latest' }, 'has no version tag'],
  [{}, 'there is no Deployment kyverno/kyverno-admission-controller'],
])('the sweep is held for %o', async (keys, reason) => {
  const { run, dryRuns } = await clusterWith(keys);
  await expect(run()).rejects.toThrow(reason);
  expect(dryRuns()).toBe(0);
});

test.each([
  { tag: ':v1.17.1' },
  { tag: '@sha256:ab', label: '3.7.1' },
  { tag: ':latest', label: 'v1.19.0' },
  { tag: ':v1.19.0@sha256:ab', path: '/mpol/a' },
  { tag: ':v1.16.4', path: '/vpol/gpol' },
  { tag: ':v1.16.4', rules: [{ ...pods, resources: ['namespaces'] }] },
  { path: '/validate/fail' },
])('the sweep runs for %o', async (keys) => {
  const { run, dryRuns } = await clusterWith(keys);
  await run();
  expect(dryRuns()).toBe(1);
});

test('a sweep with no pod to check is not held', async () => {
  const { run } = await clusterWith({ tag: ':v1.16.4' });
  await expect(run(Date.now())).resolves.toBeUndefined();
});

test('report --since is held too, also for a user who may not read the version', async () => {
  const { server, dryRuns } = await clusterWith({ tag: ':v1.19.0' });
  server.intercept = ({ resource }, proceed) => (resource === 'deployments' ? refusal(403, 'forbidden') : proceed());
  const cwd = tempFolder({ 'config.json': { engines: [{ name: 'kyverno', type: 'kyverno' }] } });
  const args = ['report', '--since=1h', '--config=config.json', '--kubeconfig', server.kubeconfig()];
  expect(await runCli(args, { cwd })).toMatchObject({ code: 2, stderr: expect.stringContaining('Grant get on it') });
  expect(dryRuns()).toBe(0);
});
