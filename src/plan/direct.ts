import { isParked, PARKED_KEY } from '../engines/parking.ts';
import { requirementsOf, type Webhook } from '../objects/webhooks.ts';
import { FAILOVER_PREFIX, hasStandbyEntry, LIFELINE_FAILOVER_PREFIX, LIFELINE_PREFIX } from './names.ts';
import { mirroredWebhooks } from './restore.ts';
import type { FullWebhook, Pair } from './source.ts';
import type { Entry } from './split.ts';
import { splitOffConnect } from './webhook-rules.ts';

/** Why a source webhook's requests must all go through the proxy, whatever the route. */
export function whyNotDirect({ engine, kind, inPlace }: Pair, webhook: Webhook): string | undefined {
  const { service, caBundle } = webhook.clientConfig;
  if (!engine.service || !service) return 'a mirror may call only a Service, and this is called by a URL';
  if (!caBundle) return 'it has no caBundle to copy. Read it from the cluster, once the engine has filled that in';
  if (kind === 'mutating' && !inPlace && !isParked(webhook))
    return 'it is not parked, so each write would be mutated twice';
  return undefined;
}

/**
 * A source that is parked by label still mutates an object that has it, so a direct entry must leave those out. The
 * object of a CONNECT has no labels, and passes no selector at all.
 */
export function sparingLabelled(entry: Entry, { objectSelector }: FullWebhook): Entry[] {
  if (!entry.direct) return [entry];
  const { apart, rest } =
    requirementsOf(objectSelector).length > 0 ? { apart: [], rest: entry.rules } : splitOffConnect(entry.rules);
  return [
    { ...entry, rules: rest, objects: { key: PARKED_KEY, operator: 'DoesNotExist' } },
    { ...entry, prefix: `${entry.prefix}connect.`, rules: apart },
  ].filter(({ rules }) => rules.length > 0);
}

/** The same entry, calling the engine. It keeps its role, so a lifeline still admits when that call fails. */
export function failedOver(entry: Entry): Entry {
  if (entry.direct) return entry;
  const prefix =
    entry.role === 'ordinary'
      ? FAILOVER_PREFIX + entry.prefix
      : entry.prefix.replace(LIFELINE_PREFIX, LIFELINE_FAILOVER_PREFIX);
  return { ...entry, prefix, direct: true };
}

/** Where a live mirror's entries would call the engine itself. A mirror on standby leaves that to its source. */
export function directAddress(pair: Pair): Webhook['clientConfig'] | undefined {
  if (!pair.mirror?.webhooks?.length || hasStandbyEntry(pair.mirror)) return undefined;
  return mirroredWebhooks(pair).find((webhook) => isParked(webhook) && !whyNotDirect(pair, webhook))?.clientConfig;
}
