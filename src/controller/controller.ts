import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Logger } from 'pino';
import type { Registry } from 'prom-client';
import { bundleExpiry } from '../certificates/read.ts';
import type { Config } from '../config/config.ts';
import type { KubeApi } from '../kube/api.ts';
import { Election } from '../kube/leader.ts';
import { rememberingAssess, type SourceStatus } from '../plan/assess.ts';
import { CONTROLLER_NAME } from '../plan/names.ts';
import type { AdminSource } from '../telemetry/admin.ts';
import type { Scrape } from '../telemetry/fail-open-counter.ts';
import { registerCertificateExpiry, registerSourceMetrics } from '../telemetry/metrics.ts';
import { seriesOf } from './api-server-counts.ts';
import { Events } from './events.ts';
import { actWithoutLeader } from './follower.ts';
import { registerControllerState } from './gauges.ts';
import { type Failed, Loop } from './loop.ts';
import { type ControllerMetrics, controllerMetrics } from './metrics.ts';
import { ReplicaProbe } from './replica-probe.ts';
import { TASKS, Term } from './term.ts';
import { type Context, View } from './view.ts';

const FOLLOWER_POLL_MS = 500;
/** For this long a new replica waits with being ready until the engines are protected, so that `helm install --wait` does. */
const FIRST_ADOPTION_MS = 60_000;

/** One replica of the controller. It watches and reports always, and does most of its work only while it leads. */
export class Controller implements AdminSource {
  /** Set if the config comes from a ConfigMap. */
  configDigest: string | undefined;
  readonly #api: KubeApi;
  readonly #log: Logger;
  readonly #metrics: ControllerMetrics;
  readonly #election: Election;
  readonly #assess = rememberingAssess();
  readonly #replicas: ReplicaProbe;
  readonly #events: Events;
  readonly #drills: Context['drills'] = {};
  readonly #stopped = new AbortController();
  readonly #follower: Loop;
  #settledAt = performance.now() + FIRST_ADOPTION_MS;
  #config: Config;
  #view: View;
  #term: Term | undefined;

  constructor(api: KubeApi, config: Config, log: Logger, registry: Registry) {
    this.#api = api;
    this.#config = config;
    this.#log = log;
    this.#events = new Events(api, log);
    this.#metrics = controllerMetrics(registry, TASKS);
    for (const labels of seriesOf(config)) this.#metrics.failOpens.add(labels, 0);
    this.#view = this.#watch();
    this.#replicas = new ReplicaProbe(
      () => ({ pods: this.#view.proxyPods, adminPort: this.#config.admin.port }),
      () => this.#term?.replicasChanged(),
    );
    registerSourceMetrics(registry, () => this.#sources());
    registerCertificateExpiry(registry, () => ({ ca: bundleExpiry(this.#view.bundle) }));
    registerControllerState(registry, () => ({
      leading: this.#election.leading,
      view: this.#view,
      ...this.#term?.context,
      counts: this.#term?.counts,
    }));
    const identity = `${hostname()}_${randomUUID().slice(0, 8)}`;
    const changed = (): void => this.#restartTerm();
    this.#election = new Election(api, { namespace: config.namespace, name: CONTROLLER_NAME, identity, log, changed });
    const failed: Failed = (cause, repeated) => repeated || log.warn({ cause }, 'could not write a mirror');
    this.#follower = new Loop(() => this.#follow(), this.#stopped.signal, failed);
  }

  reload(config: Config, digest?: string): void {
    const { failOpens } = this.#metrics;
    for (const labels of seriesOf(this.#config))
      if (!config.engines.some(({ name }) => name === labels.engine)) failOpens.remove(labels);
    for (const labels of seriesOf(config)) failOpens.add(labels, 0);
    this.configDigest = digest;
    this.#config = config;
    this.#view.stop();
    this.#view = this.#watch();
    this.#restartTerm();
  }

  unready(): string | undefined {
    const { blind } = this.#view;
    if (blind || performance.now() > this.#settledAt) return blind;
    const pending = this.#election.decided ? this.#term?.adopting : 'finding out which replica leads';
    if (!pending) this.#settledAt = 0;
    return pending;
  }

  status(): object {
    return { leading: this.#election.leading, sources: this.#sources(), ...this.#term?.status };
  }

  scraped(scrape: Scrape): void {
    const { failOpens } = this.#metrics;
    // Or the next leader would export them again.
    if (failOpens.unscraped.length > 0) this.#term?.storeSoon();
    failOpens.noteScrape(scrape);
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    this.#replicas.stop();
    await this.#election.stop();
    this.#view.stop();
  }

  #watch(): View {
    return new View(this.#api, this.#config, () => (this.#term ?? this.#follower).poke());
  }

  async #follow(): Promise<number> {
    if (!this.#election.leading) await actWithoutLeader(this.#parts, this.#election.leaderSilentMs);
    return FOLLOWER_POLL_MS;
  }

  get #parts(): Omit<Context, 'signal'> {
    const fixed = {
      api: this.#api,
      log: this.#log,
      metrics: this.#metrics,
      replicas: this.#replicas,
      events: this.#events,
    };
    return { ...fixed, drills: this.#drills, config: this.#config, configDigest: this.configDigest, view: this.#view };
  }

  #restartTerm(): void {
    this.#term?.end();
    this.#term = this.#election.leading ? new Term(this.#parts, () => this.#election.leading) : undefined;
  }

  #sources(): SourceStatus[] {
    return this.#view.blind ? [] : this.#assess(this.#view.pairs, this.#config);
  }
}
