import { unique } from '../collections.ts';
import type { Config, EngineConfig } from '../config/config.ts';
import { ENGINE_KINDS, typeOfConfiguration } from '../engines/kinds.ts';
import { isParked } from '../engines/parking.ts';
import { type Configuration, pathOf, type Webhook } from '../objects/webhooks.ts';
import { present, printable } from '../text.ts';
import { API_VERSIONS } from '../wire/review.ts';
import { LONGEST_NAME, mirrorName, routeOf } from './names.ts';
import { callsEngine, managedWebhooks, type Pair } from './source.ts';
import { hasRoomForCondition } from './split.ts';
import type { ProxyTarget } from './target.ts';

/** A Service has one address, whether it is given by reference or by its name in the cluster's DNS. */
export function addressOf({ url, service }: Webhook['clientConfig']): string {
  if (service) return `the Service ${service.namespace}/${service.name}`;
  if (!url) return 'no address';
  const { hostname, origin } = new URL(url);
  const [name, namespace, zone] = hostname.split('.');
  return zone === 'svc' ? `the Service ${namespace}/${name}` : origin;
}

/** Whom a webhook calls, in words that are the same for the same server. */
export function serverOf({ clientConfig }: Webhook): string {
  return addressOf(clientConfig);
}

/** A no proves nothing where either side has a URL, since one server can have several names. */
export function surelyCalls(engine: EngineConfig, webhook: Webhook): boolean {
  const usual = engine.url ? ENGINE_KINDS[engine.type].defaults.service : undefined;
  return [addressOf(engine), usual && addressOf({ service: usual })].includes(serverOf(webhook));
}

/** The webhooks of a source that another server answers. A URL is another server's if it stands beside the engine's address. */
export function strangersIn(pair: Pair): Webhook[] {
  const { engine } = pair;
  const webhooks = managedWebhooks(pair);
  const hasOwn = webhooks.some((webhook) => surelyCalls(engine, webhook));
  return webhooks.filter((webhook) => !callsEngine(engine, webhook) || (hasOwn && !surelyCalls(engine, webhook)));
}

export function lists(engine: EngineConfig, { kind, name }: Pick<Pair, 'kind' | 'name'>): boolean {
  return engine.configurations[kind].includes(name);
}

export function serversOf({ object }: Configuration): string[] {
  return unique(object.webhooks?.map(serverOf) ?? []);
}

/**
 * The engine of each configuration that shows whose it is: the config lists it, it calls the engine's address, or it
 * calls only what one that is listed calls. The first of `engines` wins.
 */
export function ownersOf<Each extends Configuration>(
  configurations: readonly Each[],
  engines: readonly EngineConfig[],
): Map<Each, EngineConfig> {
  const isListed = (engine: EngineConfig, { kind, object }: Each): boolean =>
    lists(engine, { kind, name: object.metadata.name });
  const isSibling = (engine: EngineConfig, { object: { webhooks = [] } }: Each): boolean => {
    const servers = configurations.filter((each) => isListed(engine, each)).map(serversOf);
    const isShared = (webhook: Webhook): boolean =>
      callsEngine(engine, webhook) && servers.some(([only, other]) => !other && only === serverOf(webhook));
    return webhooks.length > 0 && webhooks.every(isShared);
  };
  const owners = new Map<Each, EngineConfig>();
  for (const each of configurations) {
    const owner =
      engines.find((engine) => isListed(engine, each)) ??
      engines.find((engine) => each.object.webhooks?.some((webhook) => surelyCalls(engine, webhook))) ??
      engines.find((engine) => isSibling(engine, each));
    if (owner) owners.set(each, owner);
  }
  return owners;
}

/** What may follow the route in a call to a Service: the API server wants each segment to be a DNS name. */
const SERVICE_SEGMENT = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
/** A v1beta1 webhook that leaves these out is Ignore, Exact and 30 s. Its mirror would be Fail, Equivalent and 10 s. */
const REDEFAULTED = ['failurePolicy', 'matchPolicy', 'timeoutSeconds'] as const;
const LIVE_COPY = 'Give the command the configuration as it is in the cluster, from `kubectl get -o yaml`';

