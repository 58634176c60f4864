import type { Config } from '../config/config.ts';
import type { ServiceRef } from '../engines/types.ts';
import { orNothing } from '../errors.ts';
import { toBase64 } from '../objects/kinds.ts';
import type { Configurations, Webhook, WebhookConfiguration } from '../objects/webhooks.ts';
import { ADMIN_SUBJECT, type PathKey, secretFor } from '../wire/secret.ts';
import { TARGET_ANNOTATION } from './names.ts';
import { mirrorsIn } from './source.ts';

/** How the API server reaches the proxy. `caBundle` is base64. Without a key, paths carry no secret. */
export type ProxyTarget = { caBundle: string; key?: PathKey } & ({ service: ServiceRef } | { url: string });

export function clientConfigFor(target: ProxyTarget, path: string): Webhook['clientConfig'] {
  const { caBundle } = target;
  if ('url' in target) return { url: target.url.replace(/\/+$/, '') + path, caBundle };
  return { service: { ...target.service, path }, caBundle };
}

/** The Service's port is the listener's own, so that a new port is a change that can be tested before it is used. */
export function serviceTarget({ namespace, mirrors, listen }: Config, caPem: string): ProxyTarget {
  return { service: { namespace, name: mirrors.service, port: listen.port }, caBundle: toBase64(caPem) };
}

/** The target that the controller last gave a mirror. */
export function targetOf(mirror: WebhookConfiguration | undefined): ProxyTarget | undefined {
  const target = orNothing(() => JSON.parse(mirror?.metadata.annotations?.[TARGET_ANNOTATION] ?? ''));
  return target?.service ? target : undefined;
}

/** The keys that sign the paths of these configurations, the newest first. */
export function keysIn(configurations: Configurations): PathKey[] {
  return mirrorsIn(configurations)
    .flatMap(({ object }) => targetOf(object)?.key ?? [])
    .filter(({ serial, value }) => Number.isSafeInteger(serial) && typeof value === 'string')
    .sort((a, b) => b.serial - a.serial);
}

/** Lets whoever may read the mirrors read the names on the proxy's admin port. Undefined until they have a key. */
export function adminSecret(configurations: Configurations, otherwise?: PathKey): string | undefined {
  const key = keysIn(configurations)[0] ?? otherwise;
  return key && secretFor(key, ADMIN_SUBJECT);
}
