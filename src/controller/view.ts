import type { Logger } from 'pino';
import { unique } from '../collections.ts';
import type { Config, EngineConfig } from '../config/config.ts';
import type { Deployment } from '../engines/deployment.ts';
import { parkedPolicies } from '../engines/parking.ts';
import { orNothing } from '../errors.ts';
import { allowancesIn, watchAllowances } from '../installation/allowances.ts';
import { type PolicyState, readPolicyState } from '../installation/in-place.ts';
import { adoptedKey, CONFIG_MAP, PROXY_PODS } from '../installation/records.ts';
import type { KubeApi } from '../kube/api.ts';
import { byName, Watch, type WatchOptions } from '../kube/watch.ts';
import { fromBase64, resourcePath } from '../objects/kinds.ts';
import type { Raw, Resource } from '../objects/schema.ts';
import { Configurations } from '../objects/webhooks.ts';
import { expandsGlobs } from '../plan/routes.ts';
import { allPairs, type Pair } from '../plan/source.ts';
import type { Allowance } from '../verdict/allowance.ts';
import { PathKeys } from '../wire/secret.ts';
import type { Events } from './events.ts';
import { Loop } from './loop.ts';
import type { ControllerMetrics } from './metrics.ts';
import type { ReplicaProbe } from './replica-probe.ts';

const nameOnly = ({ metadata: { name } }: Raw<'namespaces'>): Raw<'namespaces'> => ({ metadata: { name } });

/** A kind that the cluster does not serve cannot be watched. */
const POLICY_POLL_MS = { unserved: 30_000, present: 30_000, missing: 2000 };

/** What the controller watches. Every replica keeps it, so that a new leader can act at once. */
export class View {
  /** Whether entries can be kept in place. Undefined until that has been read. */
  policy: PolicyState | undefined;
  readonly #config: Config;
  readonly #watches;
  readonly #deployments: Map<string | undefined, Watch<Deployment>>;
  readonly #policyPoll: Loop;
  /** What `adopt` and `release` have recorded. It outlasts their ConfigMap, which goes when the namespace is deleted. */
  #choices: Record<string, string> = {};
  readonly #stopped = new AbortController();

