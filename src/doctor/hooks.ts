import type { Configuration } from '../kube/configurations.ts';
import { KIND_NAMES, type Webhook, type WebhookConfiguration } from '../kube/objects.ts';
import { isDirect, REACH_CONFIGURATION } from '../mirror/names.ts';
import { asMirror, mirrorOf } from '../mirror/source.ts';
import { compileMatcher, type Matcher } from './matcher.ts';
import type { Snapshot } from './snapshot.ts';

/** One webhook, with the API server's defaults. */
export interface Hook extends Matcher {
  configuration: Configuration;
  webhook: Webhook;
  failsClosed: boolean;
  timeoutSeconds: number;
  /** Set on a mirror's entries. */
  engine?: string;
  /** Set on a mirror's entries, if their source was seen. */
  source?: WebhookConfiguration;
  /** Whether it belongs to a source that has a mirror. */
  mirrored: boolean;
}

export function titleOf({ kind, object }: Configuration): string {
  return `${KIND_NAMES[kind]} ${object.metadata.name}`;
}

/** Whether it is a mirror's entry that calls the proxy, and not the engine itself. */
export function isProxied({ engine, webhook }: Hook): boolean {
  return engine !== undefined && !isDirect(webhook);
}

/** Whether it is yet to be applied, and was not read or dumped from a cluster. */
export function isFromManifest({ object }: Configuration, { server }: Snapshot): boolean {
  return !server && !object.metadata.uid;
}

/** Leaves out the controller's test webhook, which only its own dry runs can meet. */
export function hooksOf(snapshot: Snapshot): Hook[] {
  const namespaces = new Map(snapshot.namespaces.map(({ metadata }) => [metadata.name, metadata.labels]));
  const unlisted = snapshot.complete.has('namespaces') ? {} : undefined;
  const labelsOf = (namespace: string): Record<string, string> | undefined => namespaces.get(namespace) ?? unlisted;
  const { all: configurations, find } = snapshot.configurations;
  return configurations
    .filter(({ object }) => object.metadata.name !== REACH_CONFIGURATION)
    .flatMap((configuration) => {
      const { kind, object } = configuration;
      const { engine, source } = asMirror(configuration, find) ?? {};
      const mirrored = mirrorOf(kind, object.metadata.name, find) !== undefined;
      return (object.webhooks ?? []).map((webhook) => ({
        configuration,
        webhook,
        failsClosed: webhook.failurePolicy !== 'Ignore',
        timeoutSeconds: webhook.timeoutSeconds ?? 10,
        engine,
        source,
        mirrored,
        ...compileMatcher(webhook, { labelsOf, isManifest: isFromManifest(configuration, snapshot) }),
      }));
    });
}
