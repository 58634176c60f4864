import { CONFIG_MAP, writeRecord } from '../kube/records.ts';
import { withoutSecrets } from '../wire/secret.ts';
import { CertificateKeeper } from './certificates.ts';
import type { Context } from './context.ts';
import { DirectWay } from './direct-way.ts';
import { Enforcement } from './enforcement.ts';
import { Failover } from './failover.ts';
import { Historian } from './historian.ts';
import { type Failed, Loop } from './loop.ts';
import { MirrorKeeper } from './mirrors.ts';
import { Prover } from './prover.ts';
import type { Reach } from './reach.ts';
import { Sweeper } from './sweeper.ts';
import { Waker } from './waker.ts';

export const TASKS = ['certificates', 'reach', 'mirrors', 'wake', 'sweep', 'history', 'status'] as const;
type Task = (typeof TASKS)[number];

/** What the leader publishes for `blackstart status`. */
export interface ControllerStatus {
  updatedAt: string;
  engines: Record<string, Pick<Reach, 'reached' | 'healthy' | 'cause'>>;
  warnings: string[];
  /** What is worth knowing, such as what keeps the history from being whole. Absent in an earlier release. */
  notes?: string[];
  /** Of the config in force, if the controller follows its ConfigMap. */
  configDigest?: string;
}

export const STATUS_HEARTBEAT_MS = 30_000;
const STATUS_POLL_MS = 1000;
const BLIND_POLL_MS = 1000;

/** The tasks of one term of leadership under one config. They keep no state that the cluster does not also hold. */
export class Term {
  readonly prover: Prover;
  readonly sweeper: Sweeper | undefined;
  readonly historian: Historian;
  readonly #context: Context;
  readonly #ended = new AbortController();
  readonly #loops = new Map<Task, Loop>();
  readonly #mirrors: MirrorKeeper;
  readonly #failover: Failover;
  #published = { text: '', at: 0 };
  #bundle = '';

  constructor(parts: Omit<Context, 'signal'>, leading: () => boolean) {
    const { signal } = this.#ended;
    const context = { ...parts, signal, api: parts.api.fenced({ signal, holds: () => !signal.aborted && leading() }) };
    const { config } = context;
    this.#context = context;
    this.prover = new Prover(
      context,
      () => this.#proxyChanged(),
      () => this.#loops.get('history')?.poke(),
    );
    this.#failover = new Failover(context, this.prover);
    this.#mirrors = new MirrorKeeper(context, this.prover, this.#failover, this.#reporterFor('mirrors'));
    const enforcement = new Enforcement(context, this.prover);
    const lastCollected = (): number => this.historian.lastAdmittedAt;
    this.sweeper = config.sweep.enabled ? new Sweeper(context, enforcement, lastCollected) : undefined;
    this.historian = new Historian(context, enforcement, this.prover, () => this.sweeper?.record);
    const woke = (workload: string): void => this.historian.woke(workload);
    const tasks: Record<Task, { run(): Promise<number> } | undefined> = {
      certificates: config.certificates.issue ? new CertificateKeeper(context) : undefined,
      reach: this.prover,
      mirrors: this.#mirrors,
      wake: config.wake.enabled
        ? new Waker(context, enforcement, new DirectWay(context, this.prover), woke)
        : undefined,
      sweep: this.sweeper,
      history: this.historian,
      status: { run: () => this.#publishStatus() },
    };
    for (const name of TASKS) this.#start(name, tasks[name]);
  }

  /** Something that the view watches has changed. */
  poke(): void {
    const { bundle } = this.#context.view;
    this.#loops.get('mirrors')?.poke();
    if (bundle !== this.#bundle || bundle === '')
      for (const name of ['certificates', 'reach'] as const) this.#loops.get(name)?.poke();
    this.#bundle = bundle;
  }

  /** A probe of the proxy's replicas has found something new. */
  replicasChanged(): void {
    this.#proxyChanged();
    this.#loops.get('reach')?.poke();
  }

  end(): void {
    this.#ended.abort();
  }

  get status(): Omit<ControllerStatus, 'updatedAt'> {
    const engines = [...this.prover.latest].map(([name, { reached, healthy, cause }]) => [
      name,
      { reached, healthy, cause },
    ]);
    const errors = [...this.#loops].flatMap(([task, { error }]) => (error ? [`${task}: ${error}`] : []));
    const { blind } = this.#context.view;
    return {
      engines: Object.fromEntries(engines),
      warnings: [...(blind ? [blind] : []), ...this.#mirrors.warnings, ...errors].map(withoutSecrets),
      notes: [...this.historian.problems, ...this.#mirrors.notes],
      configDigest: this.#context.configDigest,
    };
  }

  #proxyChanged(): void {
    this.#failover.update();
    this.#loops.get('mirrors')?.poke();
  }

  #start(name: Task, task: { run(): Promise<number> } | undefined): void {
    if (!task) return;
    const { view, signal } = this.#context;
    // Acting on an old view could delete a mirror whose source has been parked since.
    const run = async (): Promise<number> => (view.blind && name !== 'status' ? BLIND_POLL_MS : task.run());
    this.#loops.set(name, new Loop(run, signal, this.#reporterFor(name)));
  }

  #reporterFor(task: Task): Failed {
    const { log, metrics, signal } = this.#context;
    return (cause, repeated) => {
      // The end of a term makes its tasks fail, which is no fault.
      if (signal.aborted) return;
      metrics.errors.inc({ task });
      if (!repeated) log.warn({ task, cause }, 'a task failed, and will be retried');
    };
  }

  async #publishStatus(): Promise<number> {
    const { status } = this;
    const text = JSON.stringify(status);
    if (text !== this.#published.text || Date.now() - this.#published.at >= STATUS_HEARTBEAT_MS) {
      const { api, config } = this.#context;
      await writeRecord(api, config.namespace, CONFIG_MAP.status, { updatedAt: new Date().toISOString(), ...status });
      this.#published = { text, at: Date.now() };
    }
    return STATUS_POLL_MS;
  }
}
