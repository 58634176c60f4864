import type { TlsMaterial } from '../certificates/read.ts';
import type { EngineConfig } from '../config/config.ts';
import { isParked, meetsLabelled } from '../engines/parking.ts';
import type { KnownWebhook } from '../engines/prober.ts';
import type { ServiceRef } from '../engines/types.ts';
import type { KubeApi } from '../kube/api.ts';
import { byName, Watch } from '../kube/watch.ts';
import { type EndpointSlice, type Service, serviceUrls, slicesOf } from '../objects/endpoints.ts';
import { apiPath, configurationsPath, type KubeObject } from '../objects/kinds.ts';
import { pathOf, type WebhookConfiguration } from '../objects/webhooks.ts';
import { isOnStandby, mirrorName } from '../plan/names.ts';
import { engineTrust, knownWebhooks, type Pair, pairsOf, proxiedWebhooks } from '../plan/source.ts';
import { compareText } from '../text.ts';
import { LIVE_ENTRIES_LINGER_MS, SeenSources } from '../verdict/mode.ts';
import { WEBHOOK_KINDS, type WebhookKind } from '../wire/route.ts';
import type { Engine } from './engine.ts';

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
    const { path, query } = slicesOf(this.#service);
    this.#slices = watch(path, query);
    this.#services = watch(apiPath('v1', 'services', this.#service.namespace), byName(this.#service.name));
    for (const kind of WEBHOOK_KINDS)
      for (const name of config.configurations[kind].flatMap((source) => [source, mirrorName(source)]))
        this.#configurations.set(`${kind}/${name}`, watch(configurationsPath(kind), byName(name)));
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
    if ([...this.#configurations.values()].some((watch) => !watch.current)) return undefined;
    // In place, no request meets both a webhook and its entries.
    const pairs = this.#pairs().filter(({ inPlace }) => !inPlace);
    this.#liveUntil = pairs.some(({ mirror }) => mirror && !isOnStandby(mirror))
      ? Number.POSITIVE_INFINITY
      : Math.min(this.#liveUntil, performance.now() + LIVE_ENTRIES_LINGER_MS);
    const webhooks = pairs.flatMap((pair) =>
      proxiedWebhooks(pair).map((webhook) => ({
        kind: pair.kind,
        path: pathOf(webhook),
        parked: isParked(webhook),
        meetsLabelled: meetsLabelled(webhook),
      })),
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
    // What was last known stays while neither sources nor mirrors say anything.
    const pairs = this.#pairs();
    this.#ca = engineTrust(pairs) || this.#ca;
    const webhooks = pairs.toSorted((a, b) => compareText(b.kind, a.kind)).flatMap(knownWebhooks);
    if (webhooks.length > 0) this.#webhooks = webhooks;
    const { namespace, name, port } = this.#service;
    const urls = serviceUrls(this.#services.items[0], port, this.#slices.items);
    const servername = this.#config.serverName ?? `${name}.${namespace}.svc`;
    const trust = { ...this.#material, ca: this.#material.ca ?? this.#ca, servername };
    this.#engine.setTarget({ urls, trust, webhooks: this.#webhooks });
  }
}
