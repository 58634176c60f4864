import type { Logger } from 'pino';
import type { Config } from '../config/config.ts';
import { parkedPolicies } from '../engines/parking.ts';
import { orNothing } from '../errors.ts';
import { allowancesIn, watchAllowances } from '../installation/allowances.ts';
import { CONFIG_MAP, PROXY_PODS } from '../installation/records.ts';
import type { KubeApi } from '../kube/api.ts';
import { byName, Watch, type WatchOptions } from '../kube/watch.ts';
import { fromBase64, resourcePath } from '../objects/kinds.ts';
import type { Raw, Resource } from '../objects/schema.ts';
import { Configurations } from '../objects/webhooks.ts';
import { expandsGlobs } from '../plan/routes.ts';
import { allPairs, type Pair } from '../plan/source.ts';
import type { Allowance } from '../verdict/allowance.ts';
import { PathKeys } from '../wire/secret.ts';
import type { ControllerMetrics } from './metrics.ts';
import type { ReplicaProbe } from './replica-probe.ts';

/** What the controller watches. Every replica keeps it, so that a new leader can act at once. */
export class View {
  readonly #config: Config;
  readonly #watches;

  constructor(api: KubeApi, config: Config, changed: () => void) {
    const { namespace, certificates } = config;
    const watch = <Name extends Resource>(resource: Name, home?: string, options: WatchOptions = { changed }) =>
      new Watch<Raw<Name>>(api, resourcePath(resource, home), options);
    this.#config = config;
    this.#watches = {
      mutating: watch('mutatingwebhookconfigurations'),
      validating: watch('validatingwebhookconfigurations'),
      secret: watch('secrets', namespace, { changed, query: byName(certificates.secret) }),
      released: watch('configmaps', namespace, { changed, query: byName(CONFIG_MAP.released) }),
      namespaces: expandsGlobs(config) ? watch('namespaces') : undefined,
      policies: watch('validatingadmissionpolicies', undefined, {}),
      allowances: watchAllowances(api, namespace, changed),
      pods: watch('pods', namespace, { query: PROXY_PODS }),
    };
  }

  /** Why it cannot be trusted to be current, if it cannot. */
  get blind(): string | undefined {
    const { mutating, validating, secret, released } = this.#watches;
    const behind = [mutating, validating, secret, released].find((watch) => !watch.current);
    return behind && (behind.error ?? 'reading the cluster');
  }

  get configurations(): Configurations {
    return Configurations.of((kind) => this.#watches[kind].items);
  }

  get pairs(): Pair[] {
    return allPairs(this.#config, this.configurations.find);
  }

  /** Undefined while they cannot be read. No task acts on them, so that blinds none. */
  get parkedPolicies(): string[] | undefined {
    return this.#watches.policies.current ? parkedPolicies(this.#watches.policies.items) : undefined;
  }

  /** Undefined unless the mirrors depend on them and they have been read. Mirrors follow their sources meanwhile. */
  get namespaces(): string[] | undefined {
    const { namespaces } = this.#watches;
    return namespaces?.synced ? namespaces.items.map(({ metadata }) => metadata.name) : undefined;
  }

  /** Why a new namespace would not get its rule, if it would not. */
  get namespacesError(): string | undefined {
    return this.#watches.namespaces?.error;
  }

  /** With those that have ended. Undefined until they have been read. */
  get allowances(): Allowance[] | undefined {
    if (!this.#config.allow.enabled) return [];
    return this.#watches.allowances.synced ? allowancesIn(this.#watches.allowances.items, this.#config) : undefined;
  }

  get proxyPods(): Raw<'pods'>[] {
    return this.#watches.pods.items;
  }

  /** Whether the first answer about allowances or the proxy's pods is still to come. */
  get reading(): boolean {
    return [this.#watches.allowances, this.#watches.pods].some(({ synced, error }) => !synced && !error);
  }

  /** What only the history and allowances would miss. */
  get unread(): string[] {
    return [this.#watches.allowances, this.#watches.pods].flatMap(({ error }) => error ?? []);
  }

  get servingSecret(): Raw<'secrets'> | undefined {
    return this.#watches.secret.items[0];
  }

  /** The CAs that the API server should trust for the proxy, as PEM. */
  get bundle(): string {
    return fromBase64(this.servingSecret?.data?.['ca.crt']);
  }

  /** Undefined unless the serving Secret holds a usable key, without which no proxy starts. */
  get pathKeys(): PathKeys | undefined {
    return orNothing(() => new PathKeys(fromBase64(this.servingSecret?.data?.['tls.key'])));
  }

  isReleased(engine: string): boolean {
    return Object.hasOwn(this.#watches.released.items[0]?.data ?? {}, engine);
  }

  stop(): void {
    for (const watch of Object.values(this.#watches)) watch?.stop();
  }
}

/** What each of the leader's tasks works with. */
export interface Context {
  /** Makes no call once this replica has stopped leading. */
  api: KubeApi;
  config: Config;
  configDigest?: string;
  view: View;
  replicas: ReplicaProbe;
  log: Logger;
  metrics: ControllerMetrics;
  /** Aborted when this replica stops leading. */
  signal: AbortSignal;
}
