import { groupBy, unique } from '../collections.ts';
import { PARKED_KEY, withParking } from '../engines/parking.ts';
import { canonical, type Selector, type Webhook, type WebhookRule } from '../objects/webhooks.ts';
import { compareText } from '../text.ts';
import { sourceTimeout } from './budget.ts';
import {
  CONDITION_NAME,
  ENGINE_CA_ANNOTATION,
  enginePathOf,
  isDirect,
  LIFELINE_PREFIX,
  routeOf,
  sourceIgnores,
  webhookNameIn,
} from './names.ts';
import { type Pair, proxiedWebhooks } from './source.ts';
import { cellsOf, withinScope } from './webhook-rules.ts';

function withExpressions(selector: Selector | undefined, kept: Selector['matchExpressions']): Selector {
  const { matchExpressions: _, ...rest } = selector ?? {};
  return kept?.length ? { ...rest, matchExpressions: kept } : rest;
}

/** An entry less what the planner added to it. The entries of one webhook then differ only in name, rules and timeout. */
function stripped(entry: Webhook, { engine: { service }, mirror }: Pair): Webhook {
  const { namespaceSelector, objectSelector, matchConditions } = entry;
  const ofObjects = objectSelector?.matchExpressions?.filter(({ key }) => key !== PARKED_KEY);
  const caBundle = mirror?.metadata.annotations?.[ENGINE_CA_ANNOTATION];
  return {
    ...entry,
    clientConfig: { service: service && { ...service, path: enginePathOf(entry) }, caBundle },
    failurePolicy: sourceIgnores(entry) ? 'Ignore' : 'Fail',
    timeoutSeconds: isDirect(entry) ? entry.timeoutSeconds : sourceTimeout(entry.timeoutSeconds ?? 10),
    namespaceSelector: withExpressions(namespaceSelector, namespaceSelector?.matchExpressions?.slice(0, -1)),
    objectSelector: withParking(withExpressions(objectSelector, ofObjects), !routeOf(entry)?.standby),
    matchConditions: matchConditions?.filter(({ name }) => name !== CONDITION_NAME),
  };
}

/** Rules that match what any of these do. Their form depends only on what is matched, and not on how it was split. */
function union(rules: readonly WebhookRule[]): WebhookRule[] {
  const cells = (['Namespaced', 'Cluster'] as const).flatMap((scope) => withinScope(rules, scope)).flatMap(cellsOf);
  const byResource = groupBy(cells, ({ of, group, listed }) =>
    JSON.stringify([of.scope, of.apiVersions, group, listed]),
  );
  return [...byResource]
    .sort(([a], [b]) => compareText(a, b))
    .map(([, same]) => ({
      ...same[0].of,
      apiGroups: [same[0].group],
      resources: [same[0].listed],
      operations: unique(same.map(({ operation }) => operation)).sort(),
    }));
}

/** Beside each lifeline entry is an ordinary one with the same resources, and with the source's policy and timeout. */
function restored(pair: Pair): Webhook[] {
  const entries = (pair.mirror?.webhooks ?? [])
    .filter(({ name, failurePolicy }) => !(name.startsWith(LIFELINE_PREFIX) && failurePolicy === 'Ignore'))
    .map((entry) => stripped(entry, pair));
  const groups = groupBy(entries, ({ name: _name, rules: _rules, timeoutSeconds: _seconds, ...rest }) =>
    canonical(rest),
  );
  const taken = new Set<string>();
  return [...groups.values()].map((group, index) => {
    const own = webhookNameIn(group[0].name);
    const name = taken.has(own) ? `webhook-${index}.restored.blackstart.io` : own;
    taken.add(name);
    const timeoutSeconds = Math.max(...group.map((each) => each.timeoutSeconds ?? 10));
    return { ...group[0], name, timeoutSeconds, rules: union(group.flatMap(({ rules = [] }) => rules)) };
  });
}

/**
 * The webhooks that a mirror stands for. While the source is gone, as Kyverno's are at zero replicas, they are put
 * together again from the mirror's entries, so that it can be planned like any other.
 */
export function mirroredWebhooks(pair: Pair): Webhook[] {
  return pair.source ? proxiedWebhooks(pair) : restored(pair);
}
