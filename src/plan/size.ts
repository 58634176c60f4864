import type { Webhook, WebhookConfiguration } from '../objects/webhooks.ts';
import { sourceIn } from './in-place.ts';
import type { FullWebhook } from './source.ts';
import { conditionsFor, type Entry } from './split.ts';

/** etcd refuses an object of 1.5 MiB. The rest is for annotations, and for what other managers' fields add. */
const MOST_BYTES = 1_400_000;
/** What a webhook's managed fields take beyond the JSON keys that etcd does not store, and an entry's longer name and path. */
const OVERHEAD_BYTES = 400;
/** Of the CA that the controller issues, in base64. */
export const USUAL_CA_LENGTH = 1600;

function bytesOf({ clientConfig, ...rest }: Webhook, caLength = 0): number {
  const { caBundle = '', ...address } = clientConfig;
  return JSON.stringify([rest, address]).length + 0.75 * Math.max(caBundle.length, caLength) + OVERHEAD_BYTES;
}

/** The same whomever the entry calls, so that neither standby nor failover decides whether a plan fits. */
export function bytesOfEntry(entry: Entry, source: FullWebhook, proxyCaLength: number): number {
  const webhook = { ...source, rules: entry.rules, matchConditions: conditionsFor(entry, source) };
  return bytesOf(webhook, proxyCaLength) + (entry.namespaces.values ?? []).join('...').length;
}

/** For one engine's entries: in a mirror, or in a configuration that this many engines share. */
export function roomIn(stored: WebhookConfiguration | undefined, engines: number): number {
  if (!stored) return MOST_BYTES;
  const { webhooks = [], metadata } = sourceIn(stored);
  const annotations = Object.entries(metadata.annotations ?? {}).filter(([key]) => !key.includes('.blackstart.io/'));
  const taken = webhooks.reduce(
    (sum, { objectSelector: _, ...each }) => sum + bytesOf(each),
    annotations.join().length,
  );
  return (MOST_BYTES - taken) / engines;
}
