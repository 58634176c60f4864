import { unique } from '../collections.ts';
import { type Config, type EngineConfig, engineNamed } from '../config/config.ts';
import { UserError, warn } from '../errors.ts';
import { readManifests } from '../manifests/input.ts';
import { parseAs, readWebhookConfiguration } from '../manifests/manifests.ts';
import { type Configuration, canonical } from '../objects/webhooks.ts';
import {
  lists,
  ownersOf,
  serversOf,
  sourceInWords,
  strangerInWords,
  strangersIn,
  surelyCalls,
} from '../plan/fidelity.ts';
import { sourceIn } from '../plan/in-place.ts';
import { callsEngine, isMirror, managedWebhooks, normalize, type Pair } from '../plan/source.ts';
import { printable } from '../text.ts';

interface SourceInFile extends Configuration {
  name: string;
  at: string;
}

type Sources = { pairs: Pair[]; namespaces: string[]; notes: string[] };

/**
 * The engine that the unclaimed configurations are taken to belong to, where none shows that it is that engine's. With
 * no address to compare, that needs the user's word: its name, or a config with no other engine.
 */
function assume(unclaimed: SourceInFile[], engine: EngineConfig, isChosen: boolean, advice: string) {
  const possible = unclaimed.filter(({ object }) => (object.webhooks ?? []).every((each) => callsEngine(engine, each)));
  const [first] = possible;
  if (first && !isChosen) throw new UserError(`cannot tell which engine ${sourceInWords(first)} belongs to. ${advice}`);
  const servers = unique(possible.flatMap(serversOf));
  if (servers.length > 1)
    throw new UserError(
      `cannot tell which server is engine "${engine.name}": the input calls ${printable(servers.join(' and '), 500)}. List the engine's own in its configurations, and any other server's webhooks among them in its exceptWebhooks.`,
    );
  return possible.map((each) => [each, engine] as const);
}

function whyLeftOut(found: SourceInFile, owner: EngineConfig | undefined, wanted: EngineConfig[]): string {
  const what = `${sourceInWords(found)} (${printable(found.at, 500)})`;
  if (owner) return `${what} belongs to engine "${owner.name}". Name that engine to use it.`;
  const [engine, another] = wanted;
  const key = engine?.service ? 'Service' : 'url';
  const address = engine && !another ? `the ${key} of engine "${engine.name}"` : "any engine's address";
  const servers = serversOf(found);
  const instead = servers.length > 0 ? `, but ${printable(servers.join(' and '))}` : '';
  return `${what} is in no engine's configurations and does not call ${address}${instead}. If it is an engine's, correct that engine's address or add it to configurations.${found.kind}.`;
}

/** Two copies would be planned as two sources, which share the lifelines' time, and only the last mirror would stay. */
function withoutRepeats(all: SourceInFile[]): SourceInFile[] {
  const contentOf = ({ kind, object }: SourceInFile): string =>
    canonical((object.webhooks ?? []).map((webhook) => normalize(webhook, kind)));
  const kept = new Map<string, SourceInFile>();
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

/**
 * Reads the source webhook configurations of the config's engines from files, or those of the one that is `named`, and
 * the names of the Namespaces beside them. There is a note for each that was left out as another server's.
 */
export async function findSources(
  paths: string[],
  config: Config,
  named?: string,
  advice = 'Pass --engine.',
): Promise<Sources> {
  const wanted = named ? [engineNamed(config, named)] : config.engines;
  const manifests = await readManifests(paths);
  const all = manifests.flatMap((each): SourceInFile[] => {
    const found = readWebhookConfiguration(each);
    return found && !isMirror(found.object)
      ? [{ ...found, object: sourceIn(found.object), name: found.object.metadata.name, at: each.at }]
      : [];
  });
  const [first] = all;
  if (!first) throw new UserError(`found no webhook configuration in ${printable(paths.join(', '), 1000)}`);

  const claimed = ownersOf(all, [...wanted, ...config.engines]);
  const busy = new Set(claimed.values());
  const idle = wanted.find((engine) => !busy.has(engine) && (named || engine.url));
  const unclaimed = all.filter((each) => !claimed.has(each));
  const owners = new Map([...claimed, ...(idle ? assume(unclaimed, idle, wanted.length === 1, advice) : [])]);
  const engineOf = (each: SourceInFile): EngineConfig | undefined =>
    wanted.find((engine) => engine === owners.get(each));
  const why = (each: SourceInFile): string => whyLeftOut(each, owners.get(each), wanted);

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
export async function readSources(...input: Parameters<typeof findSources>): Promise<Pair[]> {
  const { pairs, notes } = await findSources(...input);
  for (const note of notes) warn(note);
  return pairs.map(withoutStrangers);
}
