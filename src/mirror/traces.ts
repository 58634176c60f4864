import { ENGINE_DEFAULTS, ENGINE_TYPES, type EngineType } from '../config/engine-types.ts';
import type { Configurations } from '../kube/configurations.ts';
import { WEBHOOK_KINDS, type Webhook, type WebhookKind } from '../kube/objects.ts';
import { proxiedEntries, sourceName } from './names.ts';
import { anyParked } from './parking.ts';
import { isMirror, mirrorOf, mirrorsIn } from './source.ts';
import { targetOf } from './target.ts';

/** A source that has a mirror or is parked. Both outlive Blackstart's namespace and its config. */
export interface Trace {
  /** The name under which `blackstart release` takes it. */
  engine: string;
  kind: WebhookKind;
  name: string;
}

/** The type whose chart installs a configuration of this name. */
export function typeOfSource(name: string): EngineType | undefined {
  return ENGINE_TYPES.find((type) => WEBHOOK_KINDS.some((kind) => ENGINE_DEFAULTS[type][kind].includes(name)));
}

export function tracesIn(configurations: Configurations): Trace[] {
  const mirrored = mirrorsIn(configurations).flatMap(({ kind, object, engine }) => {
    const name = sourceName(object.metadata.name);
    return name ? { engine: engine ?? typeOfSource(name) ?? name, kind, name } : [];
  });
  const parked = configurations.all
    .filter(({ object }) => anyParked(object) && !isMirror(object))
    .map(({ kind, object }) => ({ kind, name: object.metadata.name }))
    .filter(({ kind, name }) => !mirrorOf(kind, name, configurations.find))
    .map(({ kind, name }) => {
      const type = typeOfSource(name);
      const sibling = type && mirrored.find((each) => typeOfSource(each.name) === type);
      return { engine: sibling?.engine ?? type ?? name, kind, name };
    });
  return [...mirrored, ...parked];
}

export function releaseCommand(configurations: Configurations, kind: WebhookKind, source: string): string {
  const trace = tracesIn(configurations).find((each) => each.kind === kind && each.name === source);
  return `blackstart release ${trace?.engine ?? source}`;
}

/** Where the mirrors say that Blackstart runs. Undefined if there are none. */
export function installedIn(configurations: Configurations): string | undefined {
  const mirrors = mirrorsIn(configurations);
  if (mirrors.length === 0) return undefined;
  const services = mirrors.flatMap(({ object }) => {
    // In failover no entry calls the proxy.
    const address: Webhook['clientConfig'] | undefined = proxiedEntries(object)[0]?.clientConfig ?? targetOf(object);
    return address?.service ?? [];
  });
  return services[0]?.namespace ?? 'blackstart';
}
