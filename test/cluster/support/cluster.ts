import { randomUUID } from 'node:crypto';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { sumMetric } from '../../support/metrics.ts';
import { Api, type Json } from './api.ts';
import * as components from './components.ts';
import { hostAddress, resetNetwork } from './network.ts';
import { namespace, serviceAccount } from './objects.ts';
import { type Authority, createAuthority, type KeyPair } from './pki.ts';
import { type Daemon, lastLines, type Result, run, startDaemon, waitFor } from './processes.ts';
import { requireSandbox } from './sandbox.ts';

const defaults = {
  /** Whether the API server dials a webhook's endpoints (true) or its ClusterIP (false). */
  aggregatorRouting: true,
  controllerManager: true,
  scheduler: true,
  audit: true,
  /** Whether the API server's metrics must count the objects of every kind. */
  countsObjects: false,
  /** Whether it serves MutatingAdmissionPolicy, so that Blackstart registers in place. */
  inPlace: process.env.BLACKSTART_IN_PLACE === 'true',
  /** Its namespace and name, if not Calico's. */
  cni: undefined as { namespace: string; name: string } | undefined,
  apiServerFlags: {} as Record<string, string | number | boolean>,
  controllerManagerFlags: {} as Record<string, string | number | boolean>,
  /** Fields of its KubeSchedulerConfiguration. */
  schedulerConfig: {} as Json,
};

export type ClusterOptions = typeof defaults;

const url = `https://${hostAddress}:${components.apiServerPort}`;

let running: Cluster | undefined;

/** A real control plane, with no nodes yet. */
export async function startCluster(options: Partial<ClusterOptions> = {}): Promise<Cluster> {
  const runFolder = requireSandbox();
  if (running) throw new Error('A cluster is already running, and they share addresses. Call stop() on it first.');
  mkdirSync(join(runFolder, 'state'), { recursive: true });
  const folder = mkdtempSync(join(runFolder, 'state', 'cluster-'));
  const logFolder = join(runFolder, 'logs', basename(folder));
  mkdirSync(join(logFolder, 'pods'), { recursive: true });
  const [ca] = await Promise.all([createAuthority(folder, 'kubernetes'), resetNetwork()]);
  const admin = await ca.issue('admin', { groups: ['system:masters'] });
  const cluster = new Cluster({ ...defaults, ...options }, folder, logFolder, ca, admin);
  running = cluster;
  try {
    components.startEtcd(cluster);
    await cluster.startApiServer();
    await Promise.all([
      cluster.options.controllerManager && components.startControllerManager(cluster),
      cluster.options.scheduler && components.startScheduler(cluster),
      cluster.options.aggregatorRouting || components.startKubeProxy(cluster),
    ]);
  } catch (error) {
    await cluster.stop();
    throw error;
  }
  return cluster;
}

export class Cluster {
  readonly url = url;
  readonly options: ClusterOptions;
  /** For scratch files. */
  readonly folder: string;
  /** Kept when the run fails. */
  readonly logFolder: string;
  readonly ca: Authority;
  /** The administrator's client and kubeconfig file. */
  readonly api: Api;
  readonly kubeconfig: string;
  readonly #cleanUps: (() => unknown)[] = [];
  #apiServer?: Daemon;
  #apiServerFlags?: string[];

  constructor(options: ClusterOptions, folder: string, logFolder: string, ca: Authority, admin: KeyPair) {
    this.options = options;
    this.folder = folder;
    this.logFolder = logFolder;
    this.ca = ca;
    this.api = new Api(url, { ca: ca.cert, cert: admin.cert, key: admin.key });
    this.kubeconfig = this.#writeKubeconfig(certificateUser(admin));
  }

  async kubeconfigFor(user: string, groups: string[] = []): Promise<string> {
    return this.#writeKubeconfig(certificateUser(await this.ca.issue(user, { groups })));
  }

