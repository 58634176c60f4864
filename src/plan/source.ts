import { createHash } from 'node:crypto';
import { remembering, unique } from '../collections.ts';
import type { Config, EngineConfig } from '../config/config.ts';
import { anyParked, isParked, withParking } from '../engines/parking.ts';
import type { KnownWebhook } from '../engines/prober.ts';
import { fromBase64 } from '../objects/kinds.ts';
import {
  type Configuration,
  type Configurations,
  canonical,
  pathOf,
  type Webhook,
  type WebhookConfiguration,
} from '../objects/webhooks.ts';
import { DEFAULT_TIMEOUT_MS, WEBHOOK_KINDS, type WebhookKind } from '../wire/route.ts';
import { kindOfResource, type ObjectKind } from '../wire/synthetic.ts';
import { isEntry, mirrorsInside, sourceIn } from './in-place.ts';
import {
  DIGEST_ANNOTATION,
  ENGINE_CA_ANNOTATION,
  ENGINE_LABEL,
  enginePathOf,
  mirrorName,
  proxiedEntries,
  routeOf,
  SOURCE_ANNOTATION,
  sourceName,
} from './names.ts';

/** A source that the config names and its mirror, as far as they exist. */
export interface Pair {
  engine: EngineConfig;
  kind: WebhookKind;
  name: string;
  source?: WebhookConfiguration;
  mirror?: WebhookConfiguration;
  /** Set if the entries go inside the source: the configuration as it is stored, with them. */
  inPlace?: WebhookConfiguration;
}

/** The same for a pair however often it is read. */
export function keyOfPair({ engine, kind, name }: Pair): string {
  return [engine.name, kind, name].join();
}

export type FindConfiguration = (kind: WebhookKind, name: string) => WebhookConfiguration | undefined;

/** Either mark will do, so that a mirror which has lost one is still repaired and removed. */
export function isMirror({ metadata }: WebhookConfiguration): boolean {
  return Boolean(metadata.labels?.[ENGINE_LABEL] || metadata.annotations?.[SOURCE_ANNOTATION]);
}

/** A source and a mirror that is an object of its own are paired by kind and name, since the proxy watches them by name. */
export function mirrorBeside(
  kind: WebhookKind,
  source: string,
  find: FindConfiguration,
): WebhookConfiguration | undefined {
  const found = find(kind, mirrorName(source));
  return found && isMirror(found) ? found : undefined;
}

/** Inside the source, of whichever engine, or else beside it. */
export function mirrorOf(kind: WebhookKind, source: string, find: FindConfiguration): WebhookConfiguration | undefined {
  const stored = find(kind, source);
  const [inside] = stored ? mirrorsInside(stored).values() : [];
  return inside ?? mirrorBeside(kind, source, find);
}

export function pairsOf(engine: EngineConfig, find: FindConfiguration): Pair[] {
  return WEBHOOK_KINDS.flatMap((kind) =>
    engine.configurations[kind].map((name): Pair => {
      const stored = find(kind, name);
      const inside = stored && mirrorsInside(stored).get(engine.name);
      const mirror = inside ?? mirrorBeside(kind, name, find);
      return { engine, kind, name, source: stored && sourceIn(stored), mirror, inPlace: inside && stored };
    }),
  );
}

export function allPairs({ engines }: Config, find: FindConfiguration): Pair[] {
  return engines.flatMap((engine) => pairsOf(engine, find));
}

/** A mirror, whether or not the config still names its source. */
export interface FoundMirror extends Configuration {
  engine?: string;
  source?: WebhookConfiguration;
  /** Set if it is inside its source, and so no object. */
  inPlace?: boolean;
}

export function asMirror({ kind, object }: Configuration, find: FindConfiguration): FoundMirror | undefined {
  if (!isMirror(object)) return undefined;
  const [entry] = proxiedEntries(object);
  const engine = object.metadata.labels?.[ENGINE_LABEL] || (entry && routeOf(entry)?.engine);
  const name = sourceName(object.metadata.name);
  return { kind, object, engine, source: name === undefined ? undefined : find(kind, name) };
}

export function mirrorsIn({ all, find }: Configurations): FoundMirror[] {
  return all.flatMap(({ kind, object: stored }) => {
    const inside = [...mirrorsInside(stored)];
    const inPlace = inside.map(([engine, object]) => ({
      kind,
      object,
      engine,
      source: sourceIn(stored),
      inPlace: true,
    }));
    return asMirror({ kind, object: stored }, find) ?? inPlace;
  });
}

/** The object that holds a mirror's entries. */
export function storedAs({ kind, object, source, inPlace }: FoundMirror): Configuration {
  return { kind, object: (inPlace && source) || object };
}

