import type { Config, EngineConfig } from '../config/config.ts';
import { isParked } from '../engines/parking.ts';
import { canonical, pathOf, type Webhook } from '../objects/webhooks.ts';
import type { WebhookKind } from '../wire/route.ts';
import { keptByController, type MirrorPlan, planMirrors } from './mirrors.ts';
import { hasFailedOver, hasStandbyEntry, isDirect, skipsProxy } from './names.ts';
import { managedWebhooks, normalize, type Pair, unenforcedWebhooks } from './source.ts';
import { targetOf } from './target.ts';

export const SOURCE_PROBLEMS = ['unparked', 'unmirrored', 'stale'] as const;
export type SourceProblem = (typeof SOURCE_PROBLEMS)[number];

export interface SourceStatus {
  engine: string;
  kind: WebhookKind;
  name: string;
  exists: boolean;
  mirrored: boolean;
  /** Whether its entries are inside it, and not in a mirror of their own. */
  inPlace: boolean;
  /** Whether the mirror has entries that are on standby. */
  standby: boolean;
  /** The route that the mirror has now: `covered` if some requests skip a proxy that works. */
  route: EngineConfig['route'];
  /** Whether the proxy's entries call the engine, because the proxy is away. */
  failover: boolean;
  /** Each with its consequence, in words. */
  problems: Partial<Record<SourceProblem, string>>;
}

/** A mirror that is kept by hand has no record of its target, so any will do. */
const ANY_TARGET = { url: 'https://proxy.invalid', caBundle: '' };

function isCurrent(pair: Pair, plan: MirrorPlan): boolean {
  const target = targetOf(pair.mirror);
  const comparable = (entries: Webhook[] = []): string =>
    canonical(
      entries.map((entry) => ({
        ...normalize(entry, pair.kind),
        objectSelector: entry.objectSelector,
        clientConfig: target || isDirect(entry) ? entry.clientConfig : pathOf(entry),
      })),
    );
  return comparable(pair.mirror?.webhooks) === comparable(plan.mirrorOf(pair, target ?? ANY_TARGET).webhooks);
}

function names(webhooks: Webhook[]): string {
  return webhooks.map(({ name }) => name).join(', ');
}

/** Those that can still block a cold start. In place, one that matches nothing has no entries and so is never parked. */
export function unparkedWebhooks(pair: Pair): Webhook[] {
  return managedWebhooks(pair).filter((webhook) => !isParked(webhook) && (!pair.inPlace || webhook.rules?.length));
}

function statusOf(pair: Pair, plan: MirrorPlan): SourceStatus {
  const { engine, kind, name, source, mirror, inPlace } = pair;
  const unparked = unparkedWebhooks(pair);
  const uncovered = unenforcedWebhooks(pair);
  const standby = hasStandbyEntry(mirror);
  const problems: SourceStatus['problems'] = {};
  if (unparked.length > 0) problems.unparked = `not parked, so it can still block a cold start: ${names(unparked)}`;
  if (uncovered.length > 0)
    problems.unmirrored = `parked with no mirror, so POLICY IS NOT ENFORCED: ${names(uncovered)}`;
  if (source && mirror && !isCurrent(pair, plan)) {
    if (inPlace)
      problems.stale = "its entries are not the controller's plan. Policy is in force, but rules may not apply";
    else if (unparked.length > 0 || !standby)
      problems.stale = 'the mirror is behind its source, so policies may be skipped';
    else problems.stale = 'the mirror is still on standby, so nothing is checked while the proxy is unreachable';
  }
  return {
    engine: engine.name,
    kind,
    name,
    exists: source !== undefined,
    mirrored: mirror !== undefined,
    inPlace: inPlace !== undefined,
    standby,
    route: skipsProxy(mirror) ? 'covered' : 'all',
    failover: hasFailedOver(mirror),
    problems,
  };
}

/** Give it the pairs of every engine, since mirrors are planned together. */
export function assess(
  pairs: readonly Pair[],
  config: Config,
  plan = planMirrors(pairs, config, keptByController),
): SourceStatus[] {
  return pairs.map((pair) => statusOf(pair, plan));
}

/** Assesses again only when the config or an object has been replaced. Planning a thousand webhooks would slow each scrape. */
export function rememberingAssess(): (pairs: readonly Pair[], config: Config) => SourceStatus[] {
  let last: { basis: unknown[]; statuses: SourceStatus[] } = { basis: [], statuses: [] };
  return (pairs, config) => {
    const basis = [config, ...pairs.flatMap(({ source, mirror }) => [source, mirror])];
    if (basis.length !== last.basis.length || basis.some((each, index) => each !== last.basis[index]))
      last = { basis, statuses: assess(pairs, config) };
    return last.statuses;
  };
}
