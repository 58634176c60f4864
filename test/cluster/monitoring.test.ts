import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { adopt, chart } from './support/blackstart.ts';
import { startLocalEngine, tryForbiddenPod } from './support/engine.ts';
import { apiServerOnly, clusterForTest } from './support/fixtures.ts';
import { startLocalBlackstart } from './support/local-blackstart.ts';
import { pod } from './support/objects.ts';
import { startPrometheus } from './support/prometheus.ts';
import { keepWriting } from './support/traffic.ts';

const dashboard = JSON.parse(readFileSync(join(chart, 'monitoring/dashboard.json'), 'utf8'));
const targets = dashboard.panels.flatMap((panel) => panel.targets ?? []);

test('a real Prometheus follows an outage, and every query of the dashboard returns data', async () => {
  const cluster = await clusterForTest({ ...apiServerOnly, countsObjects: true });
  const engine = await startLocalEngine(cluster);
  const local = await startLocalBlackstart(cluster);
  await adopt(cluster);
  const { adminPort } = local.proxy;
  // The proxy's successor gets the next port.
  const addresses = [local.controller.adminPort, adminPort, adminPort + 1].map((port) => `127.0.0.1:${port}`);
  const { ask } = await startPrometheus(cluster, { static_configs: [{ targets: addresses }] });
  const enforced = () => ask(targets[0].expr);
  const firing = (name) =>
    expect.poll(() => ask(`ALERTS{alertname="Blackstart${name}",alertstate="firing"}`)).not.toEqual([]);
  for (const namespace of ['default', 'kube-system'])
    keepWriting(cluster, () => tryForbiddenPod(cluster, namespace), 100);
  await expect.poll(() => ask('sum(up)')).toEqual([3]);
  await expect.poll(enforced).toEqual([1]);
  // A scrape that runs out of time hides its series until the next, so whatever must be there is waited for.
  await expect.poll(() => ask('min(blackstart_mirror_direct)')).toEqual([1]);
  expect(await ask('ALERTS{alertstate="firing"}')).toEqual([]);

  await engine.stop();
  await expect.poll(enforced).toEqual([0]);
  await cluster.apply(pod('kube-system', 'by-proxy'));
  await firing('FailedOpen');
  await expect.poll(() => ask('blackstart_last_outage_fail_opens > 0')).not.toEqual([]);
  await local.proxy.stop();
  await cluster.apply(pod('kube-system', 'by-lifeline'));
  await firing('LifelineUsed');
  await expect.poll(() => ask('blackstart:workers')).toEqual([0]);
  await expect.poll(() => ask('blackstart:night')).toEqual([1]);
  await cluster.apply(pod('kube-system', 'evicted'));
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: 'evicted' } };
  await cluster.api.post('/api/v1/namespaces/kube-system/pods/evicted/eviction', eviction);
  await expect.poll(() => ask('blackstart:evictions:total')).toEqual([1]);
  for (const name of ['Not a name', 'first'])
    await cluster.api.create({ apiVersion: 'v1', kind: 'Node', metadata: { name } });
  expect(await ask('ALERTS{alertstate="firing",severity!="info"}', true)).toEqual([]);
  await Promise.all([engine.start(), local.startProxy()]);
  await expect.poll(enforced).toEqual([1]);
  await firing('SweepFindings');
  await expect.poll(() => ask('blackstart:night')).toEqual([]);
  await expect.poll(() => ask('apiserver_request_total{resource="nodes",verb="POST",code=~"[45].."}')).toEqual([1]);

  expect(targets.length).toBeGreaterThan(10);
  for (const { expr, range } of targets) await expect.poll(() => ask(expr, range), { message: expr }).not.toEqual([]);
  // An alert on a metric that nothing exports would stay quiet for ever.
  const watched = readFileSync(join(chart, 'monitoring/alerts.yaml'), 'utf8').match(/\b(blackstart|apiserver)_\w+/g);
  for (const name of new Set(watched)) await expect.poll(() => ask(name), { message: name }).not.toEqual([]);
});
