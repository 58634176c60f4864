import type { Webhook, WebhookKind } from '../kube/objects.ts';
import { SOURCE_HASH_ANNOTATION } from './names.ts';
import { isParked } from './parking.ts';
import { callsEngine, managedWebhooks, type Pair, sourceHash } from './source.ts';

export const SOURCE_PROBLEMS = ['unparked', 'unmirrored', 'stale'] as const;
export type SourceProblem = (typeof SOURCE_PROBLEMS)[number];

export interface SourceStatus {
  engine: string;
  kind: WebhookKind;
  name: string;
  exists: boolean;
  mirrored: boolean;
  /** Each with its consequence, in words. */
  problems: Partial<Record<SourceProblem, string>>;
}

export function mirrorIsCurrent(pair: Pair): boolean {
  return pair.mirror?.metadata.annotations?.[SOURCE_HASH_ANNOTATION] === sourceHash(pair);
}

function names(webhooks: Webhook[]): string {
  return webhooks.map(({ name }) => name).join(', ');
}

export function assess(pair: Pair): SourceStatus {
  const { engine, kind, name, source, mirror } = pair;
  const webhooks = managedWebhooks(pair);
  const unparked = webhooks.filter((webhook) => !isParked(webhook));
  const uncovered = webhooks.filter((webhook) => isParked(webhook) && !(mirror && callsEngine(engine, webhook)));
  const problems: SourceStatus['problems'] = {};
  if (unparked.length > 0) problems.unparked = `not parked, so it can still block a cold start: ${names(unparked)}`;
  if (uncovered.length > 0)
    problems.unmirrored = `parked with no mirror, so POLICY IS NOT ENFORCED: ${names(uncovered)}`;
  if (source && mirror && !mirrorIsCurrent(pair))
    problems.stale = 'the mirror is behind its source, so policies may be skipped';
  return { engine: engine.name, kind, name, exists: source !== undefined, mirrored: mirror !== undefined, problems };
}
