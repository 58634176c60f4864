import { readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import type { Json } from './api.ts';
import { chart } from './blackstart.ts';
import type { Cluster } from './cluster.ts';
import { hostAddress } from './network.ts';
import { flags } from './processes.ts';
import { keepWriting } from './traffic.ts';

const address = '127.0.0.1:9090';

export interface Prometheus {
  /** Every value that a query has had, as Grafana would ask for it, or only the current ones. */
  ask(expression: string, range?: boolean): Promise<number[]>;
  /** The labels of every series that a query has had, or only of the current ones. */
  labelsOf(expression: string, range?: boolean): Promise<Json[]>;
}

/** Follows Blackstart's pods as the chart's ServiceMonitor would. Debian's Prometheus cannot ask Kubernetes itself. */
export function discoverPods(cluster: Cluster): Json {
  const file = cluster.writeFile('targets.json', []);
  const publish = async () => {
    const reply = await cluster.api.get('/api/v1/namespaces/blackstart/pods?fieldSelector=status.phase=Running');
    const targets = reply.body.items.map(({ metadata, status }: Json) => ({
      targets: [`${status.podIP}:9744`],
      labels: { pod: metadata.name },
    }));
    if (JSON.stringify(targets) !== readFileSync(file, 'utf8')) renameSync(cluster.writeFile('next', targets), file);
    return reply;
  };
  keepWriting(cluster, publish, 1000);
  return { file_sd_configs: [{ files: [file], refresh_interval: '1s' }] };
}

/** With the chart's rules. It scrapes Blackstart wherever `discovery` says, and the API server unless that is given 0. */
export async function startPrometheus(cluster: Cluster, discovery: Json, apiServerSeconds = 1): Promise<Prometheus> {
  const { certFile, keyFile } = await cluster.ca.issue('prometheus', { groups: ['system:monitoring'] });
  const config = {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: [join(chart, 'monitoring/alerts.yaml')],
    scrape_configs: [
      { job_name: 'blackstart', ...discovery },
      {
        job_name: 'apiserver',
        scrape_interval: `${apiServerSeconds}s`,
        scheme: 'https',
        tls_config: { ca_file: cluster.ca.certFile, cert_file: certFile, key_file: keyFile },
        static_configs: [{ targets: [`${hostAddress}:6443`] }],
      },
    ].slice(0, apiServerSeconds > 0 ? 2 : 1),
  };
  const settings = {
    'config.file': cluster.writeFile('prometheus.json', config),
    'storage.tsdb.path': join(cluster.folder, 'prometheus'),
    'web.listen-address': address,
  };
  const daemon = cluster.spawn('prometheus', 'prometheus', flags(settings));
  await daemon.waitFor('Prometheus', async () => (await fetch(`http://${address}/-/ready`)).ok);
  const start = Math.floor(Date.now() / 1000);

  async function seriesOf(expression: string, range = false): Promise<Json[]> {
    const query = expression
      .replaceAll('$engine', '.*')
      .replaceAll('$__rate_interval', '5s')
      .replaceAll('$__range_s', '3600')
      .replaceAll('$__range', '1h');
    const period = range ? { start: `${start}`, end: `${Date.now() / 1000}`, step: '1' } : {};
    const body = new URLSearchParams({ query, ...period });
    const url = `http://${address}/api/v1/query${range ? '_range' : ''}`;
    const reply: Json = await (await fetch(url, { method: 'POST', body })).json();
    expect(reply.error).toBeUndefined();
    return reply.data.result;
  }
  return {
    ask: async (expression, range) =>
      (await seriesOf(expression, range))
        .flatMap(({ value, values = [value] }) => values.map(([, text]: Json) => Number(text)))
        .filter(Number.isFinite),
    labelsOf: async (expression, range) => (await seriesOf(expression, range)).map(({ metric }) => metric),
  };
}
