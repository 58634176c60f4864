import { unique } from '../collections.ts';
import type { Config } from '../config/config.ts';
import { parseConfig } from '../config/load.ts';
import { presetsFound, type Recognised } from '../doctor/boot/recognise.ts';
import { type BootRule, rulesAdmitting } from '../doctor/boot/rules.ts';
import type { BootWrite } from '../doctor/boot/write.ts';
import { addressOf, type EngineEntry, engineEntry, type Service } from '../doctor/engine-entry.ts';
import { type Hook, hooksOf, titleOf } from '../doctor/hooks.ts';
import { whyNotProtectable } from '../doctor/protectable.ts';
import { hasNamespace, type Snapshot } from '../doctor/snapshot.ts';
import { UserError } from '../errors.ts';
import type { Configuration } from '../kube/configurations.ts';
import { coverageOf } from '../mirror/coverage.ts';
import { mirrorOf, mirrorsIn } from '../mirror/source.ts';
import { tracesIn } from '../mirror/traces.ts';
import { freeLabel, printable } from '../text.ts';
import { presetRules } from '../verdict/presets.ts';
import { type Network, networkFor } from './network.ts';
import { type Obstacle, obstaclesIn } from './obstacles.ts';
import { withBlackstart, withoutBlackstart } from './on-paper.ts';
import { type ProxyTemplate, proxyTemplate } from './proxy-pod.ts';

/** What a cluster needs of Blackstart. With no engines, there is nothing to install. */
export interface Plan {
  engines: { entry: EngineEntry; because: string }[];
  presets: Recognised[];
  /** Those that the presets name, and the cluster does not have. */
  closedNamespaces: string[];
  network: Network;
  rules: (BootRule & { components: string[] })[];
  /** Why a configuration that is in the way got no engine, by its title. */
  unprotected: Map<string, string>;
  /** What is in the way without Blackstart. */
  obstacles: Obstacle[];
  /** The cluster without Blackstart, and with this plan carried out. */
  before: Snapshot;
  after: Snapshot;
}

interface Server {
  service: Service;
  sources: Configuration[];
  because: string;
}

const ALWAYS: Recognised[] = [
  { preset: 'core', because: "The control plane, new nodes, kube-system and each engine's own namespace" },
  { preset: 'drain', because: 'Lets the last node drain after the engines and the proxy have been evicted' },
];

const keyOf = ({ operation, target, namespace, user }: BootWrite): string =>
  [operation, target, namespace, user].join();

class Planner {
  readonly #seen: Snapshot;
  readonly #before: Snapshot;
  readonly #obstacles: Obstacle[];
  readonly #namespace: string;
  readonly #presets: Recognised[];
  readonly #servers = new Map<string, Server>();
  readonly #refused = new Map<string, { write: BootWrite; component: string }>();
  readonly #unprotected = new Map<string, string>();

  constructor(seen: Snapshot, namespace: string) {
    this.#seen = seen;
    this.#before = withoutBlackstart(seen);
    this.#obstacles = obstaclesIn(this.#before);
    this.#namespace = namespace;
    this.#presets = [...ALWAYS, ...presetsFound(seen)];
  }

