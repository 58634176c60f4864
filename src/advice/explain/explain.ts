import { coverageOf } from '../../admission/coverage.ts';
import { EXEMPT_GROUP, matchesRules } from '../../admission/match.ts';
import { outcome, type RegisteredWebhook, type WebhookCall } from '../../admission/outcome.ts';
import { type AdmissionRequest, requestOf } from '../../admission/request.ts';
import { groupBy, memoized, remembering } from '../../collections.ts';
import { type Config, type EngineConfig, engineNamed } from '../../config/config.ts';
import { formatDuration } from '../../durations.ts';
import { withParking } from '../../engines/parking.ts';
import { UserError } from '../../errors.ts';
import { EVERYTHING, type Webhook } from '../../objects/webhooks.ts';
import { whyNotDirect } from '../../plan/direct.ts';
import { draftMirror } from '../../plan/draft.ts';
import { registered } from '../../plan/registered.ts';
import { expandsGlobs, namespacesIn, Routes } from '../../plan/routes.ts';
import { type Pair, proxiedWebhooks } from '../../plan/source.ts';
import { hasRoomForCondition } from '../../plan/split.ts';
import { IGNORE_RULE } from '../../verdict/decide.ts';
import { compileRule, patienceOf } from '../../verdict/match.ts';
import { CONTROLLER_WRITES_RULE } from '../../verdict/own-namespace.ts';
import type { Rule } from '../../verdict/rule.ts';
import type { Attributes } from '../../wire/review.ts';

/** `slow` is a healthy engine that is taking its time. In `proxy-unreachable` the API server decides alone. */
export const STATES = ['healthy', 'slow', 'cold', 'down', 'proxy-unreachable'] as const;

export interface Explanation {
  state: (typeof STATES)[number];
  verdict: 'passed' | 'failed_open' | 'failed_closed';
  rule?: string;
  /** How long into the state some rule stays open. */
  for?: string;
  /** When that ends, whatever the state. */
  until?: string;
  /** How long a slow request waits before it is admitted. */
  after?: string;
}

/** What becomes of a request on one of its ways to one engine. */
export interface Explained {
  request: Attributes;
  engine: string;
  /** `either` if that depends on source webhooks which were not given. `none` if it meets no webhook. */
  route: 'proxy' | 'direct' | 'either' | 'none';
  /** The reason in words, under `covered` or where a rule has an exception. */
  why?: string;
  /** The source webhooks that send it this way, if sources were given. */
  webhooks?: string[];
  states: Explanation[];
}

/** When the last of these rules ends, if each has an end. */
function endOf(rules: readonly Rule[]): string | undefined {
  const latest = Math.max(...rules.map((rule) => rule.until ?? Number.POSITIVE_INFINITY));
  return Number.isFinite(latest) ? new Date(latest).toISOString() : undefined;
}

function explanationOf(state: Explanation['state'], call: WebhookCall): Explanation {
  const { verdict } = call;
  if (call.verdict !== 'failed_open') return { state, verdict };
  if (call.by !== 'rule')
    return { state, verdict, rule: call.by === 'lifeline' ? call.rule : IGNORE_RULE, for: 'unlimited' };
  const { rule, open } = call;
  if (state === 'slow')
    return { state, verdict, rule: rule.name, after: formatDuration(patienceOf(open)), until: endOf(open) };
  const longest = Math.max(...open.map(({ maxDuration }) => maxDuration));
  const until = endOf(open.filter(({ maxDuration }) => maxDuration === longest));
  const lasting = Number.isFinite(longest) ? formatDuration(longest) : 'unlimited';
  return { state, verdict, rule: rule.name, for: lasting, until };
}

function statesAt(hook: RegisteredWebhook, request: AdmissionRequest, config?: Config): Explanation[] {
  return STATES.map((state) => {
    const proxyDown = state === 'proxy-unreachable';
    const { calls } = outcome(request, [hook], { servers: proxyDown ? 'healthy' : state, proxyDown, config });
    return explanationOf(state, calls[0] as WebhookCall);
  });
}

/** For a request that the API server sends to the engine itself. */
export function directStates(request: Attributes): Explanation[] {
  return statesAt(registered({ name: '', clientConfig: {}, rules: [EVERYTHING] }), requestOf(request));
}

const plannerFor = remembering((config: Config) =>
  memoized((pair: Pair, namespaces: string[]) => {
    const how = { route: pair.engine.route, mayStandBy: false, failover: false, namespaces };
    const drafted = draftMirror(pair, config, { ...how, room: Number.POSITIVE_INFINITY, proxyCaLength: 0 });
    return (drafted?.drafts ?? []).map(({ webhook, route }) => registered(webhook, {}, route));
  }),
);

/** The entries that a source's webhook gets once it is parked. It is taken to fail closed, and its selectors to match. */
function entriesOf(config: Config, pair: Pair, webhook: Webhook, namespace: string): RegisteredWebhook[] {
  const assumed: Webhook = {
    ...webhook,
    failurePolicy: 'Fail',
    namespaceSelector: {},
    objectSelector: withParking(undefined, true),
    matchConditions: webhook.matchConditions?.map(({ name }) => ({ name, expression: 'true' })),
  };
  // The covered namespaces share their entries, so what a glob stands for elsewhere matters here too.
  const namespaces = expandsGlobs(config) ? [namespace, ...namespacesIn(pair.mirror?.webhooks)] : [];
  const source = { metadata: { name: pair.name }, webhooks: [assumed] };
  return plannerFor(config)({ ...pair, source, mirror: undefined }, namespaces);
}

