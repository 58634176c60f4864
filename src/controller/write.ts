import type { KubeApi } from '../kube/api.ts';
import { configurationsPath } from '../objects/kinds.ts';
import { canonical, type WebhookConfiguration } from '../objects/webhooks.ts';
import { DIGEST_ANNOTATION, EMPTIED_ANNOTATION, MANAGED_LABELS, TARGET_ANNOTATION } from '../plan/names.ts';
import { type Pair, sourceDigest } from '../plan/source.ts';
import type { ProxyTarget } from '../plan/target.ts';
import type { WebhookKind } from '../wire/route.ts';
import type { Context } from './view.ts';

const OURS = /^blackstart\.io\//;

function merged(live: Record<string, string> = {}, wanted: Record<string, string> = {}): Record<string, string> {
  return { ...Object.fromEntries(Object.entries(live).filter(([key]) => !OURS.test(key))), ...wanted };
}

/** A planned mirror, with the marks of one that the controller keeps. `before` is what it replaces. */
export function stamped(
  { source, mirror, inPlace }: Pair,
  wanted: WebhookConfiguration,
  target: ProxyTarget,
  before = mirror,
): WebhookConfiguration {
  const annotations: Record<string, string> = {
    ...wanted.metadata.annotations,
    [TARGET_ANNOTATION]: JSON.stringify(target),
    ...(!inPlace && { [DIGEST_ANNOTATION]: source ? sourceDigest(source) : 'none' }),
  };
  const emptiedAt = before?.webhooks?.length
    ? new Date().toISOString()
    : before?.metadata.annotations?.[EMPTIED_ANNOTATION];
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

export async function removeMirror(
  { api, log }: Pick<Context, 'api' | 'log'>,
  kind: WebhookKind,
  { metadata }: WebhookConfiguration,
  why: string,
): Promise<void> {
  await api.delete(configurationsPath(kind, metadata.name));
  log.info({ mirror: metadata.name }, `removed a mirror, because ${why}`);
}
