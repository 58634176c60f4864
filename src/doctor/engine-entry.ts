import { unique } from '../collections.ts';
import { ENGINE_DEFAULTS, type EngineType } from '../config/engine-types.ts';
import type { Configuration } from '../kube/configurations.ts';
import { WEBHOOK_KINDS, type Webhook, type WebhookKind } from '../kube/objects.ts';
import { typeOfSource } from '../mirror/traces.ts';
import { Components } from './boot/components.ts';
import type { Snapshot } from './snapshot.ts';

export type Service = NonNullable<Webhook['clientConfig']['service']>;

/** An engine as the config file spells it, with nothing that its type would fill in. */
export interface EngineEntry {
  name: string;
  type?: EngineType;
  service?: { namespace: string; name: string; port?: number };
  deployment?: string;
  settingsConfigMap?: string;
  configurations?: Partial<Record<WebhookKind, string[]>>;
  exceptWebhooks?: string[];
}

export function addressOf({ namespace, name, port = 443 }: Pick<Service, 'namespace' | 'name' | 'port'>): string {
  return `${namespace}/${name}${port === 443 ? '' : `:${port}`}`;
}

function calls({ clientConfig }: Webhook, service: Service): boolean {
  return clientConfig.service !== undefined && addressOf(clientConfig.service) === addressOf(service);
}

/** Gatekeeper's chart can rename its configurations, but not the webhooks in them. */
function typeOf({ object }: Configuration): EngineType | undefined {
  const isGatekeeper = object.webhooks?.some(({ name }) => /^(validation|mutation)\.gatekeeper\.sh$/.test(name));
  return isGatekeeper ? 'gatekeeper' : typeOfSource(object.metadata.name);
}

/** Kyverno parks both of its sources at once, so it keeps its type's list even if only one of them is in the way. */
function sourcesFor(type: EngineType, sources: readonly Configuration[]): Pick<EngineEntry, 'configurations'> {
  const defaults = ENGINE_DEFAULTS[type];
  if (sources.every(({ kind, object }) => defaults[kind].includes(object.metadata.name))) return {};
  const lists = WEBHOOK_KINDS.map((kind) => {
    const names = sources.filter((each) => each.kind === kind).map(({ object }) => object.metadata.name);
    return [kind, unique([...(type === 'kyverno' ? defaults[kind] : []), ...names])] as const;
  });
  return { configurations: Object.fromEntries(lists.filter(([, names]) => names.length > 0)) };
}

function renamedParts(type: EngineType, service: Service, snapshot: Snapshot): Partial<EngineEntry> {
  const { kind, metadata } = new Components(snapshot).behind({ service })?.workload ?? {};
  const deployment = kind === 'Deployment' ? metadata?.name : undefined;
  // Kyverno's chart names its ConfigMap after the release, and its Service the same with this suffix.
  const settingsConfigMap = service.name.replace(/-svc$/, '');
  return {
    ...(deployment && deployment !== ENGINE_DEFAULTS[type].deployment && { deployment }),
    ...(type === 'kyverno' && settingsConfigMap !== 'kyverno' && { settingsConfigMap }),
  };
}

/** The engine that stands for the server behind a Service, with these sources. Its name is yet to be made unique. */
export function engineEntry(service: Service, sources: readonly Configuration[], snapshot: Snapshot): EngineEntry {
  const type = sources.map(typeOf).find(Boolean) ?? 'generic';
  const defaults = ENGINE_DEFAULTS[type];
  const { namespace, name, port = 443 } = service;
  const usual = defaults.service && addressOf(defaults.service) === addressOf(service);
  const strangers = sources.flatMap(({ object }) => object.webhooks?.filter((each) => !calls(each, service)) ?? []);
  const exceptWebhooks = unique([...defaults.exceptWebhooks, ...strangers.map((each) => each.name)]);
  return {
    ...(type === 'generic' ? { name } : { name: type, type }),
    ...(!usual && { service: { namespace, name, ...(port !== 443 && { port }) } }),
    ...(type !== 'generic' && renamedParts(type, service, snapshot)),
    ...sourcesFor(type, sources),
    ...(exceptWebhooks.length > defaults.exceptWebhooks.length && { exceptWebhooks }),
  };
}
