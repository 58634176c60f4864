import type { Config, EngineConfig } from '../config/config.ts';
import { engineNamed, warn } from '../config/load.ts';
import { UserError } from '../errors.ts';
import type { Configuration } from '../kube/configurations.ts';
import { readManifests } from '../kube/input.ts';
import { parseAs, readWebhookConfiguration } from '../kube/manifests.ts';
import { sourceInWords, strangerInWords } from '../mirror/fidelity.ts';
import { lists, ownersOf, serversOf, strangersIn, surelyCalls } from '../mirror/ownership.ts';
import { callsEngine, canonical, isMirror, managedWebhooks, normalize, type Pair } from '../mirror/source.ts';
import { printable } from '../text.ts';

interface Found extends Configuration {
  name: string;
  at: string;
}

export interface Sources {
  pairs: Pair[];
  /** The names of the Namespaces in the same files. */
  namespaces: string[];
  /** One for each configuration that was left out as another server's. */
  notes: string[];
}

/**
 * The engine that the unclaimed configurations are taken to belong to, where none shows that it is that engine's. With
 * no address to compare, that needs the user's word: its name, or a config with no other engine.
 */
function assume(unclaimed: Found[], idle: EngineConfig[], isChosen: boolean, advice: string): Map<Found, EngineConfig> {
  const [engine] = idle;
  if (!engine) return new Map();
  const possible = unclaimed.filter(({ object }) => (object.webhooks ?? []).every((each) => callsEngine(engine, each)));
  const [first] = possible;
  if (first && !isChosen) throw new UserError(`cannot tell which engine ${sourceInWords(first)} belongs to. ${advice}`);
  const servers = [...new Set(possible.flatMap(serversOf))];
  if (servers.length > 1)
    throw new UserError(
      `cannot tell which server is engine "${engine.name}": the input calls ${printable(servers.join(' and '), 500)}. List the engine's own in its configurations, and any other server's webhooks among them in its exceptWebhooks.`,
    );
  return new Map(possible.map((each) => [each, engine]));
}

function whyLeftOut(found: Found, owner: EngineConfig | undefined, wanted: EngineConfig[]): string {
  const what = `${sourceInWords(found)} (${printable(found.at, 500)})`;
  if (owner) return `${what} belongs to engine "${owner.name}". Name that engine to use it.`;
  const [engine] = wanted;
  const address =
    engine && wanted.length === 1
      ? `the ${engine.service ? 'Service' : 'url'} of engine "${engine.name}"`
      : "any engine's address";
  const servers = serversOf(found);
  const instead = servers.length > 0 ? `, but ${printable(servers.join(' and '))}` : '';
  return `${what} is in no engine's configurations and does not call ${address}${instead}. If it is an engine's, correct that engine's address or add it to configurations.${found.kind}.`;
}

/** Two copies would be planned as two sources, which share the lifelines' time, and only the last mirror would stay. */
function withoutRepeats(all: Found[]): Found[] {
  const contentOf = ({ kind, object }: Found): string =>
    canonical((object.webhooks ?? []).map((webhook) => normalize(webhook, kind)));
  const kept = new Map<string, Found>();
  for (const each of all) {
    const key = `${each.kind}/${each.name}`;
    const earlier = kept.get(key);
    if (earlier && contentOf(earlier) !== contentOf(each))
      throw new UserError(
        `${sourceInWords(each)} is given twice, with different webhooks: ${printable(`${earlier.at} and ${each.at}`, 1000)}. Give only the one that the cluster has.`,
      );
    kept.set(key, each);
  }
  return [...kept.values()];
}

/** Reads the source webhook configurations of the config's engines from files, or those of the one that is `named`. */
export async function findSources(
  paths: string[],
  config: Config,
  named?: string,
  advice = 'Pass --engine.',
): Promise<Sources> {
  const wanted = named ? [engineNamed(config, named)] : config.engines;
  const manifests = await readManifests(paths);
  const all = manifests.flatMap((each): Found[] => {
    const found = readWebhookConfiguration(each);
    return found && !isMirror(found.object) ? [{ ...found, name: found.object.metadata.name, at: each.at }] : [];
  });
  const [first] = all;
  if (!first) throw new UserError(`found no webhook configuration in ${printable(paths.join(', '), 1000)}`);

  const claimed = ownersOf(all, [...wanted, ...config.engines]);
  const busy = new Set(claimed.values());
  const idle = wanted.filter((engine) => !busy.has(engine) && (named || engine.url));
  const unclaimed = all.filter((each) => !claimed.has(each));
  const owners = new Map([...claimed, ...assume(unclaimed, idle, wanted.length === 1, advice)]);
  const engineOf = (each: Found): EngineConfig | undefined => wanted.find((engine) => engine === owners.get(each));
  const why = (each: Found): string => whyLeftOut(each, owners.get(each), wanted);

  const pairs = withoutRepeats(all.filter(engineOf)).map(
    (each): Pair => ({ engine: engineOf(each) as EngineConfig, kind: each.kind, name: each.name, source: each.object }),
  );
  if (pairs.length === 0) throw new UserError(`found no source to use: ${why(first)}`);
  const namespaces = manifests
    .filter(({ object }) => object.kind === 'Namespace' && object.apiVersion === 'v1')
    .map((each) => parseAs('namespaces', each).metadata.name);
  return { pairs, namespaces, notes: all.filter((each) => !engineOf(each)).map((each) => `left out: ${why(each)}`) };
}

function withoutStrangers(pair: Pair): Pair {
  const strangers = strangersIn(pair);
  for (const each of strangers)
    warn(
      `left out: ${strangerInWords(pair, each)}. List it in the engine's exceptWebhooks, or correct the engine's address.`,
    );
  const unsure = managedWebhooks(pair).find((each) => !strangers.includes(each) && !surelyCalls(pair.engine, each));
  if (unsure && !lists(pair.engine, pair))
    warn(
      `${strangerInWords(pair, unsure)}. It is taken for the engine's. If it is, add it to configurations.${pair.kind}, and if not, leave it out.`,
    );
  const webhooks = pair.source?.webhooks?.filter((each) => !strangers.includes(each));
  return { ...pair, source: pair.source && { ...pair.source, webhooks } };
}

/** For commands that only ask about the engine's own webhooks. Prints what it leaves out or assumes. */
export async function readSources(...input: Parameters<typeof findSources>): Promise<Pick<Sources, 'pairs'>> {
  const { pairs, notes } = await findSources(...input);
  for (const note of notes) warn(note);
  return { pairs: pairs.map(withoutStrangers) };
}
