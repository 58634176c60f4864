import { wake } from '../recovery/wake.ts';
import { compileGlobs } from '../verdict/glob.ts';
import type { Context } from './context.ts';
import { type Enforcement, Gate } from './enforcement.ts';

const POLL_MS = 500;
/** A second pass catches what failed again, say on a proxy replica that recovered a moment later. */
const SECOND_PASS_MS = 10_000;
/** A new leader does not repeat what the last one did within this time. */
const HANDOVER_MS = 60_000;

/** Wakes once policy is in force after an outage, and once on taking the lead, since an outage may have gone unseen. */
export class Waker {
  readonly #context: Context;
  readonly #enforcement: Enforcement;
  readonly #gate: Gate;
  #setbacks = 0;
  #since = Date.now() - HANDOVER_MS;
  #passesLeft = 2;
  #notBefore = 0;

  constructor(context: Context, enforcement: Enforcement) {
    this.#context = context;
    this.#enforcement = enforcement;
    this.#gate = new Gate(context, enforcement);
  }

  async run(): Promise<number> {
    if (this.#enforcement.setbacks !== this.#setbacks) {
      this.#setbacks = this.#enforcement.setbacks;
      this.#since = Date.now();
      this.#passesLeft = 2;
      this.#notBefore = 0;
    }
    if (this.#passesLeft > 0 && performance.now() >= this.#notBefore && (await this.#gate.isOpen())) {
      await this.#pass();
      this.#passesLeft--;
      this.#notBefore = performance.now() + SECOND_PASS_MS;
    }
    return POLL_MS;
  }

  async #pass(): Promise<void> {
    const { api, config, log, metrics, signal } = this.#context;
    const covered = config.rules.filter((rule) => !rule.resources).flatMap((rule) => rule.namespaces ?? []);
    log.info('looking for stalled workloads');
    await wake(api, {
      ...config.wake,
      maxWaitMs: config.wake.maxWait,
      isSystem: compileGlobs(['kube-system', ...covered]),
      since: this.#since,
      signal,
      waiting: (services) => log.info({ services }, 'waiting for webhooks before waking'),
      woke: ({ name: objectName, error, ...rest }) => {
        metrics.woken.inc({ kind: rest.kind, result: error ? 'refused' : 'woken' });
        if (error) log.warn({ ...rest, objectName, cause: error }, 'could not wake');
        else log.info({ ...rest, objectName }, 'woke');
      },
    });
  }
}
