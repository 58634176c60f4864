import type { Config } from '../config/config.ts';
import type { Configurations } from '../kube/configurations.ts';
import { isManaged, isOnStandby, proxiedEntries, routeOf, sourceName } from './names.ts';
import { anyParked, isParked } from './parking.ts';
import { callsEngine, type FoundMirror, mirrorsIn } from './source.ts';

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

function leftOut({ kind, object, source, engine: name }: FoundMirror, { engines }: Config): string | undefined {
  const advice = `Keep it, or run \`blackstart release ${name}\` first`;
  const called = [name, ...(object.webhooks ?? []).map((entry) => routeOf(entry)?.engine)];
  const dropped = called.find((each) => each && !engines.some((engine) => engine.name === each));
  if (dropped) return `sends writes to engine "${dropped}", which the new config drops. ${advice}`;
  const engine = engines.find((each) => each.name === name);
  if (!engine || !isManaged(object)) return undefined;
  if (!engine.configurations[kind].includes(sourceName(object.metadata.name) ?? ''))
    return `stands in for a source that the new config drops. ${advice}`;
  const lost = source?.webhooks?.find(
    (webhook) => isParked(webhook) && (engine.exceptWebhooks.includes(webhook.name) || !callsEngine(engine, webhook)),
  );
  return lost && `would lose the parked webhook "${lost.name}" to the engine's service or exceptWebhooks. ${advice}`;
}

/** Why a config must not replace the one that these mirrors were made for: each would refuse writes, or enforce nothing. */
export function strandedBy(config: Config, configurations: Configurations): string[] {
  return mirrorsIn(configurations)
    .filter(({ object, source }) => anyParked(source) || !isOnStandby(object))
    .flatMap((mirror) => {
      const why = leftOut(mirror, config) ?? wrongAddress(mirror, config);
      return why ? `${mirror.object.metadata.name} ${why}.` : [];
    });
}
