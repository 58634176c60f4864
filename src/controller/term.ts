import type { Reach } from '../installation/reach.ts';
import { CONFIG_MAP, writeRecord } from '../installation/records.ts';
import { present } from '../text.ts';
import { withoutSecrets } from '../wire/secret.ts';
import { Adoption } from './adoption.ts';
import { ApiServerCounts } from './api-server-counts.ts';
import { keepCertificates } from './certificates.ts';
import { StandingDrill } from './drill.ts';
import { Enforcement, type TermContext } from './enforcement.ts';
import { protectionOf } from './events.ts';
import { HistoryRecorder } from './history.ts';
import { type Failed, Loop, type Task } from './loop.ts';
import { MirrorKeeper } from './mirrors.ts';
import { ReachTester } from './reach.ts';
import { sweepAfterOutages } from './sweeper.ts';
import type { Context, Drills } from './view.ts';
import { wakeAfterOutages } from './waker.ts';

export const TASKS = [
  'certificates',
  'reach',
  'mirrors',
  'adoption',
  'wake',
  'sweep',
  'history',
  'counts',
  'drill',
  'status',
] as const;
type TaskName = (typeof TASKS)[number];

/** What the leader publishes for `blackstart status`. */
export interface ControllerStatus {
  updatedAt: string;
  engines: Record<string, Pick<Reach, 'reached' | 'healthy' | 'cause'>>;
  warnings: string[];
  /** What is worth knowing, such as what keeps the history from being whole. */
  notes: string[];
  /** Of the config in force, if the controller follows its ConfigMap. */
  configDigest?: string;
  /** Absent until the first drill has ended. */
  drill?: Drills['last'];
}

export const STATUS_HEARTBEAT_MS = 30_000;
const STATUS_POLL_MS = 1000;
const BLIND_POLL_MS = 1000;

/** The tasks of one term of leadership under one config. They keep no state that the cluster does not also hold. */
export class Term {
  readonly context: TermContext;
  readonly counts: ApiServerCounts;
  readonly #ended = new AbortController();
  readonly #loops = new Map<TaskName, Loop>();
  readonly #mirrors: MirrorKeeper;
  readonly #adoption: Adoption;
  readonly #recorder: HistoryRecorder;
  #published = { text: '', at: 0 };
  #bundle = '';
  #wasBlind: boolean;

  constructor(parts: Omit<Context, 'signal'>, leading: () => boolean) {
    const { signal } = this.#ended;
    const { config, view } = parts;
    const base = { ...parts, signal, api: parts.api.fenced({ signal, holds: () => !signal.aborted && leading() }) };
    const tester = new ReachTester(base, { changed: () => this.#proxyChanged(), tested: () => this.#poke('history') });
    const context = {
      ...base,
      tester,
      enforcement: new Enforcement(base, tester),
      records: { admittedAt: 0, gapsFrom: Number.POSITIVE_INFINITY, woken: [] },
    };
    this.context = context;
    this.#adoption = new Adoption(context, () => this.#mirrors, {
      changed: () => this.#poke('mirrors'),
      failed: this.#reporterFor('adoption'),
    });
    this.#mirrors = new MirrorKeeper(context, this.#adoption, this.#reporterFor('mirrors'));
    this.counts = new ApiServerCounts(context, () => this.storeSoon());
    this.#recorder = new HistoryRecorder(context, this.counts, () => this.#poke('counts'));
    this.#wasBlind = Boolean(view.blind);
    if (!view.blind) this.#observe();
    const drill = new StandingDrill(context, () => this.adopting !== undefined);
    const tasks: Record<TaskName, Task | false> = {
      certificates: config.certificates.issue && keepCertificates(context),
      reach: () => tester.run(),
      mirrors: () => this.#mirrors.run().finally(() => this.#poke('adoption')),
      adoption: () => this.#adoption.run(),
      wake: config.wake.enabled && wakeAfterOutages(context),
      sweep: config.sweep.enabled && sweepAfterOutages(context),
      history: () => this.#recorder.run(),
      counts: () => this.counts.run(),
      drill: () => drill.run(),
      status: () => this.#publishStatus(),
    };
    for (const name of TASKS) {
      const task = tasks[name];
      // Acting on an old view could delete a mirror whose source has been parked since.
      const run = task && (async () => (view.blind && name !== 'status' ? BLIND_POLL_MS : task()));
      if (run) this.#loops.set(name, new Loop(run, signal, this.#reporterFor(name)));
    }
  }

  /** Something that the view watches has changed. */
  poke(): void {
    const { bundle, blind } = this.context.view;
    if (!blind) this.#observe();
    if (this.#wasBlind && !blind) this.#poke(...TASKS);
    this.#wasBlind = Boolean(blind);
    this.#poke('mirrors');
    if (bundle !== this.#bundle || bundle === '') this.#poke('certificates', 'reach');
    this.#bundle = bundle;
  }

  /** A probe of the proxy's replicas has found something new. */
  replicasChanged(): void {
    this.#proxyChanged();
    this.#poke('reach');
  }

  /** The history has news that the next leader must not miss. */
  storeSoon(): void {
    this.#recorder.hurry();
    this.#poke('history');
  }

  end(): void {
    this.#ended.abort();
    // The next term finds them stored.
    this.context.metrics.failOpens.dropUnscraped();
  }

  /** What is still to be protected, and will be with nobody's help. */
  get adopting(): string | undefined {
    const { pairs } = this.context.view;
    const pending = pairs.find((pair) => protectionOf(pair) === 'Unprotected' && this.#adoption.isDue(pair.engine));
    return pending && `${pending.name} is not protected yet`;
  }

  get status(): Omit<ControllerStatus, 'updatedAt'> {
    const { view, tester, configDigest, drills } = this.context;
    const engines = [...tester.latest].map(([name, { reached, healthy, cause }]) => [
      name,
      { reached, healthy, cause },
    ]);
    const errors = [...this.#loops].flatMap(([task, { error }]) => (error ? [`${task}: ${error}`] : []));
    return {
      engines: Object.fromEntries(engines),
      warnings: present(view.blind, this.#mirrors.warnings, this.#adoption.warnings, errors).map(withoutSecrets),
      notes: [...this.#recorder.problems, ...this.#mirrors.notes],
      configDigest,
      drill: drills.last,
    };
  }

  #observe(): void {
    const { view, events } = this.context;
    if (this.#recorder.observe()) this.storeSoon();
    events.announceChanges(view.pairs, (engine, reason) => {
      if (reason === 'FailedOver') return this.#mirrors.failover.causeFor(engine.name);
      if (reason === 'Protected') return undefined;
      return view.isReleased(engine.name) ? 'it was released' : this.#adoption.whyLeftAlone(engine);
    });
  }

  #proxyChanged(): void {
    this.#mirrors.failover.update();
    this.#poke('mirrors', 'wake');
  }

  #poke(...names: TaskName[]): void {
    for (const name of names) this.#loops.get(name)?.poke();
  }

  #reporterFor(task: TaskName): Failed {
    const { log, metrics, signal } = this.context;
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
      const { api, config } = this.context;
      await writeRecord(api, config.namespace, CONFIG_MAP.status, { updatedAt: new Date().toISOString(), ...status });
      this.#published = { text, at: Date.now() };
    }
    return STATUS_POLL_MS;
  }
}
