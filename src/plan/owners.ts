import type { Config } from '../config/config.ts';
import { ENGINE_KINDS } from '../engines/kinds.ts';
import { anyParked } from '../engines/parking.ts';
import type { Configurations } from '../objects/webhooks.ts';
import { inPlaceParts, isDirect, isFailedOver, LIFELINE_PREFIX, routeOf, webhookNameIn } from './names.ts';
import { allPairs, mirrorsIn } from './source.ts';

/** What the name of a webhook that failed open says. Metrics and audit events hold nothing else of it. */
export interface WebhookOwner {
  /** Empty if it is an entry, and it cannot be told whose. */
  engine: string;
  reason: 'proxy-unreachable' | 'engine-unreachable';
  /** False for an engine's own webhook, and for an entry that stands by beside one. */
  isLiveEntry: boolean;
}

/** Goes by the configurations as they are now, so it allows for names that have gone. Undefined if it is no engine's. */
export function webhookOwners(
  config: Config,
  configurations: Configurations,
): (name: string) => WebhookOwner | undefined {
  const engines = new Map<string, string>();
  /** Whether each is live. */
  const entries = new Map<string, boolean>();
  const withEntries = new Set<string>();
  for (const { engine, source } of allPairs(config, configurations.find))
    for (const { name } of source?.webhooks ?? []) engines.set(webhookNameIn(name), engine.name);
  for (const { object, engine = '', source } of mirrorsIn(configurations)) {
    for (const entry of object.webhooks ?? []) {
      engines.set(webhookNameIn(entry.name), engine);
      withEntries.add(webhookNameIn(entry.name));
      entries.set(entry.name, !routeOf(entry)?.standby || anyParked(source));
    }
  }
  const onlyEngine = config.engines.length === 1 ? config.engines[0]?.name : undefined;
  return (name) => {
    const inPlace = inPlaceParts(name);
    const isMarked = Boolean(inPlace) || name.startsWith(LIFELINE_PREFIX) || isDirect({ name });
    const engine =
      inPlace?.engine ??
      engines.get(webhookNameIn(name)) ??
      config.engines.find(({ type }) => ENGINE_KINDS[type].webhookNames?.test(name))?.name ??
      (isMarked ? (onlyEngine ?? '') : undefined);
    if (engine === undefined) return undefined;
    const isEntry = isMarked || withEntries.has(name) || name !== webhookNameIn(name);
    const needsProxy = isEntry && (!isDirect({ name }) || isFailedOver({ name }));
    const reason = needsProxy ? 'proxy-unreachable' : 'engine-unreachable';
    return { engine, reason, isLiveEntry: entries.get(name) ?? isEntry };
  };
}
