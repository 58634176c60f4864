import type { KubeApi } from '../kube/api.ts';
import { configurationsPath } from '../objects/kinds.ts';
import { canonical, type WebhookConfiguration } from '../objects/webhooks.ts';
import { EMPTIED_ANNOTATION, MANAGED_LABELS, TARGET_ANNOTATION } from '../plan/names.ts';
import type { ProxyTarget } from '../plan/target.ts';
import type { WebhookKind } from '../wire/route.ts';

const OURS = /^blackstart\.io\//;

function merged(live: Record<string, string> = {}, wanted: Record<string, string> = {}): Record<string, string> {
  return { ...Object.fromEntries(Object.entries(live).filter(([key]) => !OURS.test(key))), ...wanted };
}

/** A planned mirror, with the marks of one that the controller keeps. */
export function stamped(
  wanted: WebhookConfiguration,
  live: WebhookConfiguration | undefined,
  target: ProxyTarget,
): WebhookConfiguration {
  const annotations: Record<string, string> = {
    ...wanted.metadata.annotations,
    [TARGET_ANNOTATION]: JSON.stringify(target),
  };
  const emptiedAt = live?.webhooks?.length
    ? new Date().toISOString()
    : live?.metadata.annotations?.[EMPTIED_ANNOTATION];
  if (!wanted.webhooks?.length && emptiedAt) annotations[EMPTIED_ANNOTATION] = emptiedAt;
  return {
    ...wanted,
    metadata: { ...wanted.metadata, annotations, labels: { ...wanted.metadata.labels, ...MANAGED_LABELS } },
  };
}

/** Writes a configuration if it differs from the live one, keeping other tools' labels and annotations. */
export async function writeConfiguration(
  api: KubeApi,
  kind: WebhookKind,
  wanted: WebhookConfiguration,
  live?: WebhookConfiguration,
): Promise<boolean> {
  const metadata = {
    ...live?.metadata,
    name: wanted.metadata.name,
    labels: merged(live?.metadata.labels, wanted.metadata.labels),
    annotations: merged(live?.metadata.annotations, wanted.metadata.annotations),
  };
  if (live && canonical([metadata, wanted.webhooks ?? []]) === canonical([live.metadata, live.webhooks ?? []]))
    return false;
  await api.save(configurationsPath(kind), { ...live, ...wanted, metadata });
  return true;
}