export function sourceInWords({ kind, name }: Pick<Pair, 'kind' | 'name'>): string {
  return `${kind} configuration "${printable(name)}"`;
}

function about(pair: Pair, { name }: Webhook): string {
  return `webhook "${printable(name)}" of ${sourceInWords(pair)}`;
}

export function strangerInWords(pair: Pair, webhook: Webhook): string {
  const { name, service } = pair.engine;
  return `${about(pair, webhook)} does not call the ${service ? 'Service' : 'url'} of engine "${name}", but ${printable(serverOf(webhook))}`;
}

function fitsService(path: string): boolean {
  const segments = path.replace(/\/$/, '').split('/').slice(1);
  return segments.every((segment) => SERVICE_SEGMENT.test(segment));
}

function whyRefused({ source }: Pair, webhook: Webhook, target: ProxyTarget): string | undefined {
  const { sideEffects, admissionReviewVersions: versions = [] } = webhook;
  if (serverOf(webhook) === addressOf(target) && routeOf(webhook))
    return 'calls the proxy already, so it needs no mirror. Leave it out of the input';
  const unset = source?.apiVersion?.endsWith('/v1beta1') ? REDEFAULTED.filter((key) => webhook[key] === undefined) : [];
  if (unset.length > 0)
    return `is v1beta1, whose defaults for ${unset.join(', ')} are not those of v1. Write them out in the source`;
  if (sideEffects !== 'None' && sideEffects !== 'NoneOnDryRun')
    return 'does not declare sideEffects None or NoneOnDryRun, without which the API server refuses a mirror. Set the one that is true of it';
  if (!versions.some((version) => API_VERSIONS.some((known) => known === `admission.k8s.io/${version}`)))
    return 'has neither v1 nor v1beta1 in admissionReviewVersions, and the proxy speaks no other. Add the one that its server speaks';
  if ('service' in target && !fitsService(pathOf(webhook)))
    return `has the path ${printable(pathOf(webhook))}, which the API server allows in a URL but not in a call to a Service. Pass --url with the proxy's address`;
  return undefined;
}

/** Why the API server would refuse a source's mirror, or the mirror would give other verdicts than the source. */
export function refusalsOf(pair: Pair, target: ProxyTarget): string[] {
  const webhooks = managedWebhooks(pair);
  const names = new Set<string>();
  const repeated = webhooks.filter(({ name }) => names.size === names.add(name).size);
  const key = pair.engine.service ? 'service' : 'url';
  const excess = mirrorName(pair.name).length - LONGEST_NAME;
  const correct = `Correct that engine's ${key}, or list the webhook in its exceptWebhooks.`;
  return present(
    strangersIn(pair).map((webhook) => `${strangerInWords(pair, webhook)}. ${correct}`),
    excess > 0 &&
      `the name of ${sourceInWords(pair)} leaves no room for "${mirrorName('')}". Shorten it to ${pair.name.length - excess} characters.`,
    repeated.map((webhook) => `${about(pair, webhook)} is there twice. Give each webhook its own name.`),
    webhooks.flatMap((each) => present(whyRefused(pair, each, target)).map((why) => `${about(pair, each)} ${why}.`)),
  );
}

export function matchesAnything(pair: Pair): boolean {
  return managedWebhooks(pair).some(({ rules }) => rules?.length);
}

/** Where a mirror matches nothing, which leaves policy unenforced once the source has rules and is parked. */
export function gapsOf(pair: Pair): string[] {
  const [webhooks, source, empty] = [managedWebhooks(pair), sourceInWords(pair), 'so its mirror matches nothing'];
  if (!pair.source?.webhooks?.length)
    return [`${source} has no webhooks, ${empty}. Its server may add them when it runs. ${LIVE_COPY}.`];
  const unexcept = 'Take out of that list those that you want mirrored';
  if (webhooks.length === 0) return [`every webhook of ${source} is in exceptWebhooks, ${empty}. ${unexcept}.`];
  return webhooks
    .filter(({ rules }) => !rules?.length)
    .map(
      (each) => `${about(pair, each)} has no rules, ${empty}. Its server may fill them in when it runs. ${LIVE_COPY}.`,
    );
}

