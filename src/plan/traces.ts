import type { Config } from '../config/config.ts';
import { typeOfSource } from '../engines/kinds.ts';
import { anyParked, isParked, PARKED_KEY } from '../engines/parking.ts';
import type { Configurations, Webhook } from '../objects/webhooks.ts';
import type { WebhookKind } from '../wire/route.ts';
import { isManaged, isOnStandby, proxiedEntries, routeOf, sourceName } from './names.ts';
import { callsEngine, type FoundMirror, isMirror, mirrorOf, mirrorsIn, storedAs } from './source.ts';
import { targetOf } from './target.ts';

/** A source that has a mirror or is parked. Both outlive Blackstart's namespace and its config. */
export interface AdoptedSource {
  /** The name under which `blackstart release` takes it. */
  engine: string;
  kind: WebhookKind;
  name: string;
}

export function adoptedSourcesIn(configurations: Configurations): AdoptedSource[] {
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

/** The name under which commands take a source's engine. */
export function engineOf(configurations: Configurations, kind: WebhookKind, source: string): string {
  return adoptedSourcesIn(configurations).find((each) => each.kind === kind && each.name === source)?.engine ?? source;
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

function wrongAddress({ object }: FoundMirror, { namespace, listen, mirrors }: Config): string | undefined {
  for (const { clientConfig } of proxiedEntries(object)) {
    if (!clientConfig.service) continue;
    const { name, port = 443, namespace: home } = clientConfig.service;
    // A Service of the user's own may stand between a mirror that is kept by hand and the proxy.
    if (!isManaged(object) && home !== namespace) continue;
    if (name !== mirrors.service || home !== namespace)
      return `still calls the Service ${home}/${name}. Release its engine before you change the namespace or config.mirrors.service`;
    if (port !== listen.port && port !== listen.previousPort)
      return `still calls port ${port}. Set config.listen.previousPort to it until the mirrors have moved`;
  }
  return undefined;
}

function leftOut(
  { kind, object, source, inPlace, engine: name }: FoundMirror,
  { engines }: Config,
): string | undefined {
  const advice = `Keep it, or run \`blackstart release ${name}\` first`;
  const called = [name, ...(object.webhooks ?? []).map((entry) => routeOf(entry)?.engine)];
  const dropped = called.find((each) => each && !engines.some((engine) => engine.name === each));
  if (dropped) return `sends writes to engine "${dropped}", which the new config drops. ${advice}`;
  const engine = engines.find((each) => each.name === name);
  if (!engine || !isManaged(object)) return undefined;
  if (!engine.configurations[kind].includes(sourceName(object.metadata.name) ?? ''))
    return `stands in for a source that the new config drops. ${advice}`;
  // In place, a webhook that loses its entries is unparked in the same write.
  if (inPlace) return undefined;
  const lost = source?.webhooks?.find(
    (webhook) => isParked(webhook) && (engine.exceptWebhooks.includes(webhook.name) || !callsEngine(engine, webhook)),
  );
  return lost && `would lose the parked webhook "${lost.name}" to the engine's service or exceptWebhooks. ${advice}`;
}

/** Why a config must not replace the one that these mirrors were made for: each would refuse writes, or enforce nothing. */
export function strandedBy(config: Config, configurations: Configurations): string[] {
  return mirrorsIn(configurations)
    .filter(({ object, source, inPlace }) => inPlace || anyParked(source) || !isOnStandby(object))
    .flatMap((mirror) => {
      const why = leftOut(mirror, config) ?? wrongAddress(mirror, config);
      return why ? `${storedAs(mirror).object.metadata.name} ${why}.` : [];
    });
}

export const TAKE_OUT_PARKING = `Take the expression with the key ${PARKED_KEY} out of the engine's values`;

/** Follows "NAME is". */
export function parkedInValues(engine: string): string {
  return `parked by its engine's values, which turn policy off wherever Blackstart is missing. ${TAKE_OUT_PARKING}, and it stays protected. If it is not in them, run \`blackstart adopt ${engine} --force\`.`;
}
