import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { tempFolder } from '../support/folder.ts';
import { ca, leaf } from '../support/pki.ts';
import { proxyFiles, startServe } from '../support/proxy.ts';
import { configuration, webhook } from '../support/webhooks.ts';
import { serveEngine } from './engine/server.ts';
import { addLabel, denyForbidden, tryForbiddenPod } from './support/engine.ts';
import { clusterForTest } from './support/fixtures.ts';
import { deployment, pod } from './support/objects.ts';

test('registered by hand, the proxy admits only system pods until the engine starts, and then passes its verdicts', async () => {
  const cluster = await clusterForTest({ scheduler: false });
  const { api } = cluster;
  await cluster.createNamespace('shop');
  const files = proxyFiles([{ url: 'https://127.0.0.1:9443' }], { listen: { port: 9743 } });
  const proxy = await startServe(join(tempFolder(files), 'config.json'));
  const register = (kind, path, version) => {
    const clientConfig = { url: `https://127.0.0.1:9743/policy/fail/${path}`, caBundle: btoa(ca.cert) };
    const entry = webhook({ name: `${path}.example.com`, clientConfig, admissionReviewVersions: [version] });
    return cluster.apply(configuration('proxy', [entry], kind));
  };
  await register('Validating', 'validate', 'v1');
  await expect.poll(() => tryForbiddenPod(cluster, 'shop')).toMatchObject({ status: 503 });

  await cluster.apply(deployment('kube-system', 'dns'), deployment('shop', 'web'));
  await expect.poll(() => api.list('/api/v1/namespaces/kube-system/pods')).toHaveLength(1);
  const refusal = /blackstart: engine "policy" is unavailable \(cold since 20\S+\): connection refused/;
  await expect
    .poll(async () => (await api.read('/apis/apps/v1/namespaces/shop/deployments/web')).status.conditions)
    .toContainEqual(expect.objectContaining({ type: 'ReplicaFailure', message: expect.stringMatching(refusal) }));
  expect(await api.list('/api/v1/namespaces/shop/pods')).toEqual([]);

  expect(await cluster.kubectl('-n', 'kube-system', 'run', 'tool', '--image=tool')).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^Warning: blackstart: admitted unchecked under rule "core\/namespaces"/),
  });
  const annotated = () =>
    cluster.auditEvents().filter(({ annotations }) => annotations?.['validate.example.com/failed-open']);
  const annotations = { 'validate.example.com/rule': 'core/namespaces', 'validate.example.com/reason': 'cold' };
  await expect.poll(annotated).toMatchObject([{ annotations }, { annotations }]);
  expect(await proxy.metric('blackstart_fail_open_total')).toBe(2);
  expect(await cluster.metric('apiserver_admission_webhook_fail_open_count')).toBe(0);

  const engine = await serveEngine({ ...leaf, port: 9443, policies: () => ({ denyForbidden, addLabel }) });
  onTestFinished(() => void engine.close());
  await proxy.untilState('healthy');
  await register('Mutating', 'mutate', 'v1beta1');
  for (const namespace of ['kube-system', 'shop']) {
    expect((await tryForbiddenPod(cluster, namespace)).body.message).toContain('Policy denyForbidden failed');
    await expect
      .poll(() => api.create(pod(namespace, 'allowed'), { dryRun: true }))
      .toMatchObject({ warnings: [], body: { metadata: { labels: { mutated: 'true' } } } });
  }
  expect(await proxy.metric('blackstart_fail_open_total')).toBe(2);
});
