import type { KubeObject } from '../objects/kinds.ts';
import { pathOf, type Webhook, type WebhookConfiguration } from '../objects/webhooks.ts';
import { parseRoute, type ReviewRoute } from '../wire/route.ts';

/** On every mirror, with the engine's name. */
export const ENGINE_LABEL = 'blackstart.io/engine';
/** On what the controller writes. A mirror without it came from `blackstart mirror`, and is left alone. */
export const MANAGED_LABELS = { 'app.kubernetes.io/managed-by': 'blackstart' };
/** How the API server was last proved to reach the proxy. A mirror with no entries has no other record of it. */
export const TARGET_ANNOTATION = 'blackstart.io/target';
export const SOURCE_ANNOTATION = 'blackstart.io/source';
export const ENGINE_CA_ANNOTATION = 'blackstart.io/engine-ca';
/** When the source went from having webhooks to having none. */
export const EMPTIED_ANNOTATION = 'blackstart.io/emptied-at';
/** The namespaces that an allowance keeps on the proxy, so that anyone can tell whether the mirror is current. */
export const ALLOWED_ANNOTATION = 'blackstart.io/allowed';
/** Of the source's webhooks as the mirror was planned for them, so that any replica can tell that it is behind. */
export const DIGEST_ANNOTATION = 'blackstart.io/source-digest';
export const CONDITION_NAME = 'blackstart.io/lifeline';
/** The controller's test webhook. Its name sorts early, so that no other mutating webhook fails the test first. */
export const REACH_CONFIGURATION = '0-reach-blackstart';

/** Begins the name of an entry that calls the engine itself. Its path cannot tell: `/validate/fail` reads as a route. */
export const DIRECT_PREFIX = 'to-engine.';
export const LIFELINE_PREFIX = 'lifeline.';
/** These begin the names of entries that call the engine only while the proxy is away. */
export const FAILOVER_PREFIX = `${DIRECT_PREFIX}failover.`;
export const LIFELINE_FAILOVER_PREFIX = LIFELINE_PREFIX + DIRECT_PREFIX;

/** In the names of entries that split their webhook by a condition alone, since a finer plan would not fit. */
export const HALVED_PREFIX = 'halved.';
/** In the names of those that the API server makes when an owner changes a webhook, until the controller has planned. */
const INTERIM_PREFIX = `${DIRECT_PREFIX}interim.`;

/** In place, this stands between an entry's prefixes and its webhook's name. The chart's admission policy goes by it. */
export function inPlaceInfix(engine: string): string {
  return `by-blackstart.${engine}.`;
}

/** Undefined unless it is the name of an entry that is registered in place. */
export function inPlaceParts(name: string): { engine: string; webhook: string } | undefined {
  const [, engine, webhook = ''] = /(?:^|\.)by-blackstart\.([^.]+)\.(.+)/.exec(name) ?? [];
  return engine ? { engine, webhook } : undefined;
}

/** Of a configuration, and of a webhook in it. */
export const LONGEST_NAME = 253;

/** A suffix keeps the mirror next to its source in the order of mutation. */
const MIRROR_SUFFIX = '-blackstart';

export function mirrorName(source: string): string {
  return source + MIRROR_SUFFIX;
}

export function sourceName(mirror: string): string | undefined {
  return mirror.endsWith(MIRROR_SUFFIX) ? mirror.slice(0, -MIRROR_SUFFIX.length) : undefined;
}

/** A webhook's name has at least three parts. */
const ENTRY_PREFIXES =
  /^((to-engine|failover|lifeline|leases|system|shared|rest|cluster|drain|covered|anywhere|connect|halved)\.)+(?=[^.]+\.[^.]+\.)/;

/** The name of an entry's source webhook, or less if that itself begins like an entry's. */
export function webhookNameIn(entry: string): string {
  return inPlaceParts(entry)?.webhook ?? entry.replace(ENTRY_PREFIXES, '');
}

/** Whether an entry calls the engine itself, by its route or by failover. */
export function isDirect({ name }: Pick<Webhook, 'name'>): boolean {
  return name.startsWith(DIRECT_PREFIX) || name.startsWith(LIFELINE_FAILOVER_PREFIX);
}

export function isFailedOver({ name }: Pick<Webhook, 'name'>): boolean {
  if (name.startsWith(LIFELINE_PREFIX + INTERIM_PREFIX)) return false;
  return name.startsWith(FAILOVER_PREFIX) || name.startsWith(LIFELINE_FAILOVER_PREFIX);
}

/** Whether only lifeline rules apply to a mirror's requests, because all others go straight to the engine. */
export function isHalved(mirror: WebhookConfiguration | undefined): boolean {
  const prefixes = [DIRECT_PREFIX + HALVED_PREFIX, INTERIM_PREFIX];
  return mirror?.webhooks?.some(({ name }) => prefixes.some((each) => name.startsWith(each))) ?? false;
}

export function hasFailedOver(mirror: WebhookConfiguration | undefined): boolean {
  return mirror?.webhooks?.some(isFailedOver) ?? false;
}

/** Whether a mirror sends some requests past a proxy that works, as the route `covered` does. */
export function skipsProxy(mirror: WebhookConfiguration | undefined): boolean {
  return mirror?.webhooks?.some((entry) => isDirect(entry) && !isFailedOver(entry)) ?? false;
}

/** Whether an entry shows that its source has `failurePolicy: Ignore`. A lifeline's own policy does not. */
export function sourceIgnores(entry: Webhook): boolean {
  if (!isDirect(entry)) return routeOf(entry)?.policy === 'ignore';
  return entry.failurePolicy === 'Ignore' && !entry.name.startsWith(LIFELINE_PREFIX);
}

/** The entries of a mirror that call the proxy. */
export function proxiedEntries(mirror: WebhookConfiguration): Webhook[] {
  return (mirror.webhooks ?? []).filter((entry) => !isDirect(entry));
}

/** The route by which one of a mirror's entries calls the proxy. */
export function routeOf(entry: Webhook): ReviewRoute | undefined {
  const route = isDirect(entry) ? undefined : parseRoute(pathOf(entry));
  return route?.kind === 'review' ? route : undefined;
}

/** The engine's path at which an entry's reviews arrive, by either way. */
export function enginePathOf(entry: Webhook): string {
  return isDirect(entry) ? pathOf(entry) : (routeOf(entry)?.path ?? '/');
}

/** Whether any entry of a mirror stands by. */
export function hasStandbyEntry(mirror: WebhookConfiguration | undefined): boolean {
  return mirror?.webhooks?.some((entry) => routeOf(entry)?.standby) ?? false;
}

/** Whether nothing depends on a mirror: none of its entries stands in for a parked webhook. */
export function isOnStandby({ webhooks = [] }: WebhookConfiguration): boolean {
  return webhooks.every((entry) => routeOf(entry)?.standby);
}

export function allowedIn(mirror: WebhookConfiguration | undefined): string[] {
  return mirror?.metadata.annotations?.[ALLOWED_ANNOTATION]?.split(',') ?? [];
}

export function isManaged({ metadata }: KubeObject): boolean {
  return Object.entries(MANAGED_LABELS).every(([key, value]) => metadata.labels?.[key] === value);
}

/** Of the controller's Deployment, account and Lease. */
export const CONTROLLER_NAME = 'blackstart-controller';
/** Of the chart's MutatingAdmissionPolicy, and of its binding. */
export const POLICY_NAME = 'blackstart-in-place';
