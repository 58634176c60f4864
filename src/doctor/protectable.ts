import { sourceName } from '../mirror/names.ts';
import { hasRoomForCondition } from '../mirror/split.ts';
import { addressOf } from './engine-entry.ts';
import type { Hook } from './hooks.ts';
import { findService } from './lookup.ts';
import { rewriterOf } from './registrars.ts';
import type { Snapshot } from './snapshot.ts';

/** Why Blackstart cannot stand in front of a webhook, if it cannot. */
export function whyNotProtectable({ webhook, configuration }: Hook, snapshot: Snapshot): string | undefined {
  const { service } = webhook.clientConfig;
  if (!service)
    return 'it is called by a URL. If that leads outside the cluster, it needs no protection. If not, add an engine with `url` and `caFile` by hand';
  if (!findService(snapshot, service) && snapshot.server && snapshot.complete.has('services'))
    return `its Service ${addressOf(service)} does not exist. Install its server again, or delete the webhook configuration`;
  if (sourceName(configuration.object.metadata.name) !== undefined)
    return 'its name ends in -blackstart, which is kept for mirrors. Rename it';
  if (!hasRoomForCondition(webhook))
    return 'a lifeline needs room for one more matchCondition. Give the webhook fewer than 64';
  const rewriter = rewriterOf(configuration);
  return (
    rewriter && `${rewriter} rewrites it, which would undo parking. Narrow the webhook in that tool's own settings`
  );
}
