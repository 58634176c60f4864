import { mkdtempSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { sumMetric } from '../../support/metrics.ts';
import type { Json } from './api.ts';
import { helmApply, program, succeeded } from './blackstart.ts';
import type { Cluster } from './cluster.ts';
import { hostAddress } from './network.ts';
import { localService, pod } from './objects.ts';
import type { Daemon } from './processes.ts';

type Labels = Record<string, string | RegExp>;

export interface LocalProcess extends Daemon {
  adminPort: number;
  status(): Promise<Json>;
  metric(name: string, labels?: Labels): Promise<number>;
  /** Its log lines with this message. */
  logged(message: string): Json[];
}

/**
 * The chart on a cluster with no nodes. Its commands run as local processes under the chart's service accounts, so its
 * RBAC and admission policies apply, and this class plays the kubelet.
 */
export class LocalBlackstart {
  proxy!: LocalProcess;
  controller!: LocalProcess;
  readonly #cluster: Cluster;
  readonly #folder: string;
  readonly #adminPorts: number[] = [];
  #config: Json;
  #delivered = '';

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#folder = mkdtempSync(join(cluster.folder, 'blackstart-'));
  }

  /** Installs or upgrades the chart. Running processes reload. */
  async configure(config: Json = {}): Promise<void> {
    succeeded(await helmApply(this.#cluster, { config }, '--no-hooks', '--disable-openapi-validation'));
    await this.deliverConfig();
  }

  async deliverConfig(): Promise<void> {
    const { data } = await this.#cluster.api.read('/api/v1/namespaces/blackstart/configmaps/blackstart');
    if (data['config.yaml'] === this.#delivered) return;
    this.#delivered = data['config.yaml'];
    this.#config = { ...parse(data['config.yaml']), tls: { certFile: 'tls.crt', keyFile: 'tls.key' } };
    for (const port of this.#adminPorts) this.#writeConfig(port);
  }

  async deliverCertificate(): Promise<void> {
    const { data } = await this.#cluster.api.read('/api/v1/namespaces/blackstart/secrets/blackstart-tls');
    for (const name of ['tls.crt', 'tls.key']) this.#write(name, atob(data[name]));
  }

  /** Points the Service at the proxy's port, or at another. */
  publish(targetPort: number = this.#config.listen.port): Promise<void> {
    const portName = `https-${this.#config.listen.port}`;
    const [, slice] = localService({
      namespace: 'blackstart',
      name: 'blackstart',
      portName,
      targetPorts: [targetPort],
    });
    slice.metadata.name = portName;
    return this.#cluster.apply(slice);
  }

  /** Gives a proxy the one Pod by which the controller and the commands find it. */
  async publishPod({ adminPort }: { adminPort: number } = this.proxy): Promise<void> {
    const { api } = this.#cluster;
    const labels = { 'app.kubernetes.io/name': 'blackstart', 'app.kubernetes.io/component': 'proxy' };
    const containers = [{ name: 'main', image: 'none', ports: [{ name: 'admin', containerPort: adminPort }] }];
    const object = pod('blackstart', `proxy-${adminPort}`, { labels, spec: { containers } });
    await api.delete('/api/v1/namespaces/blackstart/pods?labelSelector=app.kubernetes.io/component=proxy');
    await api.apply(object);
    const conditions = [{ type: 'Ready', status: 'True', lastTransitionTime: new Date().toISOString() }];
    await api.patch(`${await api.pathOf(object)}/status`, {
      status: { phase: 'Running', podIP: hostAddress, conditions },
    });
  }

  async startController(): Promise<LocalProcess> {
    this.controller = await this.#start('controller', 'blackstart-controller');
    return this.controller;
  }

  async startProxy(): Promise<LocalProcess> {
    await this.controller.waitFor('the serving certificate', () => this.deliverCertificate().then(() => true));
    this.proxy = await this.#start('serve', 'blackstart');
    return this.proxy;
  }

  async #start(command: string, account: string): Promise<LocalProcess> {
    const adminPort = 9800 + this.#adminPorts.length;
    this.#adminPorts.push(adminPort);
    const kubeconfig = await this.#cluster.kubeconfigForServiceAccount('blackstart', account);
    const args = [program, command, '--config', this.#writeConfig(adminPort), '--kubeconfig', kubeconfig];
    const daemon = this.#cluster.spawn(`pods/${command}-${adminPort}`, 'node', args);
    const admin = (path: string) => fetch(`http://127.0.0.1:${adminPort}${path}`);
    await daemon.waitFor(`${command} to be ready`, async () => (await admin('/readyz')).ok);
    const lines = () => daemon.log().match(/^\{.*\}$/gm) ?? [];
    return {
      ...daemon,
      adminPort,
      status: async () => (await admin('/status')).json(),
      metric: async (name, labels) => sumMetric(await (await admin('/metrics')).text(), name, labels) ?? 0,
      logged: (message) =>
        lines()
          .map((line) => JSON.parse(line))
          .filter(({ msg }) => msg === message),
    };
  }

  #writeConfig(port: number): string {
    return this.#write(`${port}.json`, JSON.stringify({ ...this.#config, admin: { port } }));
  }

  #write(name: string, text: string): string {
    const file = join(this.#folder, name);
    writeFileSync(`${file}.new`, text);
    renameSync(`${file}.new`, file);
    return file;
  }
}

export async function startLocalBlackstart(cluster: Cluster, config?: Json): Promise<LocalBlackstart> {
  const local = new LocalBlackstart(cluster);
  await local.configure(config);
  await local.startController();
  await local.startProxy();
  await local.publish();
  return local;
}