  async kubeconfigForServiceAccount(namespace: string, name: string): Promise<string> {
    const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`;
    const { status, body } = await this.api.post(path, { spec: { expirationSeconds: 7200 } });
    if (status !== 201) throw new Error(`No token for ${namespace}/${name}: ${body.message}`);
    return this.#writeKubeconfig({ token: body.status.token });
  }

  #writeKubeconfig(user: Json): string {
    return this.writeFile(`${randomUUID()}.kubeconfig`, {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: 'test', cluster: { server: url, 'certificate-authority-data': this.ca.caBundle } }],
      users: [{ name: 'test', user }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
      'current-context': 'test',
    });
  }

  /** Writes text, or anything else as JSON, and returns the file's path. */
  writeFile(name: string, content: Json): string {
    const file = join(this.folder, name);
    writeFileSync(file, typeof content === 'string' ? content : JSON.stringify(content), { mode: 0o600 });
    return file;
  }

  /** Runs a program with the administrator's KUBECONFIG. */
  run(command: string, args: string[], input?: string): Promise<Result> {
    const env = { KUBECONFIG: this.kubeconfig, KUBECACHEDIR: join(this.folder, 'kube-cache') };
    return run(command, args, { env, input });
  }

  kubectl(...args: string[]): Promise<Result> {
    return this.run('kubectl', args);
  }

  helm(...args: string[]): Promise<Result> {
    return this.run('helm', args);
  }

  apply(...objects: (Json | Json[])[]): Promise<void> {
    return this.api.apply(...objects);
  }

  /** With its default service account, so that a pod can follow at once. */
  createNamespace(name: string, labels?: Record<string, string>): Promise<void> {
    return this.apply(namespace(name, labels), serviceAccount(name, 'default'));
  }

  /** Waits until every pod that a Deployment or DaemonSet wants is up to date and ready, and no old one counts. */
  async waitForRollout(kind: 'deployment' | 'daemonset', namespace: string, name: string): Promise<void> {
    await waitFor(`the rollout of ${kind} ${namespace}/${name}`, async () => {
      const { metadata, spec, status } = await this.api.read(`/apis/apps/v1/namespaces/${namespace}/${kind}s/${name}`);
      const [wanted, ...counts] =
        kind === 'deployment'
          ? [spec.replicas, status.replicas, status.updatedReplicas, status.readyReplicas]
          : [status.desiredNumberScheduled, status.updatedNumberScheduled, status.numberReady];
      if (status.observedGeneration === metadata.generation && counts.every((n = 0) => n === wanted)) return true;
      throw new Error(`Its status is ${JSON.stringify(status)}`);
    });
  }

  /** Starts a process that logs to `<name>.log` and ends with the cluster. */
  spawn(name: string, command: string, args: string[], env?: NodeJS.ProcessEnv): Daemon {
    const daemon = startDaemon(join(this.logFolder, `${name}.log`), command, args, env);
    this.onStop(() => daemon.stop());
    return daemon;
  }

  /** Every request so far, at the Metadata level. An event is written just after its response is sent. */
  auditEvents(): Json[] {
    const lines = readFileSync(join(this.logFolder, 'audit.jsonl'), 'utf8').split('\n');
    return lines.slice(0, -1).map((line) => JSON.parse(line));
  }

  /** The sum of the API server's matching series. */
  async metric(name: string, labels?: Record<string, string | RegExp>): Promise<number> {
    return sumMetric(await this.api.read('/metrics'), name, labels) ?? 0;
  }

  /** The logs, read from disk, of components and containers (dead ones too) whose file path matches. */
  logs(pattern: RegExp, lines = Number.POSITIVE_INFINITY): string {
    return readdirSync(this.logFolder, { recursive: true, encoding: 'utf8' })
      .filter((file) => file.endsWith('.log') && !file.includes('/containers/') && pattern.test(file))
      .map((file) => `--- ${file}\n${lastLines(readFileSync(join(this.logFolder, file), 'utf8'), lines)}`)
      .join('\n');
  }

  /** What to print when a test fails: nodes, pods, warnings and the end of each container's log. */
  async describe(): Promise<string> {
    const tables = await Promise.all([
      this.kubectl('get', 'nodes,pods', '--all-namespaces', '--output=wide'),
      this.kubectl('events', '--all-namespaces', '--types=Warning'),
    ]);
    const parts = tables.map(({ stdout, stderr }) => lastLines(stdout + stderr, 40));
    return [...parts, this.logs(/(^|\/)pods\//, 15), `All logs: ${this.logFolder}`].join('\n\n');
  }

  async startApiServer(): Promise<void> {
    this.#apiServerFlags ??= await components.apiServerFlags(this);
    this.#apiServer = this.spawn('kube-apiserver', 'kube-apiserver', this.#apiServerFlags);
    await this.#apiServer.waitFor('the API server to be ready', async () => {
      await this.api.read('/readyz');
      return this.api.read('/api/v1/namespaces/default/services/kubernetes');
    });
  }

  /** One more on the same etcd. It has a host name of its own, by which it names its Lease. */
  async addApiServer(port: number): Promise<Daemon> {
    const settings = [
      ...(this.#apiServerFlags ?? []).filter((each) => !each.startsWith('--audit-')),
      `--secure-port=${port}`,
    ];
    const script = `hostname api-${port} && exec kube-apiserver "$@"`;
    const daemon = this.spawn(`kube-apiserver-${port}`, 'unshare', ['--uts', 'sh', '-c', script, 'sh', ...settings]);
    await daemon.waitFor(
      'the API server to be ready',
      async () => (await this.kubectl(`--server=https://${hostAddress}:${port}`, 'get', '--raw=/readyz')).code === 0,
    );
    return daemon;
  }

  /** A crash: connections are reset, and etcd keeps running. */
  async stopApiServer(): Promise<void> {
    await this.#apiServer?.stop();
  }

  async restartApiServer(): Promise<void> {
    await this.stopApiServer();
    await this.startApiServer();
  }

  /** Clean-ups run last first. */
  onStop(cleanUp: () => unknown): void {
    this.#cleanUps.push(cleanUp);
  }

  async stop(): Promise<void> {
    for (const cleanUp of this.#cleanUps.splice(0).reverse()) await cleanUp();
    this.api.close();
    if (running === this) running = undefined;
  }
}

function certificateUser({ cert, key }: KeyPair): Json {
  return { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key) };
}