  constructor(api: KubeApi, config: Config, notify: () => void) {
    const { namespace, certificates, engines } = config;
    const changed = (): void => {
      const [released] = this.#watches.released.items;
      if (released) this.#choices = released.data ?? {};
      notify();
    };
    const watch = <Name extends Resource>(
      resource: Name,
      home?: string,
      options: WatchOptions<Raw<Name>> = { changed },
    ) => new Watch<Raw<Name>>(api, resourcePath(resource, home), options);
    this.#config = config;
    this.#watches = {
      mutating: watch('mutatingwebhookconfigurations'),
      validating: watch('validatingwebhookconfigurations'),
      secret: watch('secrets', namespace, { changed, query: byName(certificates.secret) }),
      released: watch('configmaps', namespace, { changed, query: byName(CONFIG_MAP.released) }),
      namespaces: expandsGlobs(config) ? watch('namespaces', undefined, { changed, keep: nameOnly }) : undefined,
      policies: watch('validatingadmissionpolicies', undefined, {}),
      allowances: watchAllowances(api, namespace, changed),
      pods: watch('pods', namespace, { query: PROXY_PODS }),
    };
    const homes = unique(engines.flatMap(({ type, service }) => (type !== 'generic' && service?.namespace) || []));
    this.#deployments = new Map(homes.map((home) => [home, watch('deployments', home)]));
    const poll = async (): Promise<number> => {
      const [before, state] = [this.policy, await readPolicyState(api)];
      this.policy = state;
      if (state !== before) changed();
      return POLICY_POLL_MS[state];
    };
    this.#policyPoll = new Loop(poll, this.#stopped.signal, () => undefined);
  }

  /** Why it cannot be trusted to be current, if it cannot. */
  get blind(): string | undefined {
    const { mutating, validating, secret, released } = this.#watches;
    const behind = [mutating, validating, secret, released].find((watch) => !watch.current);
    if (behind) return behind.error ?? 'reading the cluster';
    return this.policy ? undefined : (this.#policyPoll.error ?? 'reading the cluster');
  }

  get configurations(): Configurations {
    return Configurations.of((kind) => this.#watches[kind].items);
  }

  get pairs(): Pair[] {
    return allPairs(this.#config, this.configurations.find);
  }

  /** Undefined while they cannot be read. No task acts on them, so that blinds none. */
  get parkedPolicies(): string[] | undefined {
    return this.#watches.policies.current ? parkedPolicies(this.#watches.policies.items) : undefined;
  }

  /** Undefined unless the mirrors depend on them and they have been read. Mirrors follow their sources meanwhile. */
  get namespaces(): string[] | undefined {
    const { namespaces } = this.#watches;
    return namespaces?.synced ? namespaces.items.map(({ metadata }) => metadata.name) : undefined;
  }

  /** Why a new namespace would not get its rule, if it would not. */
  get namespacesError(): string | undefined {
    return this.#watches.namespaces?.error;
  }

  /** With those that have ended. Undefined until they have been read. */
  get allowances(): Allowance[] | undefined {
    if (!this.#config.allow.enabled) return [];
    return this.#watches.allowances.synced ? allowancesIn(this.#watches.allowances.items, this.#config) : undefined;
  }

  get proxyPods(): Raw<'pods'>[] {
    return this.#watches.pods.items;
  }

  /** Whether the first answer about allowances or the proxy's pods is still to come. */
  get reading(): boolean {
    return [this.#watches.allowances, this.#watches.pods].some(({ synced, error }) => !synced && !error);
  }

  /** What only the history and allowances would miss. */
  get unread(): string[] {
    return [this.#watches.allowances, this.#watches.pods].flatMap(({ error }) => error ?? []);
  }

  get servingSecret(): Raw<'secrets'> | undefined {
    return this.#watches.secret.items[0];
  }

  /** The CAs that the API server should trust for the proxy, as PEM. */
  get bundle(): string {
    return fromBase64(this.servingSecret?.data?.['ca.crt']);
  }

  /** Undefined unless the serving Secret holds a usable key, without which no proxy starts. */
  get pathKeys(): PathKeys | undefined {
    return orNothing(() => new PathKeys(fromBase64(this.servingSecret?.data?.['tls.key'])));
  }

  isReleased(engine: string): boolean {
    return Object.hasOwn(this.#choices, engine);
  }

  /** When `blackstart adopt` was last run for it. */
  adoptedAt(engine: string): string | undefined {
    return this.#choices[adoptedKey(engine)];
  }

  /** Those in the namespace of an engine of a known type. */
  deploymentsBeside({ namespace }: EngineConfig): Deployment[] {
    return this.#deployments.get(namespace)?.items ?? [];
  }

  isScaledToZero(engine: EngineConfig): boolean {
    const found = this.deploymentsBeside(engine).find(({ metadata }) => metadata.name === engine.deployment);
    return found?.spec?.replicas === 0 && !found.metadata.deletionTimestamp;
  }

  readPolicyAgain(): void {
    this.#policyPoll.poke();
  }

  stop(): void {
    this.#stopped.abort();
    for (const watch of [...Object.values(this.#watches), ...this.#deployments.values()]) watch?.stop();
  }
}

export interface DrillResult {
  result: 'passed' | 'failed' | 'undetermined';
  /** The first step that did not pass. */
  step?: string;
  cause?: string;
  fix?: string;
}

/** What the standing drill has found. It outlasts a change of the config, so that the gauge has no hole. */
export interface Drills {
  /** `webhooksVersion` is of the webhook configurations that it saw. */
  last?: DrillResult & { at: string; webhooksVersion: string };
  /** Set if the engines did not admit every pod of a start when they were last asked. */
  ofPods?: DrillResult;
  /** The step of the last Event, if that told of a failure. */
  announced?: string;
}

/** What each of the leader's tasks works with. */
export interface Context {
  /** Makes no call once this replica has stopped leading. */
  api: KubeApi;
  config: Config;
  configDigest?: string;
  view: View;
  replicas: ReplicaProbe;
  drills: Drills;
  events: Events;
  log: Logger;
  metrics: ControllerMetrics;
  /** Aborted when this replica stops leading. */
  signal: AbortSignal;
}
