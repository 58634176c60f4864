import type { Coverage } from '../admission/coverage.ts';
import type { EngineConfig } from '../config/config.ts';
import { EVERYTHING, named, type WebhookRule } from '../objects/webhooks.ts';
import { controllerWrites } from '../verdict/own-namespace.ts';
import type { Rule } from '../verdict/rule.ts';
import { resourcesToCel, rulesToCel } from './cel.ts';
import { HALVED_PREFIX, LIFELINE_PREFIX } from './names.ts';
import type { FullWebhook } from './source.ts';
import { type Entry, hasRoomForCondition, splitWebhook } from './split.ts';
import { LEASES, onlyLeases, touches } from './webhook-rules.ts';

// The smallest split: by the lifeline's condition alone, with Leases apart for their shorter timeout.

/** A request for a Namespace has that as its own namespace. */
const IS_CLUSTER_SCOPED = `!has(request.namespace) || request.namespace == "" || ${resourcesToCel(['namespaces/*'])}`;

function lifelineCondition({ lifelines, drain }: Coverage, rules: readonly WebhookRule[]): string {
  const celOf = (some: Rule[]): string => rulesToCel(some.filter((rule) => touches(rule, rules)));
  const inCluster = celOf(lifelines.flatMap(({ rule, clusterScoped }) => (clusterScoped ? rule : [])));
  const inNamespaces = celOf([
    ...lifelines.flatMap(({ rule, namespaces }) =>
      namespaces.length > 0 ? { ...rule, namespaces: [...namespaces] } : [],
    ),
    ...drain,
  ]);
  return `((${IS_CLUSTER_SCOPED}) ? ${inCluster} : ${inNamespaces})`;
}

/** Of the requests that these rules match, each meets one of the three, but for the controller's own writes. */
function conditionsOf(coverage: Coverage, rules: readonly WebhookRule[]): Record<Entry['role'], string> {
  const exempt = controllerWrites(coverage.ownNamespace);
  const notExempt = coverage.ownNamespace && touches(exempt, rules) ? `!(${rulesToCel([exempt])}) && ` : '';
  const [leases, isLease] = [onlyLeases(rules), resourcesToCel([LEASES])];
  const isLifeline = lifelineCondition(coverage, rules);
  return {
    lease: `${notExempt}${isLease} && ${lifelineCondition(coverage, leases)}`,
    lifeline: `${notExempt}${leases.length > 0 ? `!(${isLease}) && ` : ''}${isLifeline}`,
    ordinary: `!${isLifeline}`,
  };
}

export function halve(webhook: FullWebhook, coverage: Coverage): Entry[] {
  const { rules } = webhook;
  if (!hasRoomForCondition(webhook)) return splitWebhook(webhook, coverage);
  const conditions = conditionsOf(coverage, rules);
  const entry = (prefix: string, role: Entry['role'], own: WebhookRule[]): Entry[] =>
    own.length > 0 ? [{ prefix, role, namespaces: named('NotIn', []), rules: own, condition: conditions[role] }] : [];
  return [
    ...entry(`${LIFELINE_PREFIX}${HALVED_PREFIX}leases.`, 'lease', onlyLeases(rules)),
    ...entry(LIFELINE_PREFIX + HALVED_PREFIX, 'lifeline', rules),
    ...entry(HALVED_PREFIX, 'ordinary', rules),
  ];
}

/** What the chart's admission policy needs in order to halve an engine's webhooks when their owner changes them. */
export function interimAnnotations(engine: EngineConfig, coverage: Coverage, seconds: number): Record<string, string> {
  const conditions = conditionsOf(coverage, [EVERYTHING]);
  return {
    'blackstart.io/service': engine.service ? `${engine.service.namespace}/${engine.service.name}` : '',
    'blackstart.io/except': engine.exceptWebhooks.join(),
    'blackstart.io/seconds': `${seconds}`,
    ...(engine.failurePolicy && { 'blackstart.io/failure-policy': engine.failurePolicy }),
    ...Object.fromEntries(Object.entries(conditions).map(([role, text]) => [`blackstart.io/${role}`, text])),
  };
}