function rewritten(pair: Pair): string | undefined {
  const [owner] = pair.source?.metadata.ownerReferences ?? [];
  const rewrites = pair.source && ENGINE_KINDS[typeOfConfiguration(pair.source)].rewrites;
  const how = rewrites
    ? `is rewritten ${rewrites.when}`
    : owner && `is owned by ${printable(`${owner.kind} ${owner.name}`)}, whose operator may rewrite it`;
  if (!how) return undefined;
  return `${sourceInWords(pair)} ${how}. A printed mirror does not follow, and then skips what is new. Let Blackstart's controller keep the mirror, or print it again after each change.`;
}

/** An engine with a url needs no cluster, so it need not list anything. */
function unlisted(pair: Pair): string | undefined {
  const { engine, kind, name } = pair;
  if (!engine.service || lists(engine, pair)) return undefined;
  const other = kind === 'mutating' ? 'validating' : 'mutating';
  const only = lists(engine, { kind: other, name }) ? `, only a ${other} one of that name` : '';
  const defaults = engine.type === 'generic' ? '' : ", and list its type's defaults too, which any list replaces";
  return `engine "${engine.name}" does not list ${sourceInWords(pair)}${only}. The proxy will not read its CA or see whether it is parked, and status will not report a stale mirror. Add it to the engine's configurations.${kind}${defaults}.`;
}

/** The proxy stands by only for a source that it watches. */
function mutatedTwice(pair: Pair): string | undefined {
  const watched = pair.engine.service && lists(pair.engine, pair);
  if (pair.kind !== 'mutating' || watched || managedWebhooks(pair).every(isParked)) return undefined;
  return `${sourceInWords(pair)} is not parked, and the proxy does not watch it, so each write is mutated twice while it and its mirror are both registered. Park or remove it when you apply the mirror.`;
}

/** The proxy calls the engine at the config's address, whatever the source says. */
function redirected(pair: Pair): string | undefined {
  const { engine } = pair;
  const webhooks = managedWebhooks(pair);
  const unsure = webhooks.find((webhook) => !surelyCalls(engine, webhook));
  if (unsure)
    return `${about(pair, unsure)} calls ${printable(serverOf(unsure))}, but its mirror's requests go to engine "${engine.name}" at ${addressOf(engine)}. If that is another server, do not apply the mirror, and give the server an engine of its own.`;
  const portOf = ({ clientConfig: { url, service } }: Webhook): number =>
    service?.port ?? Number((url && new URL(url).port) || 443);
  const apart = engine.service && webhooks.find((webhook) => portOf(webhook) !== engine.service?.port);
  if (!apart) return undefined;
  return `${about(pair, apart)} calls port ${portOf(apart)}, but its mirror's requests go to port ${engine.service?.port}. Set the service.port of engine "${engine.name}", or list the webhook in its exceptWebhooks.`;
}

/** The proxy puts the path of an engine's url before the path that the source calls. */
function prefixed(pair: Pair): string | undefined {
  const { url, name } = pair.engine;
  const prefix = url && new URL(url).pathname.replace(/\/+$/, '');
  if (!prefix) return undefined;
  const moved = managedWebhooks(pair).find((webhook) => surelyCalls(pair.engine, webhook));
  if (!moved) return undefined;
  return `${about(pair, moved)} calls the path ${printable(pathOf(moved))}, and the proxy will put ${printable(prefix)} before it. Take that out of the url of engine "${name}".`;
}

function withoutLifeline(pair: Pair, { mirrors }: Config): string | undefined {
  const full = mirrors.strict ? undefined : managedWebhooks(pair).find((webhook) => !hasRoomForCondition(webhook));
  if (!full) return undefined;
  return `${about(pair, full)} has as many matchConditions as a webhook may, so it gets no lifeline and can block the proxy's own start. Merge two of them.`;
}

/** How a printed mirror may differ from its source, where only the user can tell whether it does. */
export function doubtsOf(pair: Pair, config: Config): string[] {
  const doubts = [redirected, prefixed, unlisted, mutatedTwice, rewritten, withoutLifeline];
  return [...gapsOf(pair), ...doubts.flatMap((doubt) => doubt(pair, config) ?? [])];
}
