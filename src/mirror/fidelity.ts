import type { Config } from '../config/config.ts';
import type { Webhook } from '../kube/objects.ts';
import { printable } from '../text.ts';
import { API_VERSIONS } from '../wire/review.ts';
import { LONGEST_NAME, mirrorName, pathOf, routeOf } from './names.ts';
import { addressOf, engineServer, lists, serverOf, strangersIn, surelyCalls } from './ownership.ts';
import { isParked } from './parking.ts';
import { managedWebhooks, type Pair } from './source.ts';
import { hasRoomForCondition } from './split.ts';
import type { ProxyTarget } from './target.ts';
import { typeOfSource } from './traces.ts';

/** What may follow the route in a call to a Service: the API server wants each segment to be a DNS name. */
const SERVICE_SEGMENT = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
/** A v1beta1 webhook that leaves these out is Ignore, Exact and 30 s. Its mirror would be Fail, Equivalent and 10 s. */
const REDEFAULTED = ['failurePolicy', 'matchPolicy', 'timeoutSeconds'] as const;
const KYVERNO_LABEL = 'webhook.kyverno.io/managed-by';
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
  return [
    ...strangersIn(pair).map(
      (webhook) =>
        `${strangerInWords(pair, webhook)}. Correct that engine's ${key}, or list the webhook in its exceptWebhooks.`,
    ),
    ...(excess > 0
      ? [
          `the name of ${sourceInWords(pair)} leaves no room for "${mirrorName('')}". Shorten it to ${pair.name.length - excess} characters.`,
        ]
      : []),
    ...repeated.map((webhook) => `${about(pair, webhook)} is there twice. Give each webhook its own name.`),
    ...webhooks.flatMap((webhook) => {
      const why = whyRefused(pair, webhook, target);
      return why ? `${about(pair, webhook)} ${why}.` : [];
    }),
  ];
}

export function matchesAnything(pair: Pair): boolean {
  return managedWebhooks(pair).some(({ rules }) => rules?.length);
}

/** Where a mirror matches nothing, which leaves policy unenforced once the source has rules and is parked. */
export function gapsOf(pair: Pair): string[] {
  const webhooks = managedWebhooks(pair);
  if (!pair.source?.webhooks?.length)
    return [
      `${sourceInWords(pair)} has no webhooks, so its mirror matches nothing. Its server may add them when it runs. ${LIVE_COPY}.`,
    ];
  if (webhooks.length === 0)
    return [
      `every webhook of ${sourceInWords(pair)} is in exceptWebhooks, so its mirror matches nothing. Take out of that list those that you want mirrored.`,
    ];
  return webhooks
    .filter(({ rules }) => !rules?.length)
    .map(
      (webhook) =>
        `${about(pair, webhook)} has no rules, so its mirror matches nothing. Its server may fill them in when it runs. ${LIVE_COPY}.`,
    );
}

function rewritten(pair: Pair): string | undefined {
  const { labels, ownerReferences } = pair.source?.metadata ?? {};
  const [owner] = ownerReferences ?? [];
  const byKyverno = labels?.[KYVERNO_LABEL] || typeOfSource(pair.name) === 'kyverno';
  const how = byKyverno
    ? 'is rewritten by Kyverno as policies change'
    : owner && `is owned by ${printable(`${owner.kind} ${owner.name}`)}, whose operator may rewrite it`;
  return (
    how &&
    `${sourceInWords(pair)} ${how}. A printed mirror does not follow, and then skips what is new. Let Blackstart's controller keep the mirror, or print it again after each change.`
  );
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
    return `${about(pair, unsure)} calls ${printable(serverOf(unsure))}, but its mirror's requests go to engine "${engine.name}" at ${engineServer(engine)}. If that is another server, do not apply the mirror, and give the server an engine of its own.`;
  const portOf = ({ clientConfig: { url, service } }: Webhook): number =>
    service?.port ?? Number((url && new URL(url).port) || 443);
  const apart = engine.service && webhooks.find((webhook) => portOf(webhook) !== engine.service?.port);
  return (
    apart &&
    `${about(pair, apart)} calls port ${portOf(apart)}, but its mirror's requests go to port ${engine.service?.port}. Set the service.port of engine "${engine.name}", or list the webhook in its exceptWebhooks.`
  );
}

/** The proxy puts the path of an engine's url before the path that the source calls. */
function prefixed(pair: Pair): string | undefined {
  const { url, name } = pair.engine;
  const prefix = url && new URL(url).pathname.replace(/\/+$/, '');
  if (!prefix) return undefined;
  const moved = managedWebhooks(pair).find((webhook) => surelyCalls(pair.engine, webhook));
  return (
    moved &&
    `${about(pair, moved)} calls the path ${printable(pathOf(moved))}, and the proxy will put ${printable(prefix)} before it. Take that out of the url of engine "${name}".`
  );
}

function withoutLifeline(pair: Pair, { mirrors }: Config): string | undefined {
  const full = mirrors.strict ? undefined : managedWebhooks(pair).find((webhook) => !hasRoomForCondition(webhook));
  return (
    full &&
    `${about(pair, full)} has as many matchConditions as a webhook may, so it gets no lifeline and can block the proxy's own start. Merge two of them.`
  );
}

/** How a printed mirror may differ from its source, where only the user can tell whether it does. */
export function doubtsOf(pair: Pair, config: Config): string[] {
  const doubts = [redirected, prefixed, unlisted, mutatedTwice, rewritten, withoutLifeline];
  return [...gapsOf(pair), ...doubts.flatMap((doubt) => doubt(pair, config) ?? [])];
}
