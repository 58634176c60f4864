import type { Config } from '../config/config.ts';
import type { Webhook, WebhookRule } from '../kube/objects.ts';
import { rulesMatch, satisfies } from '../kube/webhook-match.ts';
import { compileRule } from '../verdict/match.ts';
import type { Rule } from '../verdict/rule.ts';
import type { Attributes } from '../wire/review.ts';
import { coverageOf } from './coverage.ts';
import { whyNotDirect } from './direct.ts';
import { withParking } from './parking.ts';
import { namespacesIn, Routes } from './routes.ts';
import { normalize, type Pair, proxiedWebhooks } from './source.ts';
import { hasRoomForCondition, splitWebhook } from './split.ts';

/** How a request gets to the engine. */
export interface Way {
  /** `either` if that depends on source webhooks which were not given. */
  route: 'proxy' | 'direct' | 'either';
  /** The reason in words, under `covered` or where a rule has an exception. */
  why?: string;
  /** The source webhooks that send it this way, if sources were given. */
  webhooks?: string[];
}

/** A drain's only create is an eviction, which no entry can take out of a wildcard without the pod creates. */
function exceptionFor({ name, everywhere }: Rule, { operation }: Attributes): string | undefined {
  if (!everywhere || operation !== 'CREATE') return undefined;
  return `rule ${name} covers it, but is no lifeline where a webhook matches CREATE on */* or pods/*`;
}

/** What the config alone settles. `drain` holds the rules that get entries in every namespace. */
function wayByRules(routes: Routes, request: Attributes, drain: readonly Rule[]): Way {
  const { namespace } = request;
  if (namespace === '') return { route: 'proxy', why: 'it is cluster-scoped' };
  if (routes.covered.includes(namespace)) {
    const rule = routes.rules.find((each) => compileRule(each)(request));
    return rule
      ? { route: 'proxy', why: exceptionFor(rule, request) ?? `rule ${rule.name} covers it` }
      : { route: 'either', why: `no rule matches it, but one covers other requests in ${namespace}` };
  }
  const draining = drain.find((each) => compileRule(each)(request));
  if (draining) {
    const exception = exceptionFor(draining, request);
    return exception ? { route: 'either', why: exception } : { route: 'proxy', why: `rule ${draining.name} covers it` };
  }
  // Only these fields can be told apart without a condition.
  const near = routes
    .rulesFor(drain.length > 0)
    .filter(
      (rule) =>
        !rule.namespaces &&
        compileRule({ ...rule, names: undefined, users: undefined, groups: undefined, exceptResources: undefined })(
          request,
        ),
    );
  const rule = near.find((each) => compileRule(each)(request)) ?? near[0];
  if (!rule) return { route: 'direct', why: `no rule covers ${namespace}` };
  return {
    route: 'either',
    why: `rule ${rule.name} has no namespaces, so it applies in ${namespace} only where a webhook names the resource and has no wildcard over it`,
  };
}

/** A request's attributes hold no version. */
function meets(rules: readonly WebhookRule[], request: Attributes): boolean {
  const write = { ...request, version: '*', namespaced: request.namespace !== '' };
  return rulesMatch(
    rules.map((rule) => ({ ...rule, apiVersions: ['*'] })),
    write,
  );
}

/** One for each way that the request takes once the sources are parked. Their own selectors are taken to match. */
export function waysOf(config: Config, engine: string, request: Attributes, pairs?: readonly Pair[]): Way[] {
  const coverage = coverageOf(config, engine);
  const registration = coverage.entryFor(request);
  if (config.engines.find(({ name }) => name === engine)?.route === 'all' || registration.entry === 'none') {
    const rule = coverage.drain.find(({ name }) => registration.entry === 'lifeline' && name === registration.rule);
    return [{ route: 'proxy', why: rule && exceptionFor(rule, request) }];
  }
  const routes = new Routes(config, engine, [request.namespace]);
  // The only condition on a direct entry is the one that leaves a drain's requests out.
  const drains = coverage.drain.some((rule) => compileRule(rule)(request));
  const wayFor = (pair: Pair, webhook: Webhook): Way => {
    const detour = whyNotDirect(pair, { ...webhook, objectSelector: withParking(undefined, true) });
    if (detour) return { route: 'proxy', why: detour };
    // The covered namespaces share their entries, so what a glob stands for elsewhere matters here too.
    const goesDirect = new Routes(config, engine, [request.namespace, ...namespacesIn(pair.mirror?.webhooks)])
      .divide(splitWebhook(normalize(webhook, pair.kind), coverage))
      .some(
        ({ direct, namespaces, rules, condition }) =>
          direct && !(condition && drains) && satisfies(namespaces, request.namespace) && meets(rules, request),
      );
    const { why } = wayByRules(routes, request, hasRoomForCondition(webhook) ? coverage.drain : []);
    return { route: goesDirect ? 'direct' : 'proxy', why };
  };
  const ways = new Map<string, Way>();
  for (const pair of pairs?.filter((each) => each.engine.name === engine) ?? []) {
    for (const webhook of proxiedWebhooks(pair).filter(({ rules = [] }) => meets(rules, request))) {
      const way = wayFor(pair, webhook);
      const key = JSON.stringify(way);
      ways.set(key, { ...way, webhooks: [...(ways.get(key)?.webhooks ?? []), webhook.name] });
    }
  }
  return ways.size > 0
    ? [...ways.values()]
    : [{ ...wayByRules(routes, request, coverage.drain), webhooks: pairs && [] }];
}
