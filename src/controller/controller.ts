import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Registry } from 'prom-client';
import { bundleExpiry } from '../certificates/read.ts';
import type { Config } from '../config/config.ts';
import type { KubeApi } from '../kube/api.ts';
import { Election } from '../kube/leader.ts';
import { CONTROLLER_NAME } from '../kube/records.ts';
import { rememberingAssess, type SourceStatus } from '../mirror/assess.ts';
import { parkedPolicies } from '../mirror/parking.ts';
import { VERDICTS } from '../recovery/findings.ts';
import { WAKE_KINDS } from '../recovery/search.ts';
import type { AdminSource } from '../telemetry/admin.ts';
import { registerCertificateExpiry, registerSourceMetrics } from '../telemetry/cluster-metrics.ts';
import type { Logger } from '../telemetry/log.ts';
import { sampledGauge } from '../telemetry/process-metrics.ts';
import type { Context } from './context.ts';
import { failOverWithoutLeader } from './follower.ts';
import { registerHistoryMetrics } from './history-metrics.ts';
import { Loop } from './loop.ts';
import { ControllerMetrics } from './metrics.ts';
import { ReplicaProbe } from './replica-probe.ts';
import { TASKS, Term } from './term.ts';
import { View } from './view.ts';

const FOLLOWER_POLL_MS = 500;

/** One replica of the controller. It watches and reports always, and but for a failover writes only while it leads. */
export class Controller implements AdminSource {
  /** Set before each `reload`, if the config comes from a ConfigMap. */
  configDigest: string | undefined;
  readonly #api: KubeApi;
  readonly #log: Logger;
  readonly #metrics: ControllerMetrics;
  readonly #election: Election;
  readonly #assess = rememberingAssess();
  readonly #replicas: ReplicaProbe;
  readonly #stopped = new AbortController();
  #config: Config;
  #view: View;
  #term: Term | undefined;

  constructor(api: KubeApi, config: Config, log: Logger, registry: Registry) {
    this.#api = api;
    this.#config = config;
    this.#log = log;
    this.#metrics = new ControllerMetrics(registry, TASKS, WAKE_KINDS);
    this.#view = this.#watch();
    this.#replicas = new ReplicaProbe(
      () => ({ pods: this.#view.proxyPods, adminPort: this.#config.admin.port }),
      () => this.#term?.replicasChanged(),
    );
    this.#registerGauges(registry);
    const identity = `${hostname()}_${randomUUID().slice(0, 8)}`;
    this.#election = new Election(api, {
      namespace: config.namespace,
      name: CONTROLLER_NAME,
      identity,
      log,
      changed: () => this.#restartTerm(),
    });
    new Loop(
      () => this.#follow(),
      this.#stopped.signal,
      (cause, repeated) => repeated || log.warn({ cause }, 'could not fail over'),
    );
  }

  reload(config: Config): void {
    this.#config = config;
    this.#view.stop();
    this.#view = this.#watch();
    this.#restartTerm();
  }

  unready(): string | undefined {
    return this.#view.blind;
  }

  status(): object {
    return { leading: this.#election.leading, sources: this.#sources(), ...this.#term?.status };
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    this.#replicas.stop();
    await this.#election.stop();
    this.#view.stop();
  }

  #watch(): View {
    return new View(this.#api, this.#config, () => this.#term?.poke());
  }

  async #follow(): Promise<number> {
    if (!this.#election.leading) await failOverWithoutLeader(this.#parts, this.#election.leaderSilentMs);
    return FOLLOWER_POLL_MS;
  }

  get #parts(): Omit<Context, 'signal'> {
    return {
      api: this.#api,
      config: this.#config,
      configDigest: this.configDigest,
      view: this.#view,
      replicas: this.#replicas,
      log: this.#log,
      metrics: this.#metrics,
    };
  }

  #restartTerm(): void {
    this.#term?.end();
    this.#term = this.#election.leading ? new Term(this.#parts, () => this.#election.leading) : undefined;
  }

  #sources(): SourceStatus[] {
    return this.#view.blind ? [] : this.#assess(this.#view.pairs, this.#config);
  }

  #registerGauges(registry: Registry): void {
    const record = () => this.#term?.sweeper?.record;
    registerHistoryMetrics(registry, () => this.#term?.historian.books?.outages.at(-1));
    registerSourceMetrics(registry, () => this.#sources());
    sampledGauge(
      registry,
      'blackstart_parked_admission_policies',
      'ValidatingAdmissionPolicies that select by the parking key, and so enforce nothing.',
      [],
      () => (this.#view.policies ? [[{}, parkedPolicies(this.#view.policies).length]] : []),
    );
    registerCertificateExpiry(registry, () => ({ ca: bundleExpiry(this.#view.bundle) }));
    sampledGauge(registry, 'blackstart_controller_leader', '1 on the replica that leads.', [], () => [
      [{}, Number(this.#election.leading)],
    ]);
    sampledGauge(
      registry,
      'blackstart_proxy_reachable',
      'Whether the API server reaches the proxy. From the leader only.',
      ['engine'],
      () => [...(this.#term?.prover.latest ?? [])].map(([engine, { reached }]) => [{ engine }, Number(reached)]),
    );
    sampledGauge(
      registry,
      'blackstart_sweep_findings',
      'Existing pods that were admitted unchecked and need attention.',
      ['verdict'],
      () =>
        VERDICTS.map((verdict) => [
          { verdict },
          record()?.findings.filter((finding) => finding.verdict === verdict).length ?? 0,
        ]),
    );
    sampledGauge(
      registry,
      'blackstart_sweep_pending',
      '1 while pods that may have been admitted unchecked await their check.',
      [],
      () => [[{}, Number(record()?.uncheckedSince !== undefined)]],
    );
  }
}
