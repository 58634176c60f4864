import { setTimeout as sleep } from 'node:timers/promises';
import { configurationsPath } from '../../src/objects/kinds.ts';
import { RELEASE_ANNOTATION } from '../../src/plan/in-place.ts';
import { REACH_CONFIGURATION } from '../../src/plan/names.ts';
import type { Json } from '../../test/cluster/support/api.ts';
import type { Cluster } from '../../test/cluster/support/cluster.ts';
import { waitForProtection } from '../../test/cluster/support/handover.ts';
import { type LocalProcess, startLocalBlackstart } from '../../test/cluster/support/local-blackstart.ts';
import { hostAddress } from '../../test/cluster/support/network.ts';
import { localService } from '../../test/cluster/support/objects.ts';
import { waitFor } from '../../test/cluster/support/processes.ts';
import { CONTROLLER, type Registrations, readRegistrations, register } from './registrations.ts';
import { pod } from './reviews.ts';
import type { Engine, Rig } from './rig.ts';

const SERVICE = { namespace: 'policy', name: 'policy' };
const [TENANT, SYSTEM] = ['shop', 'kube-system'];
/** One mutating and one validating. */
const WEBHOOKS = 2;
/** The API server renews a Lease of its own now and then, which meets the webhooks too. */
const STRAY_CALLS = 2 * WEBHOOKS;

/** A direct registration, or a value of `mirrors.route`. */
export type Way = 'direct' | 'covered' | 'all';

/** The namespaces whose pods meet the proxy. */
const PROXIED: Record<Way, string[]> = { direct: [], covered: [SYSTEM], all: [SYSTEM, TENANT] };

const podIn = (namespace: string): Json => pod(namespace, 3);

/** The API server shows this kind to no webhook and no policy, so the time of its create follows only the machine's speed. */
const YARDSTICK = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingAdmissionPolicyBinding',
  metadata: {
    name: 'yardstick',
    labels: Object.fromEntries(Array.from({ length: 20 }, (_, i) => [`key-${i}`, 'value'])),
  },
  spec: { policyName: 'yardstick', validationActions: ['Audit'] },
};

export type Timed = Record<'podMs' | 'yardstickMs', number>;

/** Webhooks that catch every write, which is what gives a mirror the most entries. */
function sources(rig: Rig): Json[] {
  return ['Mutating', 'Validating'].map((kind) => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: `${kind}WebhookConfiguration`,
    metadata: { name: 'policy' },
    webhooks: [
      {
        name: `${kind.toLowerCase()}.policy.example`,
        clientConfig: { caBundle: btoa(rig.ca.cert), service: { ...SERVICE, path: '/echo' } },
        rules: [{ apiGroups: ['*'], apiVersions: ['*'], resources: ['*'], operations: ['CREATE', 'UPDATE'] }],
        failurePolicy: 'Fail',
        sideEffects: 'None',
        admissionReviewVersions: ['v1'],
      },
    ],
  }));
}

function configFor(route: Way): Json {
  const configurations = { validating: ['policy'], mutating: ['policy'] };
  return { engines: [{ name: 'policy', service: SERVICE, configurations }], mirrors: { route } };
}

/** One API server that can be switched between an engine alone and the whole chart in front of that engine. */
export class Installation {
  readonly #cluster: Cluster;
  readonly #engine: Engine;
  readonly #proxy: LocalProcess;
  readonly #recorded = new Map<Way, Registrations>();

  private constructor(cluster: Cluster, engine: Engine, proxy: LocalProcess) {
    this.#cluster = cluster;
    this.#engine = engine;
    this.#proxy = proxy;
  }

  /** Records what Helm and the controller register for each route. The controller then stops, or it would undo a switch. */
  static async start(rig: Rig, cluster: Cluster): Promise<Installation> {
    for (const name of [SERVICE.namespace, TENANT]) await cluster.createNamespace(name);
    const engine = await rig.engine({ host: hostAddress });
    await cluster.apply(localService({ ...SERVICE, targetPorts: [engine.port] }), sources(rig));
    const direct = await readRegistrations(cluster.api);
    const chart = await startLocalBlackstart(cluster, configFor('covered'));
    const installation = new Installation(cluster, engine, chart.proxy);
    installation.#recorded.set('direct', direct);
    await installation.#record('covered');
    await chart.configure(configFor('all'));
    await installation.#record('all');
    await chart.controller.stop();
    return installation;
  }

