import { hasReadyEndpoint, SERVICE_NAME_LABEL } from '../objects/endpoints.ts';
import type { Slim } from '../objects/schema.ts';
import type { Webhook } from '../objects/webhooks.ts';
import { addressOf } from '../plan/fidelity.ts';
import { engineAddress } from './graph.ts';
import type { Hook } from './hooks.ts';
import { findService, type Snapshot, within } from './snapshot.ts';

/** What answers a webhook. */
export interface WebhookServer {
  /** In words, which are the same for the same server. */
  address: string;
  clientConfig: Webhook['clientConfig'];
}

/** The one that it calls comes first, and its engine last. They differ only for an entry that calls the proxy. */
export function serversBehind(hook: Hook, snapshot: Snapshot): WebhookServer[] {
  const engine = hook.route && engineAddress(hook, snapshot);
  return [hook.webhook.clientConfig, ...(engine?.service || engine?.url ? [engine] : [])].map((clientConfig) => ({
    address: addressOf(clientConfig),
    clientConfig,
  }));
}

export function distinctServers(hooks: readonly Hook[], snapshot: Snapshot): WebhookServer[] {
  const all = hooks.flatMap((hook) => serversBehind(hook, snapshot));
  return [...new Map(all.map((server) => [server.address, server])).values()];
}

/** A Service from a manifest has no endpoints yet. */
export function isUnserved({ metadata }: Slim<'services'>, { server, complete, endpointslices }: Snapshot): boolean {
  if (!complete.has('endpointslices') || !(server || metadata.uid)) return false;
  const isOwn = ({ metadata: { labels } }: Slim<'endpointslices'>) => labels[SERVICE_NAME_LABEL] === metadata.name;
  return !hasReadyEndpoint(within(endpointslices, metadata.namespace).filter(isOwn));
}

/** `gone` is a Service that does not exist, and so never comes back by itself. */
export type ServerState = 'up' | 'unknown' | 'down' | 'gone';

export function stateOf({ address, clientConfig }: WebhookServer, snapshot: Snapshot): ServerState {
  const service = clientConfig.service && findService(snapshot, clientConfig.service);
  if (clientConfig.service && !service && snapshot.complete.has('services')) return 'gone';
  if (service && service.spec.type !== 'ExternalName' && isUnserved(service, snapshot)) return 'down';
  const probe = snapshot.probes.get(address);
  return probe === 'unreachable' ? 'down' : (probe ?? 'up');
}
