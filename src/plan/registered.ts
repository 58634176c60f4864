import { type ClusterFacts, compileMatcher, type Matcher } from '../admission/match.ts';
import type { ProxyRoute, RegisteredWebhook } from '../admission/outcome.ts';
import { isParked } from '../engines/parking.ts';
import type { Webhook } from '../objects/webhooks.ts';
import { CONDITION_NAME } from './names.ts';

const NEVER: Matcher = { matches: () => false, mayMatchIn: () => false };

/** A parked webhook matches nothing, since nothing carries the parking label. */
export function registered(webhook: Webhook, facts?: ClusterFacts, route?: ProxyRoute): RegisteredWebhook {
  // After its first line, an entry's own condition is never true, and only passes on the errors of the others.
  const matchConditions = webhook.matchConditions?.map(({ name, expression }) => ({
    name,
    expression: name === CONDITION_NAME ? (expression.split('\n')[0] as string) : expression,
  }));
  return { webhook, route, ...(isParked(webhook) ? NEVER : compileMatcher({ ...webhook, matchConditions }, facts)) };
}
