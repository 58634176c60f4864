import type { KubeApi } from '../kube/api.ts';
import { configurationsPath, type WebhookConfiguration, type WebhookKind } from '../kube/objects.ts';
import { canonical } from '../mirror/source.ts';

const OURS = /^blackstart\.io\//;

function merged(live: Record<string, string> = {}, wanted: Record<string, string> = {}): Record<string, string> {
  return { ...Object.fromEntries(Object.entries(live).filter(([key]) => !OURS.test(key))), ...wanted };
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