  /** Each round adds something, and there is only so much to add. */
  run(): Plan {
    this.#protect(this.#obstacles);
    // Values that dropped an adopted engine would strand its mirrors.
    this.#protect(
      hooksOf(this.#before)
        .filter(({ configuration: { kind, object } }) =>
          mirrorOf(kind, object.metadata.name, this.#seen.configurations.find),
        )
        .map((hook) => ({ hook, because: 'Has a mirror already. To drop it, first run `blackstart release`' })),
    );
    for (;;) {
      const plan = this.#plan();
      const obstacles = obstaclesIn(plan.after);
      // A new engine's namespace is opened by `core`, which may make a rule needless.
      if (!this.#protect(obstacles) && !this.#admit(obstacles, plan.after)) return plan;
    }
  }

  /** Whether any source was added. */
  #protect(obstacles: readonly Obstacle[]): boolean {
    return obstacles.filter(({ hook }) => !hook.engine).filter((each) => this.#addSource(each)).length > 0;
  }

  #addSource({ hook, because }: Obstacle): boolean {
    const title = titleOf(hook.configuration);
    const owner = [...this.#servers.values()].find(({ sources }) => sources.some((each) => titleOf(each) === title));
    const why = whyNotProtectable(hook, this.#before) ?? (owner && whyNotShared(hook, owner));
    if (why) this.#unprotected.set(title, `webhook "${hook.webhook.name}": ${why}`);
    if (why || owner) return false;
    const service = hook.webhook.clientConfig.service as Service;
    const server = this.#servers.get(addressOf(service)) ?? { service, sources: [], because };
    server.sources.push(hook.configuration);
    this.#servers.set(addressOf(service), server);
    return true;
  }

  /** Whether any write that a mirror refuses for want of a rule is new. */
  #admit(obstacles: readonly Obstacle[], { config }: Snapshot): boolean {
    const { size } = this.#refused;
    for (const { hook, victim } of obstacles) {
      if (!hook.engine || !victim || !config) continue;
      const coverage = coverageOf(config, hook.engine);
      for (const write of victim.writes.filter((each) => coverage.entryFor(each).entry === 'ordinary'))
        this.#refused.set(keyOf(write), { write, component: victim.title });
    }
    return this.#refused.size > size;
  }

  #engines(): Plan['engines'] {
    const traces = tracesIn(this.#seen.configurations);
    const taken = new Set(traces.map(({ engine }) => engine));
    return [...this.#servers.values()].map(({ service, sources, because }) => {
      const entry = engineEntry(service, sources, this.#before);
      const known = traces.find(({ kind, name }) =>
        sources.some((each) => each.kind === kind && each.object.metadata.name === name),
      );
      const wanted = known?.engine.replace(/[^-a-z0-9]/g, '-');
      if (known) taken.delete(known.engine);
      return { entry: { ...entry, name: freeLabel(wanted ?? entry.name, taken) }, because };
    });
  }

  #plan(): Plan {
    const refused = [...this.#refused.values()];
    const rules = rulesAdmitting(refused.map(({ write }) => write)).map((each) => ({
      ...each,
      components: unique(refused.filter(({ write }) => each.writes.includes(write)).map(({ component }) => component)),
    }));
    const services = [...this.#servers.values()].map(({ service }) => service);
    const network = networkFor(services, this.#seen);
    const closedNamespaces = absentNamespaces(this.#presets, this.#seen);
    const parts = { engines: this.#engines(), presets: this.#presets, closedNamespaces, rules, network };
    const before = this.#before;
    const after =
      services.length > 0 ? withBlackstart(before, configOf(parts, this.#namespace), proxyPodOf(parts, '')) : before;
    return { ...parts, unprotected: this.#unprotected, obstacles: this.#obstacles, before, after };
  }
}

/** A preset names every namespace that its component may use, and whoever created a missing one would go unchecked. */
function absentNamespaces(presets: readonly Recognised[], snapshot: Snapshot): string[] {
  if (!snapshot.complete.has('namespaces')) return [];
  const named = presets
    .filter(({ preset }) => preset !== 'core')
    .flatMap(({ preset }) => presetRules(preset, { namespace: '', engines: [] }))
    .flatMap(({ namespaces = [] }) => namespaces);
  return unique(named).filter((namespace) => !hasNamespace(snapshot, namespace));
}

/** A source has one mirror, and a mirror one engine. */
function whyNotShared({ webhook }: Hook, owner: Server): string | undefined {
  if (addressOf(webhook.clientConfig.service as Service) === addressOf(owner.service)) return undefined;
  return `its configuration also calls ${addressOf(owner.service)}, and only one server in it can be mirrored. Give it a configuration of its own`;
}

type Choices = Pick<Plan, 'engines' | 'presets' | 'closedNamespaces' | 'rules' | 'network'>;

export function proxyPodOf({ network }: Choices, image: string): ProxyTemplate {
  return proxyTemplate(image, { hostNetwork: network.hostNetwork !== undefined, port: network.port?.value });
}

/** The value `config`. What is tried on paper and what is printed both come from here. */
export function configValue({ engines, presets, closedNamespaces, rules, network }: Choices): object {
  return {
    engines: engines.map(({ entry }) => entry),
    presets: presets.map(({ preset }) => preset),
    closedNamespaces: closedNamespaces.length > 0 ? closedNamespaces : undefined,
    rules: rules.length > 0 ? rules.map(({ rule }) => rule) : undefined,
    listen: network.port && { port: network.port.value },
  };
}

function configOf(choices: Choices, namespace: string): Config {
  return parseConfig(JSON.stringify({ namespace, ...configValue(choices) }), 'the values for this input');
}

/** Installs Blackstart on paper, and adds what doctor still finds missing, until nothing more can be added. */
export function planFor(snapshot: Snapshot, namespace: string): Plan {
  const orphan = mirrorsIn(snapshot.configurations).find(({ source }) => !source);
  if (orphan)
    throw new UserError(
      `${printable(titleOf(orphan))} has no source, as while Kyverno is scaled to zero. Run this again once its engine is up.`,
    );
  return new Planner(snapshot, namespace).run();
}
