import { unique } from '../collections.ts';
import type { EngineConfig } from '../config/config.ts';
import { ENGINE_KINDS } from '../engines/kinds.ts';
import type { HistoryWriter } from '../history/store/writer.ts';
import { rememberingAssess } from '../plan/assess.ts';
import { EMPTIED_ANNOTATION } from '../plan/names.ts';
import { skipsPolicy } from '../plan/source.ts';
import type { SweepRecord } from '../recovery/findings.ts';
import type { ReachTester } from './reach.ts';
import type { Context } from './view.ts';

/** A route to the engines, as it was last seen. */
export interface EngineRoute {
  readonly answering: boolean;
  /** Grows whenever it is seen not to answer. */
  readonly setbacks: number;
}

/** Tells whether policy is in force, for the tasks that must wait until it is. Only mirrored engines count. */
export class Enforcement implements EngineRoute {
  readonly #context: Context;
  readonly #tester: ReachTester;
  readonly #assess = rememberingAssess();

  constructor(context: Context, tester: ReachTester) {
    this.#context = context;
    this.#tester = tester;
  }

  get engines(): EngineConfig[] {
    return unique(this.#context.view.pairs.filter(({ mirror }) => mirror).map(({ engine }) => engine));
  }

  get answering(): boolean {
    const { engines } = this;
    return engines.length > 0 && engines.every(({ name }) => this.#tester.latest.get(name)?.healthy);
  }

  get setbacks(): number {
    return this.#tester.setbacks;
  }

  /** When a replica that the tests met last admitted a write unchecked, in milliseconds; 0 if none has. */
  get lastAdmittedAt(): number {
    return Math.max(0, ...[...this.#tester.latest.values()].map((each) => Date.parse(each.lastAdmittedAt ?? '') || 0));
  }

  /** Tests again now, and says what is wrong unless the engines have answered every test since `setbacks` was read. */
  async outageSince(setbacks: number): Promise<string | undefined> {
    await this.#tester.run();
    return this.answering && this.setbacks === setbacks ? undefined : 'an engine has been out of reach';
  }

  /** Why an engine that answers may still not be enforcing. Each reason can also be permanent, so waits are bounded. */
  async doubt(): Promise<string | undefined> {
    const { api, view, config } = this.#context;
    for (const pair of view.pairs.filter(({ mirror }) => mirror)) {
      const emptiedAt = Date.parse(pair.mirror?.metadata.annotations?.[EMPTIED_ANNOTATION] ?? '');
      if (Date.now() - emptiedAt < config.wake.maxWait) return `${pair.name} has just lost all its webhooks`;
    }
    // A large plan takes seconds, in which the mirror that is behind would not be written.
    const behind =
      view.pairs.find(skipsPolicy) ??
      this.#assess(view.pairs, config).find((each) => each.mirrored && (!each.exists || each.problems.stale));
    if (behind) return `the mirror of ${behind.name} is not current`;
    for (const engine of this.engines) {
      const why = await ENGINE_KINDS[engine.type].whyNotEnforcing?.(api, engine);
      if (why) return why;
    }
    return undefined;
  }

  /** One task's wait for policy to be in force. The function that it returns tells whether that is over. */
  wait(route: EngineRoute = this): () => Promise<boolean> {
    const { config, log } = this.#context;
    let answeringSince: number | undefined;
    let lastDoubt: string | undefined;
    let setbacks = 0;
    return async () => {
      if (!route.answering || route.setbacks !== setbacks) answeringSince = undefined;
      setbacks = route.setbacks;
      if (!route.answering) return false;
      answeringSince ??= performance.now();
      if (performance.now() - answeringSince >= config.wake.maxWait) return true;
      const doubt = await this.doubt();
      if (doubt && doubt !== lastDoubt) log.info({ cause: doubt }, 'waiting for the engine to enforce');
      lastDoubt = doubt;
      return doubt === undefined;
    };
  }
}

/** What the tasks of one term share. */
export interface TermContext extends Context {
  tester: ReachTester;
  enforcement: Enforcement;
  records: {
    sweep?: SweepRecord;
    history?: HistoryWriter;
    /** The time of the newest listed fail-open that was collected. */
    admittedAt: number;
    /** The start of the history's gaps that the sweep has not heard of. Infinite if there are none. */
    gapsFrom: number;
    /** These await the history. */
    woken: string[];
  };
}