/** The source's webhooks that the config has not set aside. */
export function managedWebhooks({ engine, source }: Pair): Webhook[] {
  return (source?.webhooks ?? []).filter(({ name }) => !engine.exceptWebhooks.includes(name));
}

/** The parked webhooks that have no entry, in the mirror or beside them, so that nothing enforces them. */
export function unmirroredWebhooks(source?: WebhookConfiguration, mirror?: WebhookConfiguration): Webhook[] {
  const entries = [...(mirror?.webhooks ?? []), ...(source?.webhooks?.filter(isEntry) ?? [])];
  // Kyverno's paths change with its policies, and its names with their selectors, so either will do.
  const hasEntry = (webhook: Webhook): boolean =>
    entries.some((entry) => `.${entry.name}`.endsWith(`.${webhook.name}`) || enginePathOf(entry) === pathOf(webhook));
  return (source?.webhooks ?? []).filter((webhook) => isParked(webhook) && webhook.rules?.length && !hasEntry(webhook));
}

/** Whether a source is parked, and not by entries inside it, so that only a mirror can enforce its policies. */
export function needsMirror({ source }: Pick<Pair, 'source'>): boolean {
  return source !== undefined && anyParked(source) && mirrorsInside(source).size === 0;
}

export const sourceDigest = remembering(({ webhooks = [] }: WebhookConfiguration): string =>
  createHash('sha256').update(canonical(webhooks)).digest('hex').slice(0, 16),
);

/** Changes whenever any webhook configuration does. */
export function versionOfAll({ all }: Configurations): string {
  const versions = all.map(({ object }) => object.metadata.resourceVersion).sort();
  return createHash('sha256').update(versions.join()).digest('hex').slice(0, 16);
}

/** Whether a source has changed since a controller wrote its mirror. In place, the API server follows by itself. */
export function isBehind({ source, mirror }: Pair): boolean {
  const digest = mirror?.metadata.annotations?.[DIGEST_ANNOTATION];
  return source !== undefined && digest !== undefined && digest !== sourceDigest(source);
}

/** Of one engine's. In a configuration that has only another engine's entries, what is parked is that one's. */
export function unenforcedWebhooks(pair: Pair): Webhook[] {
  const { source, mirror, inPlace } = pair;
  return inPlace || needsMirror(pair) ? unmirroredWebhooks(inPlace ?? source, mirror) : [];
}

/** Whether some policy may be skipped, because what is parked is not what was mirrored. */
export function skipsPolicy(pair: Pair): boolean {
  return (anyParked(pair.source) && isBehind(pair)) || unenforcedWebhooks(pair).length > 0;
}

/** A webhook that calls some other Service cannot go through the proxy, which would hand it to the wrong server. */
export function callsEngine({ service }: EngineConfig, { clientConfig }: Webhook): boolean {
  const called = clientConfig.service;
  return !service || !called || (called.namespace === service.namespace && called.name === service.name);
}

export function proxiedWebhooks(pair: Pair): Webhook[] {
  return managedWebhooks(pair).filter((webhook) => callsEngine(pair.engine, webhook));
}

const joined = (bundles: string[]): string => unique(bundles.filter(Boolean)).join('\n');

/** The CAs that the source trusts, as PEM. */
export function trustOf(pair: Pair): string {
  return joined(proxiedWebhooks(pair).map(({ clientConfig }) => fromBase64(clientConfig.caBundle)));
}

/** The CAs of one engine's pairs. A source that is deleted or emptied says nothing of trust, and then its mirror does. */
export function engineTrust(pairs: readonly Pair[]): string {
  const kept = pairs.map(({ mirror }) => fromBase64(mirror?.metadata.annotations?.[ENGINE_CA_ANNOTATION]));
  return joined(pairs.map(trustOf)) || joined(kept);
}

export type FullWebhook = Webhook &
  Required<Pick<Webhook, 'failurePolicy' | 'timeoutSeconds' | 'rules' | 'namespaceSelector'>>;

/** Unparked, and with the API server's defaults, so that a manifest and the object stored from it read the same. */
export function normalize(webhook: Webhook, kind: WebhookKind): FullWebhook {
  const { matchConditions, ...rest } = webhook;
  return {
    ...rest,
    failurePolicy: webhook.failurePolicy ?? 'Fail',
    matchPolicy: webhook.matchPolicy ?? 'Equivalent',
    timeoutSeconds: webhook.timeoutSeconds ?? 10,
    namespaceSelector: webhook.namespaceSelector ?? {},
    objectSelector: withParking(webhook.objectSelector, false),
    rules: (webhook.rules ?? []).map((rule) => ({ ...rule, scope: rule.scope ?? '*' })),
    ...(matchConditions?.length ? { matchConditions } : {}),
    ...(kind === 'mutating' ? { reinvocationPolicy: webhook.reinvocationPolicy ?? 'Never' } : {}),
  };
}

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
