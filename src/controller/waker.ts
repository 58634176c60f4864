import { wake } from '../recovery/wake.ts';
import { compileGlobs } from '../verdict/glob.ts';
import type { Context } from './context.ts';
import type { DirectWay } from './direct-way.ts';
import { type Answering, type Enforcement, Gate } from './enforcement.ts';

const POLL_MS = 500;
/** A second pass catches what failed again, say on a proxy replica that recovered a moment later. */
const SECOND_PASS_MS = 10_000;
/** A new leader does not repeat what the last one did within this time. */
const HANDOVER_MS = 60_000;

/** The passes that are due since one way to the engines last failed. */
class Round {
  since = Date.now() - HANDOVER_MS;
  readonly #way: Answering;
  readonly #gate: Gate;
  #setbacks = 0;
  #passesLeft = 2;
  #notBefore = 0;

  constructor(context: Context, enforcement: Enforcement, way: Answering) {
    this.#way = way;
    this.#gate = new Gate(context, enforcement, way);
  }

  async isDue(): Promise<boolean> {
    if (this.#way.setbacks !== this.#setbacks) {
      this.#setbacks = this.#way.setbacks;
      this.since = Date.now();
      this.#passesLeft = 2;
      this.#notBefore = 0;
    }
    return this.#passesLeft > 0 && performance.now() >= this.#notBefore && (await this.#gate.isOpen());
  }

  passed(): void {
    this.#passesLeft--;
    this.#notBefore = performance.now() + SECOND_PASS_MS;
  }
}

/**
 * Wakes once policy is in force after an outage, and once on taking the lead, since an outage may have gone unseen.
 * Tenants whose requests go straight to the engine are not kept waiting for the proxy.
 */
export class Waker {
  readonly #context: Context;
  readonly #direct: DirectWay;
  readonly #rounds: Round[];
  readonly #woke: (workload: string) => void;

  constructor(context: Context, enforcement: Enforcement, direct: DirectWay, woke: (workload: string) => void) {
    this.#context = context;
    this.#direct = direct;
    this.#woke = woke;
    this.#rounds = [enforcement, direct].map((way) => new Round(context, enforcement, way));
  }

  async run(): Promise<number> {
    await this.#direct.refresh();
    for (const round of this.#rounds) {
      if (!(await round.isDue())) continue;
      await this.#pass(round.since);
      round.passed();
    }
    return POLL_MS;
  }

  async #pass(since: number): Promise<void> {
    const { api, config, log, metrics, signal } = this.#context;
    const covered = config.rules.filter((rule) => !rule.resources).flatMap((rule) => rule.namespaces ?? []);
    log.info('looking for stalled workloads');
    await wake(api, {
      ...config.wake,
      maxWaitMs: config.wake.maxWait,
      isSystem: compileGlobs(['kube-system', ...covered]),
      since,
      signal,
      waiting: (services) => log.info({ services }, 'waiting for webhooks before waking'),
      woke: ({ name: objectName, error, ...rest }) => {
        metrics.woken.inc({ kind: rest.kind, result: error ? 'refused' : 'woken' });
        if (error) log.warn({ ...rest, objectName, cause: error }, 'could not wake');
        else log.info({ ...rest, objectName }, 'woke');
        if (!error) this.#woke(`${rest.kind} ${rest.namespace}/${objectName}`);
      },
    });
  }
}
