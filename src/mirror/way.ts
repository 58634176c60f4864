import type { Config } from '../config/config.ts';
import type { Webhook, WebhookRule } from '../kube/objects.ts';
import { rulesMatch, satisfies } from '../kube/webhook-match.ts';
import { compileRule } from '../verdict/match.ts';
import type { Attributes } from '../wire/review.ts';
import { coverageOf } from './coverage.ts';
import { whyNotDirect } from './direct.ts';
import { withParking } from './parking.ts';
import { Routes } from './routes.ts';
import { normalize, type Pair, proxiedWebhooks } from './source.ts';
import { splitWebhook } from './split.ts';

/** How a request gets to the engine. */
export interface Way {
  /** `either` if that depends on source webhooks which were not given. */
  route: 'proxy' | 'direct' | 'either';
  /** Under `covered`, the reason in words. */
  why?: string;
  /** The source webhooks that send it this way, if sources were given. */
  webhooks?: string[];
}

/** What the config alone settles. */
function wayByRules(routes: Routes, request: Attributes): Way {
  const { namespace } = request;
  if (namespace === '') return { route: 'proxy', why: 'it is cluster-scoped' };
  if (routes.covered.includes(namespace)) {
    const rule = routes.rules.find((each) => compileRule(each)(request));
    return rule
      ? { route: 'proxy', why: `rule ${rule.name} covers it` }
      : { route: 'either', why: `no rule matches it, but one covers other requests in ${namespace}` };
  }
  // Only these fields can be told apart without a condition.
  const near = routes.rules.filter(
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
  if (config.mirrors.route === 'all' || coverage.entryFor(request).entry === 'none') return [{ route: 'proxy' }];
  const routes = new Routes(config, engine, [request.namespace]);
  const byRules = wayByRules(routes, request);
  const wayFor = (pair: Pair, webhook: Webhook): Way => {
    const detour = whyNotDirect(pair, { ...webhook, objectSelector: withParking(undefined, true) });
    if (detour) return { route: 'proxy', why: detour };
    const goesDirect = routes
      .divide(splitWebhook(normalize(webhook, pair.kind), coverage))
      .some(
        ({ role, namespaces, rules }) =>
          role === 'direct' && satisfies(namespaces, request.namespace) && meets(rules, request),
      );
    return { route: goesDirect ? 'direct' : 'proxy', why: byRules.why };
  };
  const ways = new Map<string, Way>();
  for (const pair of pairs?.filter((each) => each.engine.name === engine) ?? []) {
    for (const webhook of proxiedWebhooks(pair).filter(({ rules = [] }) => meets(rules, request))) {
      const way = wayFor(pair, webhook);
      const key = JSON.stringify(way);
      ways.set(key, { ...way, webhooks: [...(ways.get(key)?.webhooks ?? []), webhook.name] });
    }
  }
  return ways.size > 0 ? [...ways.values()] : [{ ...byRules, webhooks: pairs && [] }];
}
