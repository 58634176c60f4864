import { setTimeout as sleep } from 'node:timers/promises';
import type { Api, Json, Reply } from '../support/api.ts';
import { kinds, names, webhooksFor } from './configurations.ts';
import type { Policies } from './policies.ts';

const configMaps = `/api/v1/namespaces/${names.namespace}/configmaps`;
const leases = `/apis/coordination.k8s.io/v1/namespaces/${names.namespace}/leases`;
const deployment = `/apis/apps/v1/namespaces/${names.namespace}/deployments/${names.deployment}`;

function report(error: Error): void {
  console.error(error.message);
}

/** Keeps the engine's webhook configurations as its ConfigMaps say, and undoes anyone else's changes to them. */
export class Controller {
  policies: Policies = {};
  readonly #api: Api;
  readonly #readCaBundle: () => Promise<string>;
  readonly #stopping = new AbortController();
  #queue: Promise<void> = Promise.resolve();

  constructor(api: Api, readCaBundle: () => Promise<string>) {
    this.#api = api;
    this.#readCaBundle = readCaBundle;
  }

  /** Returns once the API server has answered, however long that takes. */
  async load(): Promise<void> {
    while (!(await this.#readConfigMaps().catch(report))) await sleep(200);
  }

  start(): void {
    const reconcile = () => this.#enqueue(() => this.#reconcile());
    for (const path of [
      configMaps,
      ...kinds.map((kind) => `${kind.collection}?fieldSelector=metadata.name=${kind.name}`),
    ]) {
      this.#repeat(500, async () => {
        for await (const _ of this.#api.watch(path, this.#stopping.signal)) reconcile();
      });
    }
    this.#repeat(10_000, () => Promise.all([reconcile(), this.#enqueue(() => this.#renewLease())]));
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#queue;
    await this.#cleanUpIfLeaving().catch(report);
  }

  async #repeat(pause: number, task: () => Promise<unknown>): Promise<void> {
    while (!this.#stopping.signal.aborted) {
      await task().catch(report);
      await sleep(pause);
    }
  }

  #enqueue(task: () => Promise<void>): Promise<void> {
    this.#queue = this.#queue.then(() => (this.#stopping.signal.aborted ? undefined : task())).catch(report);
    return this.#queue;
  }

  async #readConfigMaps(): Promise<{ webhooks?: string }> {
    const all = await this.#api.list(configMaps);
    const dataOf = (name: string) => all.find(({ metadata }) => metadata.name === name)?.data ?? {};
    const policies = Object.entries<string>(dataOf(names.policies));
    this.policies = Object.fromEntries(policies.map(([name, text]) => [name, JSON.parse(text)]));
    return dataOf(names.settings);
  }

  // Replicas need no leader: each reads a configuration before the ConfigMaps, so a stale write meets a conflict.
  async #reconcile(): Promise<void> {
    const { spec, status } = (await this.#api.get(deployment)).body;
    const rollingUpdate = spec?.replicas > 0 && status.replicas > spec.replicas;
    const caBundle = await this.#readCaBundle();
    for (const { phase, name, collection } of kinds) {
      const current = await this.#api.get(`${collection}/${name}`);
      const settings = await this.#readConfigMaps();
      if (rollingUpdate && current.status === 200) continue;
      const labels = { [names.managedBy]: 'kyverno' };
      const annotations = { 'admissions.enforcer/disabled': 'true' };
      const webhooks = webhooksFor(phase, this.policies, settings.webhooks, caBundle);
      await this.#overwrite(collection, current, { metadata: { name, labels, annotations }, webhooks });
    }
  }

  async #renewLease(): Promise<void> {
    const labels = { 'app.kubernetes.io/name': 'kyverno' };
    const annotations = { 'kyverno.io/last-request-time': new Date().toISOString().replace(/\.\d+/, '') };
    const current = await this.#api.get(`${leases}/${names.lease}`);
    await this.#overwrite(leases, current, { metadata: { name: names.lease, labels, annotations } });
  }

  async #overwrite(collection: string, current: Reply, object: Json): Promise<void> {
    const metadata = { ...object.metadata, resourceVersion: current.body.metadata?.resourceVersion };
    const { status, body } = await (current.status === 404
      ? this.#api.post(collection, object)
      : this.#api.put(`${collection}/${metadata.name}`, { ...object, metadata }));
    if (status >= 300 && status !== 409) throw new Error(`Writing ${metadata.name} gave ${status}: ${body.message}`);
  }

  async #cleanUpIfLeaving(): Promise<void> {
    const { status, body } = await this.#api.get(deployment);
    if (status !== 404 && !body.metadata.deletionTimestamp && body.spec.replicas !== 0) return;
    await this.#api.delete(`${leases}/${names.lease}`);
    // By the label's key alone, as Kyverno does: a copy that kept the label goes too.
    for (const { collection } of kinds) await this.#api.delete(`${collection}?labelSelector=${names.managedBy}`);
  }
}
