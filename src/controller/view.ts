import type { Config } from '../config/config.ts';
import { allowancesIn, watchAllowances } from '../kube/allowances.ts';
import type { KubeApi } from '../kube/api.ts';
import { Configurations } from '../kube/configurations.ts';
import { resourcePath } from '../kube/kinds.ts';
import {
  configurationsPath,
  fromBase64,
  type KubeObject,
  WEBHOOK_KINDS,
  type WebhookConfiguration,
  type WebhookKind,
} from '../kube/objects.ts';
import { CONFIG_MAP, configMapPath, PROXY_PODS } from '../kube/records.ts';
import type { Raw } from '../kube/schema.ts';
import { Watch } from '../kube/watch.ts';
import type { AdmissionPolicy } from '../mirror/parking.ts';
import { expandsGlobs } from '../mirror/routes.ts';
import { allPairs, type Pair } from '../mirror/source.ts';
import type { Allowance } from '../verdict/allowance.ts';
import { PathKeys } from '../wire/secret.ts';

/** What the controller watches. Every replica keeps it, so that a new leader can act at once. */
export class View {
  readonly #config: Config;
  readonly #watches: Watch<KubeObject>[] = [];
  readonly #byKind: Record<WebhookKind, Watch<WebhookConfiguration>>;
  readonly #secret: Watch<Raw<'secrets'>>;
  readonly #released: Watch<Raw<'configmaps'>>;
  readonly #policies: Watch<AdmissionPolicy>;
  readonly #namespaces: Watch<KubeObject> | undefined;
  readonly #allowances: Watch<Raw<'configmaps'>>;
  readonly #proxyPods: Watch<Raw<'pods'>>;

  constructor(api: KubeApi, config: Config, changed: () => void) {
    this.#config = config;
    const watch = <Item extends KubeObject>(path: string, name?: string): Watch<Item> => {
      const started = new Watch<Item>(api, path, {
        changed,
        query: name ? { fieldSelector: `metadata.name=${name}` } : {},
      });
      this.#watches.push(started);
      return started;
    };
    this.#byKind = {
      mutating: watch(configurationsPath('mutating')),
      validating: watch(configurationsPath('validating')),
    };
    this.#secret = watch(resourcePath('secrets', config.namespace), config.certificates.secret);
    this.#released = watch(configMapPath(config.namespace), CONFIG_MAP.released);
    if (expandsGlobs(config)) this.#namespaces = new Watch(api, resourcePath('namespaces'), { changed });
    this.#policies = new Watch(api, resourcePath('validatingadmissionpolicies'), { changed: () => undefined });
    this.#allowances = watchAllowances(api, config.namespace, changed);
    this.#proxyPods = new Watch(api, resourcePath('pods', config.namespace), {
      query: PROXY_PODS,
      changed: () => undefined,
    });
  }

  /** Why it cannot be trusted to be current, if it cannot. */
  get blind(): string | undefined {
    const behind = this.#watches.find((watch) => !watch.synced || watch.error);
    return behind && (behind.error ?? 'reading the cluster');
  }

  get configurations(): Configurations {
    return new Configurations(
      WEBHOOK_KINDS.flatMap((kind) => this.#byKind[kind].items.map((object) => ({ kind, object }))),
    );
  }

  get pairs(): Pair[] {
    return allPairs(this.#config, this.configurations.find);
  }

  /** Undefined while they cannot be read. No task acts on them, so that blinds none. */
  get policies(): AdmissionPolicy[] | undefined {
    return this.#policies.synced && !this.#policies.error ? this.#policies.items : undefined;
  }

  /** Undefined unless the mirrors depend on them and they have been read. Mirrors follow their sources meanwhile. */
  get namespaces(): string[] | undefined {
    return this.#namespaces?.synced ? this.#namespaces.items.map(({ metadata }) => metadata.name) : undefined;
  }

  /** Why a new namespace would not get its rule, if it would not. */
  get namespacesError(): string | undefined {
    return this.#namespaces?.error;
  }

  /** With those that have ended. Undefined until they have been read. */
  get allowances(): Allowance[] | undefined {
    if (!this.#config.allow.enabled) return [];
    return this.#allowances.synced ? allowancesIn(this.#allowances.items, this.#config) : undefined;
  }

  get proxyPods(): Raw<'pods'>[] {
    return this.#proxyPods.items;
  }

  /** Whether the first answer about allowances or the proxy's pods is still to come. */
  get reading(): boolean {
    return [this.#allowances, this.#proxyPods].some(({ synced, error }) => !synced && !error);
  }

  /** What only the history and allowances would miss. */
  get unread(): string[] {
    return [this.#allowances, this.#proxyPods].flatMap(({ error }) => error ?? []);
  }

  get servingSecret(): Raw<'secrets'> | undefined {
    return this.#secret.items[0];
  }

  /** The CAs that the API server should trust for the proxy, as PEM. */
  get bundle(): string {
    return fromBase64(this.servingSecret?.data?.['ca.crt']);
  }

  /** Undefined unless the serving Secret holds a usable key, without which no proxy starts. */
  get pathKeys(): PathKeys | undefined {
    try {
      return new PathKeys(fromBase64(this.servingSecret?.data?.['tls.key']));
    } catch {
      return undefined;
    }
  }

  isReleased(engine: string): boolean {
    return Object.hasOwn(this.#released.items[0]?.data ?? {}, engine);
  }

  stop(): void {
    for (const watch of [...this.#watches, this.#policies, this.#namespaces, this.#allowances, this.#proxyPods])
      watch?.stop();
  }
}
