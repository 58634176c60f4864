import { mkdtempSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { sumMetric } from '../../support/metrics.ts';
import type { Json } from './api.ts';
import { helmApply, program, succeeded } from './blackstart.ts';
import type { Cluster } from './cluster.ts';
import { hostAddress } from './network.ts';
import { localService, pod } from './objects.ts';
import { type Daemon, waitFor } from './processes.ts';

type Labels = Record<string, string | RegExp>;

const PROXY_LABELS = { 'app.kubernetes.io/name': 'blackstart', 'app.kubernetes.io/component': 'proxy' };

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
  /** By each process's admin port, the number of the replica that it is. */
  readonly #replicaAt = new Map<number, number>();
  #config: Json;
  #delivered = '';

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#folder = mkdtempSync(join(cluster.folder, 'blackstart-'));
  }

  /** Installs or upgrades the chart. Running processes reload. */
  async configure(config: Json = {}, ...helmFlags: string[]): Promise<void> {
    succeeded(await helmApply(this.#cluster, { config }, '--no-hooks', '--disable-openapi-validation', ...helmFlags));
    await this.deliverConfig();
  }

  async deliverConfig(): Promise<void> {
    const { data } = await this.#cluster.api.read('/api/v1/namespaces/blackstart/configmaps/blackstart');
    if (data['config.yaml'] === this.#delivered) return;
    this.#delivered = data['config.yaml'];
    this.#config = parse(data['config.yaml']);
    for (const port of this.#replicaAt.keys()) this.#writeConfig(port);
  }

  async deliverCertificate(replica = 0): Promise<void> {
    const { data } = await this.#cluster.api.read('/api/v1/namespaces/blackstart/secrets/blackstart-tls');
    for (const name of ['tls.crt', 'tls.key']) this.#write(`${replica}-${name}`, atob(data[name]));
  }

  /** Points the Service at the proxy's port, or at another. */
  publish(targetPort: number = this.#config.listen.port, replica = 0): Promise<void> {
    const portName = `https-${this.#config.listen.port}`;
    const [, slice] = localService({
      namespace: 'blackstart',
      name: 'blackstart',
      portName,
      targetPorts: [targetPort],
    });
    slice.metadata.name = `${portName}-${replica}`;
    return this.#cluster.apply(slice);
  }

  /** Gives a replica the Pod by which the controller and the commands find it, in place of its predecessor's. */
  async publishPod({ adminPort }: { adminPort: number }, replica = 0): Promise<void> {
    const { api } = this.#cluster;
    const labels = { ...PROXY_LABELS, replica: `${replica}` };
    const containers = [{ name: 'main', image: 'none', ports: [{ name: 'admin', containerPort: adminPort }] }];
    const object = pod('blackstart', `proxy-${adminPort}`, { labels, spec: { containers } });
    await this.deletePod(replica);
    await api.apply(object);
    const conditions = [{ type: 'Ready', status: 'True', lastTransitionTime: new Date().toISOString() }];
    await api.patch(`${await api.pathOf(object)}/status`, {
      status: { phase: 'Running', podIP: hostAddress, conditions },
    });
  }

  async deletePod(replica = 0): Promise<void> {
    await this.#cluster.api.delete(`/api/v1/namespaces/blackstart/pods?labelSelector=replica=${replica}`);
  }

  async startController(): Promise<LocalProcess> {
    this.controller = await this.#start('controller', 'blackstart-controller');
    return this.controller;
  }

  /** Replica 0 is `proxy`. Each further one listens on the next port. */
  async startProxy(replica = 0): Promise<LocalProcess> {
    await waitFor('the serving certificate', () => this.deliverCertificate(replica).then(() => true));
    const proxy = await this.#start('serve', 'blackstart', replica);
    if (replica === 0) this.proxy = proxy;
    // The engine is asked about this pod as about any other, and may be starting.
    await waitFor("the proxy's pod", () => this.publishPod(proxy, replica).then(() => true));
    return proxy;
  }

  /** As the kubelet restarts a container: its Pod stays as it is. */
  restartProxy({ adminPort }: LocalProcess): Promise<LocalProcess> {
    return this.#start('serve', 'blackstart', this.#replicaAt.get(adminPort), adminPort);
  }

  async #start(
    command: string,
    account: string,
    replica = 0,
    adminPort = 9800 + this.#replicaAt.size,
  ): Promise<LocalProcess> {
    this.#replicaAt.set(adminPort, replica);
    const kubeconfig = await this.#cluster.kubeconfigForServiceAccount('blackstart', account);
    const args = [program, command, '--config', this.#writeConfig(adminPort), '--kubeconfig', kubeconfig];
    const daemon = this.#cluster.spawn(`pods/${command}-${adminPort}`, 'node', args);
    const admin = (path: string) => fetch(`http://127.0.0.1:${adminPort}${path}`);
    // A controller is not ready before it has protected the engines, which takes a proxy.
    await daemon.waitFor(`${command} to be ready`, async () => {
      const reply = await admin('/readyz');
      return reply.ok || (await reply.text()).includes('is not protected yet');
    });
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
    const replica = this.#replicaAt.get(port) as number;
    const listen = { ...this.#config.listen, port: this.#config.listen.port + replica };
    const tls = { certFile: `${replica}-tls.crt`, keyFile: `${replica}-tls.key` };
    return this.#write(`${port}.json`, JSON.stringify({ ...this.#config, listen, tls, admin: { port } }));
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