  /** Resolves when the API server and the proxy act on it. */
  async switchTo(way: Way): Promise<void> {
    await register(this.#cluster.api, this.#recorded.get(way) as Registrations);
    // The API server loads policies once a second, and `waitFor` would often miss the moment.
    for (const deadline = performance.now() + 5000; !(await this.#policiesAre(way !== 'direct')); await sleep(20)) {
      if (performance.now() > deadline) throw new Error(`the admission policies did not follow the switch to ${way}`);
    }
    await this.#routed(way);
  }

  /**
   * A tenant's dry-run pod creates, each followed by the yardstick's. Throws unless the counts show that they went `way`.
   */
  async timeCreates(way: Way, seconds: number): Promise<Timed[]> {
    const times: Timed[] = [];
    const calls = await this.#callsDuring(async () => {
      const end = performance.now() + seconds * 1000;
      do times.push({ podMs: await this.#create(podIn(TENANT)), yardstickMs: await this.#create(YARDSTICK) });
      while (performance.now() < end);
    });
    this.#expectCalls(calls, times.length, PROXIED[way].includes(TENANT), STRAY_CALLS);
    return times;
  }

  async #record(way: Way): Promise<void> {
    await waitForProtection(this.#cluster);
    await this.#routed(way);
    await this.#cluster.api.read(configurationsPath('mutating', REACH_CONFIGURATION));
    this.#recorded.set(way, await readRegistrations(this.#cluster.api));
  }

  /** A system pod tells `covered` from a direct registration, which a tenant's pod cannot. */
  async #routed(way: Way): Promise<void> {
    await waitFor(`pods to go the way "${way}"`, async () => {
      for (const namespace of [SYSTEM, TENANT]) {
        this.#expectCalls(
          await this.#callsDuring(() => this.#create(podIn(namespace))),
          1,
          PROXIED[way].includes(namespace),
          0,
        );
      }
      return true;
    });
  }

  /** One of the chart's admission policies keeps the controller to its own ConfigMaps, and another consumes this annotation. */
  async #policiesAre(inForce: boolean): Promise<boolean> {
    const { api, options } = this.#cluster;
    const foreign = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: 'blackstart', name: 'foreign' } };
    const { body } = await api.as(CONTROLLER, ['system:masters']).create(foreign, { dryRun: true });
    if (String(body.message).includes('ValidatingAdmissionPolicy') !== inForce) return false;
    if (!options.inPlace) return true;
    const asked = { metadata: { annotations: { [RELEASE_ANNOTATION]: '' } } };
    const { metadata } = (await api.patch(`${configurationsPath('validating', 'policy')}?dryRun=All`, asked)).body;
    return RELEASE_ANNOTATION in (metadata.annotations ?? {}) !== inForce;
  }

  async #create(object: Json): Promise<number> {
    const start = performance.now();
    const { status, body } = await this.#cluster.api.create(object, { dryRun: true });
    if (status !== 201) throw new Error(`a ${object.kind} was refused: ${body.message}`);
    return performance.now() - start;
  }

  async #callsDuring(work: () => Promise<unknown>): Promise<Record<'engine' | 'proxy', number>> {
    const counts = (): Promise<[number, number]> =>
      Promise.all([this.#engine.tell({}), this.#proxy.metric('blackstart_requests_total')]);
    const before = await counts();
    await work();
    const after = await counts();
    return { engine: after[0] - before[0], proxy: after[1] - before[1] };
  }

  #expectCalls(calls: Record<'engine' | 'proxy', number>, creates: number, proxied: boolean, strays: number): void {
    const wanted = { engine: creates * WEBHOOKS, proxy: proxied ? creates * WEBHOOKS : 0 };
    const extra = [calls.engine - wanted.engine, calls.proxy - wanted.proxy];
    if (extra.some((count) => count < 0 || count > strays))
      throw new Error(`${creates} creates made the calls ${JSON.stringify(calls)}, not ${JSON.stringify(wanted)}`);
  }
}
