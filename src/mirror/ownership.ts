import type { EngineConfig } from '../config/config.ts';
import { ENGINE_DEFAULTS } from '../config/engine-types.ts';
import type { Configuration } from '../kube/configurations.ts';
import type { Webhook } from '../kube/objects.ts';
import { callsEngine, managedWebhooks, type Pair } from './source.ts';

/** A Service has one address, whether it is given by reference or by its name in the cluster's DNS. */
export function addressOf({ url, service }: Webhook['clientConfig']): string {
  if (service) return `the Service ${service.namespace}/${service.name}`;
  if (!url) return 'no address';
  const { hostname, origin } = new URL(url);
  const [name, namespace, zone] = hostname.split('.');
  return zone === 'svc' ? `the Service ${namespace}/${name}` : origin;
}

/** Whom a webhook calls, in words that are the same for the same server. */
export function serverOf({ clientConfig }: Webhook): string {
  return addressOf(clientConfig);
}

export function engineServer({ url, service }: EngineConfig): string {
  return addressOf({ url, service });
}

/** A no proves nothing where either side has a URL, since one server can have several names. */
export function surelyCalls(engine: EngineConfig, webhook: Webhook): boolean {
  const usual = engine.url ? ENGINE_DEFAULTS[engine.type].service : undefined;
  return [engineServer(engine), usual && addressOf({ service: usual })].includes(serverOf(webhook));
}

/** The webhooks of a source that another server answers. A URL is another server's if it stands beside the engine's address. */
export function strangersIn(pair: Pair): Webhook[] {
  const { engine } = pair;
  const webhooks = managedWebhooks(pair);
  const hasOwn = webhooks.some((webhook) => surelyCalls(engine, webhook));
  return webhooks.filter((webhook) => !callsEngine(engine, webhook) || (hasOwn && !surelyCalls(engine, webhook)));
}

export function lists(engine: EngineConfig, { kind, name }: Pick<Pair, 'kind' | 'name'>): boolean {
  return engine.configurations[kind].includes(name);
}

export function serversOf({ object }: Configuration): string[] {
  return [...new Set(object.webhooks?.map(serverOf))];
}

/**
 * The engine of each configuration that shows whose it is: the config lists it, it calls the engine's address, or it
 * calls only what one that is listed calls. The first of `engines` wins.
 */
export function ownersOf<Each extends Configuration>(
  configurations: readonly Each[],
  engines: readonly EngineConfig[],
): Map<Each, EngineConfig> {
  const isListed = (engine: EngineConfig, { kind, object }: Each): boolean =>
    lists(engine, { kind, name: object.metadata.name });
  const isSibling = (engine: EngineConfig, { object: { webhooks = [] } }: Each): boolean => {
    const servers = configurations.filter((each) => isListed(engine, each)).map(serversOf);
    const isShared = (webhook: Webhook): boolean =>
      callsEngine(engine, webhook) && servers.some(([only, other]) => !other && only === serverOf(webhook));
    return webhooks.length > 0 && webhooks.every(isShared);
  };
  const owners = new Map<Each, EngineConfig>();
  for (const each of configurations) {
    const owner =
      engines.find((engine) => isListed(engine, each)) ??
      engines.find((engine) => each.object.webhooks?.some((webhook) => surelyCalls(engine, webhook))) ??
      engines.find((engine) => isSibling(engine, each));
    if (owner) owners.set(each, owner);
  }
  return owners;
}
