import { groupBy } from '../../collections.ts';
import type { Webhook } from '../../kube/objects.ts';
import { CONTROLLER_NAME } from '../../kube/records.ts';
import { isManaged, routeOf } from '../../mirror/names.ts';
import { RuleSet } from '../../verdict/match.ts';
import { type Hook, isProxied } from '../hooks.ts';
import type { Snapshot } from '../snapshot.ts';
import { type Component, Components, type Need, waitsOf } from './components.ts';
import { findOverruns, type Overrun } from './overruns.ts';
import type { BootWrite } from './write.ts';

/** A webhook, and the writes of one component that it holds up. */
export interface Gate {
  hook: Hook;
  writes: BootWrite[];
}

/** `from` cannot start before `on` has: by its nature, or because a webhook refuses some of its writes until then. */
export interface Edge extends Need {
  from: Component;
  gate?: Gate;
}

interface Guard {
  hook: Hook;
  /** Its servers, and all that they need. */
  awaited: Set<Component>;
  /** What must be running before it lets a write through. */
  needs(write: BootWrite): Need[];
}

export function engineAddress({ engine, source }: Hook, snapshot: Snapshot): Webhook['clientConfig'] {
  const configured = snapshot.config?.engines.find(({ name }) => name === engine);
  if (configured) return { service: configured.service, url: configured.url };
  return source?.webhooks?.[0]?.clientConfig ?? {};
}

/** On a `fail` route a running proxy refuses what no rule opens, whatever the entry's own failurePolicy. */
function proxyRefuses(
  { webhook, engine = '', failsClosed }: Hook,
  { config }: Snapshot,
): (write: BootWrite) => boolean {
  const route = routeOf(webhook);
  if (route?.policy === 'ignore' || route?.standby) return () => false;
  // A lifeline entry was compiled from the rules that open it.
  if (!config) return () => failsClosed;
  // Every rule is open at the beginning of a cold start.
  const rules = new RuleSet(config.rules, engine);
  return (write) => rules.matching(write).length === 0;
}

const CONFIG_UNREAD = { unknown: "Blackstart's config was not read" };

/** A start may begin in failover, and the proxy then gets no request until the controller runs. */
function endOfFailover(
  { configuration, webhook }: Hook,
  components: Components,
  { config }: Snapshot,
): Component | undefined {
  const home = webhook.clientConfig.service?.namespace;
  const failsOver = isManaged(configuration.object) && !config?.mirrors.strict;
  return home && failsOver ? components.ofDeployment(home, CONTROLLER_NAME) : undefined;
}

function guardOf(hook: Hook, components: Components, snapshot: Snapshot): Guard | undefined {
  const proxied = isProxied(hook);
  if (!hook.failsClosed && !proxied) return undefined;
  const server = components.behind(hook.webhook.clientConfig);
  const servers = [server, proxied ? endOfFailover(hook, components, snapshot) : undefined];
  const direct = hook.failsClosed ? servers.flatMap((on) => (on ? { on } : [])) : [];
  const engine = proxied && components.behind(engineAddress(hook, snapshot));
  const doubt = snapshot.server && !snapshot.config ? CONFIG_UNREAD : undefined;
  const both = engine ? [...direct, { on: engine, doubt }] : direct;
  const refuses = engine ? proxyRefuses(hook, snapshot) : () => false;
  const awaited = new Set(both.flatMap(({ on }) => [...waitsOf(on).keys()]));
  return { hook, awaited, needs: (write) => (refuses(write) ? both : direct) };
}

function gatedEdges(from: Component, { hook, needs }: Guard): Edge[] {
  const edges: Edge[] = [];
  for (const write of from.writes) {
    const answer = hook.matches(write);
    if (answer === false) continue;
    for (const need of needs(write)) {
      const doubt = answer === true ? need.doubt : answer;
      const same = edges.find((edge) => edge.on === need.on && edge.doubt?.unknown === doubt?.unknown);
      if (same) same.gate?.writes.push(write);
      else edges.push({ from, on: need.on, doubt, gate: { hook, writes: [write] } });
    }
  }
  return edges;
}

/** Past this many webhooks that each deadlock alone, the pairs among them are too many to list, and tell nothing new. */
const MOST_PAIRED = 50;

/** A webhook's hold on what its own servers do not need matters only in a cycle with another webhook. */
function edgesOf(guards: readonly Guard[], components: readonly Component[]): Edge[] {
  const near = new Map(guards.map((guard) => [guard, [...guard.awaited].flatMap((from) => gatedEdges(from, guard))]));
  const closesAlone = ({ from, on, doubt }: Edge): boolean => !doubt && waitsOf(on).has(from) && !waitsOf(on).get(from);
  const alone = new Set(guards.filter((guard) => near.get(guard)?.some(closesAlone)));
  const far = guards
    .filter((guard) => alone.size <= MOST_PAIRED || !alone.has(guard))
    .flatMap((guard) =>
      components
        .filter((from) => !guard.awaited.has(from))
        .filter(({ writes }) => writes.some(({ namespace }) => guard.hook.mayMatchIn(namespace)))
        .flatMap((from) => gatedEdges(from, guard)),
    );
  const gated = groupBy([...near.values(), far].flat(), ({ from }) => from);
  return components.flatMap((from) => [...from.needs.map((need) => ({ from, ...need })), ...(gated.get(from) ?? [])]);
}

export interface BootGraph {
  components: Components;
  edges: Edge[];
  overruns: Overrun[];
  /** What a webhook's servers need in order to start, themselves included. */
  awaitedBy(hook: Hook): Component[];
  /** Whether a webhook is sure to refuse a write while pods are still starting. */
  refuses(hook: Hook, write: BootWrite): boolean;
}

export function bootGraph(snapshot: Snapshot, hooks: readonly Hook[]): BootGraph {
  const components = new Components(snapshot);
  const guards = hooks.flatMap((hook) => guardOf(hook, components, snapshot) ?? []);
  const byHook = new Map(guards.map((guard) => [guard.hook, guard]));
  // No start waits for the server of a webhook that fails open, so those are kept out of the graph.
  const overruns = findOverruns(hooks, new Components(snapshot));
  return {
    components,
    edges: edgesOf(guards, components.all),
    overruns,
    awaitedBy: (hook) => [...(byHook.get(hook)?.awaited ?? [])].filter(({ guessed }) => !guessed),
    refuses: (hook, write) => hook.matches(write) === true && (byHook.get(hook)?.needs(write).length ?? 0) > 0,
  };
}
