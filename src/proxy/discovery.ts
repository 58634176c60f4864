import type { EngineConfig, ServiceRef } from '../config/config.ts';
import type { TlsMaterial } from '../config/settings.ts';
import type { KubeApi } from '../kube/api.ts';
import { type EndpointSlice, type Service, serviceUrls, slicesOf } from '../kube/endpoints.ts';
import {
  apiPath,
  configurationsPath,
  type KubeObject,
  type Webhook,
  type WebhookConfiguration,
  type WebhookKind,
} from '../kube/objects.ts';
import { Watch } from '../kube/watch.ts';
import { enginePathOf, isOnStandby, pathOf } from '../mirror/names.ts';
import { isParked } from '../mirror/parking.ts';
import { engineTrust, type Pair, pairsOf, proxiedWebhooks } from '../mirror/source.ts';
import { LIVE_ENTRIES_LINGER_MS, SeenSources } from '../verdict/duty.ts';
import { DEFAULT_TIMEOUT_MS } from '../wire/route.ts';
import { kindOfResource, type ObjectKind } from '../wire/synthetic.ts';
import type { Engine } from './engine.ts';
import type { KnownWebhook } from './prober.ts';

/** Undefined if a ConfigMap will do. */
function kindNamedBy({ rules = [] }: Webhook): ObjectKind | undefined {
  const named = rules.flatMap(({ apiGroups = [], apiVersions = [], resources = [] }) =>
    resources.map((each) => ({ group: apiGroups[0], version: apiVersions[0], resource: each.split('/')[0] as string })),
  );
  const [first] = named;
  if (!first || named.some(({ resource }) => resource === '*' || resource === 'configmaps')) return undefined;
  const { group = '', version = 'v1', resource } = first;
  const apiVersion = [group === '*' ? '' : group, version === '*' ? 'v1' : version].filter(Boolean).join('/');
  return { apiVersion, kind: kindOfResource(resource), resource };
}

/** From the source, or while that is gone from its mirror. */
export function knownWebhooks(pair: Pair): KnownWebhook[] {
  return (pair.source ? proxiedWebhooks(pair) : (pair.mirror?.webhooks ?? [])).map((webhook) => ({
    validating: pair.kind === 'validating',
    path: pair.source ? pathOf(webhook) : enginePathOf(webhook),
    timeoutMs: webhook.timeoutSeconds ? webhook.timeoutSeconds * 1000 : DEFAULT_TIMEOUT_MS,
    kind: kindNamedBy(webhook),
  }));
}

/** Follows an engine's Service and webhook configurations, and tells the engine where it is and whom to trust. */
export class Discovery {
  /** Undefined while a watch on a source or a mirror is out of touch. */
  seen: SeenSources | undefined;
  readonly #config: EngineConfig;
  readonly #service: ServiceRef;
  readonly #material: TlsMaterial;
  readonly #engine: Engine;
  readonly #watches: Watch<KubeObject>[] = [];
  readonly #slices: Watch<EndpointSlice>;
  readonly #services: Watch<Service>;
  readonly #configurations = new Map<string, Watch<WebhookConfiguration>>();
  #ca: string | undefined;
  #liveUntil = Number.NEGATIVE_INFINITY;
  #webhooks: KnownWebhook[] = [];

  constructor(api: KubeApi, config: EngineConfig, material: TlsMaterial, engine: Engine) {
    this.#config = config;
    this.#service = config.service as ServiceRef;
    this.#material = material;
    this.#engine = engine;
    const watch = <Item extends KubeObject>(path: string, query: Record<string, string>): Watch<Item> => {
      const started = new Watch<Item>(api, path, { query, changed: () => this.#update() });
      this.#watches.push(started);
      return started;
    };
    const named = (name: string) => ({ fieldSelector: `metadata.name=${name}` });
    const { path, query } = slicesOf(this.#service);
    this.#slices = watch(path, query);
    this.#services = watch(apiPath('v1', 'services', this.#service.namespace), named(this.#service.name));
    pairsOf(config, (kind, name) => {
      this.#configurations.set(`${kind}/${name}`, watch(configurationsPath(kind), named(name)));
      return undefined;
    });
  }

  /** None until all have been read. */
  get pairs(): Pair[] {
    return this.#watches.every((watch) => watch.synced) ? this.#pairs() : [];
  }

  stop(): void {
    for (const watch of this.#watches) watch.stop();
  }

  #pairs(): Pair[] {
    return pairsOf(this.#config, (kind: WebhookKind, name) => this.#configurations.get(`${kind}/${name}`)?.items[0]);
  }

  #see(): SeenSources | undefined {
    if ([...this.#configurations.values()].some((watch) => !watch.synced || watch.error)) return undefined;
    const pairs = this.#pairs();
    this.#liveUntil = pairs.some(({ mirror }) => mirror && !isOnStandby(mirror))
      ? Number.POSITIVE_INFINITY
      : Math.min(this.#liveUntil, performance.now() + LIVE_ENTRIES_LINGER_MS);
    const webhooks = pairs.flatMap((pair) =>
      proxiedWebhooks(pair).map((webhook) => ({ kind: pair.kind, path: pathOf(webhook), parked: isParked(webhook) })),
    );
    return new SeenSources(webhooks, this.#liveUntil);
  }

  #update(): void {
    this.seen = this.#see();
    const pending = this.#watches.filter((watch) => !watch.synced);
    if (pending.length > 0) {
      const error = pending.find((watch) => watch.error)?.error;
      if (error) this.#engine.cannotList(`its endpoints cannot be listed: ${error}`);
      return;
    }
    this.#learnFromWebhooks();
    const { namespace, name, port } = this.#service;
    const urls = serviceUrls(this.#services.items[0], port, this.#slices.items);
    const servername = this.#config.serverName ?? `${name}.${namespace}.svc`;
    this.#engine.setTarget({
      urls,
      trust: { ...this.#material, ca: this.#material.ca ?? this.#ca, servername },
      webhooks: this.#webhooks,
    });
  }

  /** What was last known stays while neither sources nor mirrors say anything. */
  #learnFromWebhooks(): void {
    const pairs = this.#pairs();
    this.#ca = engineTrust(pairs) || this.#ca;

    const webhooks = pairs.toSorted((a, b) => b.kind.localeCompare(a.kind)).flatMap(knownWebhooks);
    if (webhooks.length > 0) this.#webhooks = webhooks;
  }
}
