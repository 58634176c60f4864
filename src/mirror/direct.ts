import type { Config } from '../config/config.ts';
import type { Webhook } from '../kube/objects.ts';
import { requirementsOf } from '../kube/webhook-match.ts';
import { hasStandbyEntry, isDirect, PARKED_KEY } from './names.ts';
import { isParked } from './parking.ts';
import { type FullWebhook, type Pair, proxiedWebhooks } from './source.ts';
import type { Entry } from './split.ts';
import { splitOffConnect } from './split-off.ts';

/** Why a source webhook's requests must all go through the proxy, whatever the route. */
export function whyNotDirect({ engine, kind }: Pair, webhook: Webhook): string | undefined {
  const { service, caBundle } = webhook.clientConfig;
  if (!engine.service || !service) return 'a mirror may call only a Service, and this is called by a URL';
  if (!caBundle) return 'it has no caBundle to copy. Read it from the cluster, once the engine has filled that in';
  if (kind === 'mutating' && !isParked(webhook)) return 'it is not parked, so each write would be mutated twice';
  return undefined;
}

/**
 * A parked source still mutates an object that has the parking label, so a direct entry must leave those out. The
 * object of a CONNECT has no labels, and passes no selector at all.
 */
export function sparingLabelled(entry: Entry, { objectSelector }: FullWebhook): Entry[] {
  if (entry.role !== 'direct') return [entry];
  const { apart, rest } =
    requirementsOf(objectSelector).length > 0 ? { apart: [], rest: entry.rules } : splitOffConnect(entry.rules);
  return [
    { ...entry, rules: rest, objects: { key: PARKED_KEY, operator: 'DoesNotExist' } },
    { ...entry, prefix: `${entry.prefix}connect.`, rules: apart },
  ].filter(({ rules }) => rules.length > 0);
}

/**
 * The address that a live mirror would begin to call under `covered`. Since parking, nothing has shown that the API
 * server can still reach it. A mirror that is on standby has its source to show that.
 */
export function untriedAddress(pair: Pair, { mirrors }: Config): Webhook['clientConfig'] | undefined {
  const entries = pair.mirror?.webhooks ?? [];
  if (mirrors.route !== 'covered' || entries.length === 0 || entries.some(isDirect) || hasStandbyEntry(pair.mirror))
    return undefined;
  return proxiedWebhooks(pair).find((webhook) => isParked(webhook) && !whyNotDirect(pair, webhook))?.clientConfig;
}
