import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { denies, onlyPoison, startEngine } from '../support/engine.ts';
import { tempFolder } from '../support/folder.ts';
import { ODD_DENIALS, UNDECODABLE_DENIALS } from '../support/odd-replies.ts';
import { ca, leaf } from '../support/pki.ts';
import { proxyFiles, startProxy, startServe } from '../support/proxy.ts';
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

test('under Ignore, the proxy upholds each odd denial that the API server does, and those that it cannot decode', async () => {
  const cluster = await clusterForTest({ scheduler: false });
  const engine = await startEngine();
  const proxy = await startProxy([{ url: engine.url }]);
  const ways = { direct: `${engine.url}/validate`, proxied: `https://127.0.0.1:${proxy.port}/policy/ignore/validate` };
  const entries = Object.entries(ways).map(([way, url]) =>
    webhook({
      name: `${way}.example.com`,
      clientConfig: { url, caBundle: btoa(ca.cert) },
      failurePolicy: 'Ignore',
      objectSelector: { matchLabels: { way } },
    }),
  );
  await cluster.createNamespace('shop');
  await cluster.apply(configuration('odd', entries));
  const denied = async (behave) => {
    engine.behave = onlyPoison(behave);
    const verdicts = {};
    for (const way of Object.keys(ways)) {
      const { status, body } = await cluster.api.create(pod('shop', 'poison', { labels: { way } }), { dryRun: true });
      verdicts[way] = status === 201 ? 'admitted' : (/policy says no/.exec(body.message)?.[0] ?? body.message);
    }
    return verdicts;
  };
  const upheld = { direct: 'policy says no', proxied: 'policy says no' };
  await expect.poll(() => denied(denies)).toEqual(upheld);

  for (const [name, behave] of Object.entries(ODD_DENIALS)) expect.soft(await denied(behave), name).toEqual(upheld);
  for (const [name, behave] of Object.entries(UNDECODABLE_DENIALS))
    expect.soft(await denied(behave), name).toEqual({ ...upheld, direct: 'admitted' });
});