/** A drain's only create is an eviction, which no entry can take out of a wildcard without the pod creates. */
function exceptionFor({ name, everywhere }: Rule, { operation }: Attributes): string | undefined {
  if (!everywhere || operation !== 'CREATE') return undefined;
  return `rule ${name} covers it, but is no lifeline where a webhook matches CREATE on */* or pods/*`;
}

/** Which rule, or lack of one, is behind a request's route. `drain` holds the rules that get entries in every namespace. */
function reasonFor(config: Config, engine: EngineConfig, request: Attributes, drain: readonly Rule[]) {
  const { namespace } = request;
  const matches = (rule: Rule): boolean => compileRule(rule)(request);
  const draining = drain.find(matches);
  if (engine.route === 'all' || !engine.service) return draining && exceptionFor(draining, request);
  if (namespace === '') return 'it is cluster-scoped';
  const routes = new Routes(config, engine.name, [namespace]);
  const isCovered = routes.covered.includes(namespace);
  const covering = isCovered ? routes.rules.find(matches) : draining;
  if (covering) return exceptionFor(covering, request) ?? `rule ${covering.name} covers it`;
  if (isCovered) return `no rule matches it, but one covers other requests in ${namespace}`;
  // Only resources and operations can be told apart without a condition.
  const blind = { names: undefined, users: undefined, groups: undefined, exceptResources: undefined };
  const near = routes.rulesFor(drain.length > 0).filter((rule) => !rule.namespaces && matches({ ...rule, ...blind }));
  const rule = near.find(matches) ?? near[0];
  if (!rule) return `no rule covers ${namespace}`;
  return `rule ${rule.name} has no namespaces, so it applies in ${namespace} only where a webhook names the resource and has no wildcard over it`;
}

type Way = Pick<Explained, 'route' | 'why' | 'states'>;

function wayThrough(config: Config, pair: Pair, webhook: Webhook, attributes: Attributes): Way {
  const request = requestOf(attributes);
  const [met] = outcome(request, entriesOf(config, pair, webhook, request.namespace), { servers: 'healthy' }).calls;
  if (met?.doubt) throw new UserError(`cannot tell which entry takes the request: ${met.doubt.unknown}`);
  if (!met) {
    const isExempt = request.group === EXEMPT_GROUP;
    const rule = isExempt ? 'admission-configuration' : CONTROLLER_WRITES_RULE;
    const why = isExempt ? 'the API server exempts it' : "it is the controller's write of its own object";
    const states = STATES.map((state) => ({ state, verdict: 'failed_open' as const, rule, for: 'unlimited' }));
    return { route: 'none', why, states };
  }
  const { engine, source } = pair;
  const parked = { ...webhook, objectSelector: withParking(undefined, true) };
  const detour = source && engine.route === 'covered' && whyNotDirect(pair, parked);
  const drain = hasRoomForCondition(webhook) ? coverageOf(config, engine.name).drain : [];
  const why = detour || reasonFor(config, engine, attributes, drain);
  return { route: met.hook.route ? 'proxy' : 'direct', why, states: statesAt(met.hook, request, config) };
}

/** The route is settled if the narrowest webhook that the request can meet and the widest agree on it. */
function wayThroughAny(config: Config, engine: EngineConfig, request: Attributes): Way {
  const { group, resource, subresource, operation } = request;
  const resources = [subresource ? `${resource}/${subresource}` : resource];
  const clientConfig = { service: engine.service, url: engine.url, caBundle: 'any' };
  const ways = [{ ...EVERYTHING, apiGroups: [group], resources, operations: [operation] }, EVERYTHING].map((rule) =>
    wayThrough(config, { engine, kind: 'validating', name: '' }, { name: '', clientConfig, rules: [rule] }, request),
  ) as [Way, Way];
  if (ways[0].route === ways[1].route) return ways[0];
  return { ...(ways[0].route === 'direct' ? ways[1] : ways[0]), route: 'either' };
}

/** One result for each way that the request takes to the engine. */
export function explain(config: Config, engine: EngineConfig, request: Attributes, pairs?: Pair[]): Explained[] {
  const met = (pairs ?? [])
    .filter((pair) => pair.engine.name === engine.name)
    .flatMap((pair) =>
      proxiedWebhooks(pair)
        .filter((webhook) => matchesRules(webhook, request))
        .map((webhook) => ({ name: webhook.name, way: wayThrough(config, pair, webhook, request) })),
    );
  const ways = [...groupBy(met, ({ way }) => JSON.stringify(way)).values()].map((same) => ({
    ...same[0].way,
    webhooks: same.map(({ name }) => name),
  }));
  const all = ways.length > 0 ? ways : [{ ...wayThroughAny(config, engine, request), webhooks: pairs && [] }];
  return all.map((way) => ({ request, engine: engine.name, ...way }));
}

/** For every engine, unless one is `named`. */
export function explainAll(config: Config, requests: Attributes[], named?: string, pairs?: Pair[]): Explained[] {
  const engines = named ? [engineNamed(config, named)] : config.engines;
  return requests.flatMap((request) => engines.flatMap((engine) => explain(config, engine, request, pairs)));
}
