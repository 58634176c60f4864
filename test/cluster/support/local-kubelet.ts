import { Reconciler } from '../engine/reconciler.ts';
import type { Json } from './api.ts';
import { program } from './blackstart.ts';
import type { Cluster } from './cluster.ts';
import { LocalBlackstart } from './local-blackstart.ts';
import { pod } from './objects.ts';
import { run } from './processes.ts';

const inNamespace = (group: string, resource: string) => `${group}/namespaces/blackstart/${resource}`;
const jobs = inNamespace('/apis/batch/v1', 'jobs');
const deployments = inNamespace('/apis/apps/v1', 'deployments');
const slices = inNamespace('/apis/discovery.k8s.io/v1', 'endpointslices');
const controllerPod = inNamespace('/api/v1', 'pods/controller');
const configMap = (name: string) => inNamespace('/api/v1', `configmaps/${name}`);

/** For a cluster whose namespaces can be deleted, and in which nothing else happens by itself. */
export const withNamespaceController = {
  scheduler: false,
  audit: false,
  controllerManagerFlags: {
    controllers: 'namespace-controller,serviceaccount-controller,root-ca-certificate-publisher-controller',
  },
};

function finished(succeeded: boolean): Json {
  const now = new Date().toISOString();
  const types = succeeded ? ['SuccessCriteriaMet', 'Complete'] : ['FailureTarget', 'Failed'];
  const conditions = types.map((type) => ({ type, status: 'True', lastTransitionTime: now }));
  return { startTime: now, conditions, ...(succeeded ? { succeeded: 1, completionTime: now } : { failed: 1 }) };
}

/** Runs the chart's Deployments and hook Jobs as local processes, so that Helm and kubectl work as they do on nodes. */
export class LocalKubelet {
  readonly blackstart: LocalBlackstart;
  /** What the last hook printed. Helm would fetch it from the pod. */
  hookOutput = '';
  readonly #cluster: Cluster;
  readonly #running = { controller: false, proxy: false };

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.blackstart = new LocalBlackstart(cluster);
    this.#follow([jobs], () => this.#runJobs());
    const config = inNamespace('/api/v1', 'configmaps?fieldSelector=metadata.name=blackstart');
    this.#follow([deployments, config], () => this.#followDeployments());
  }

  /** Whether both processes are up, or with `false` both down. */
  is(running: boolean): boolean {
    return this.#running.controller === running && this.#running.proxy === running;
  }

  #follow(paths: string[], task: () => Promise<void>): void {
    const reconciler = new Reconciler(this.#cluster.api);
    reconciler.onChange(paths, task);
    // For what has failed.
    reconciler.every(2000, task);
    this.#cluster.onStop(() => reconciler.stop());
  }

  async #runJobs(): Promise<void> {
    const cluster = this.#cluster;
    for (const { metadata, spec } of (await cluster.api.list(jobs)).filter(({ status }) => !status.conditions)) {
      const { containers, volumes, serviceAccountName } = spec.template.spec;
      const mounted = volumes && (await cluster.api.read(configMap(volumes[0].configMap.name))).data;
      const args = containers[0].args.map((arg: string) =>
        arg.replace(/^\/etc\/blackstart\/(.*)/, (_, name) => cluster.writeFile(`hook-${name}`, mounted[name])),
      );
      const env = { KUBECONFIG: await cluster.kubeconfigForServiceAccount('blackstart', serviceAccountName) };
      const { code, stdout, stderr } = await run('node', [program, ...args], { env });
      this.hookOutput = stdout + stderr;
      const { status, body } = await cluster.api.patch(`${jobs}/${metadata.name}/status`, { status: finished(!code) });
      if (status !== 200) throw new Error(body.message);
    }
  }

  async #followDeployments(): Promise<void> {
    const { api } = this.#cluster;
    const { blackstart } = this;
    const running = this.#running;
    const wanted = (await api.list(deployments)).filter(({ spec }) => spec.replicas > 0);
    const [controller, proxy] = ['blackstart-controller', 'blackstart'].map((name) =>
      wanted.some(({ metadata }) => metadata.name === name),
    );
    if (running.controller && !controller) {
      await blackstart.controller.stop('SIGTERM');
      await api.delete(controllerPod);
      running.controller = false;
    }
    if (running.proxy && !proxy) {
      await api.delete(slices);
      await blackstart.deletePod();
      await blackstart.proxy.stop();
      running.proxy = false;
    }
    // A namespace that is being deleted loses its objects in no fixed order.
    if (!controller || !proxy || (await api.get(configMap('blackstart'))).status === 404) return;
    await blackstart.deliverConfig();
    if (!running.controller) await this.#startController();
    if (!running.proxy) {
      await blackstart.startProxy();
      await blackstart.publish();
      running.proxy = true;
    }
  }

  /** The pre-delete hook waits for its pod to go. */
  async #startController(): Promise<void> {
    const labels = { 'app.kubernetes.io/name': 'blackstart', 'app.kubernetes.io/component': 'controller' };
    await this.blackstart.startController();
    this.#running.controller = true;
    await this.#cluster.api.create(pod('blackstart', 'controller', { labels }));
    await this.#cluster.api.patch(`${controllerPod}/status`, { status: { phase: 'Running' } });
  }
}
