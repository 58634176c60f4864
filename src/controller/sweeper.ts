import { withAllowances } from '../config/config.ts';
import { messageOf } from '../errors.ts';
import { CONFIG_MAP, readRecord, writeRecord } from '../kube/records.ts';
import { announce, type Finding, MOST_FINDINGS, type SweepRecord, stillStanding } from '../recovery/findings.ts';
import { sweep } from '../recovery/sweep.ts';
import { cannotCheck, type Trial } from '../recovery/trial.ts';
import { overlaps } from '../verdict/allowance.ts';
import type { Context } from './context.ts';
import { type Enforcement, Gate } from './enforcement.ts';

const POLL_MS = 1000;
const HEARTBEAT_MS = 30_000;
/** An outage can begin this long before a test shows it. It also allows for the API server's clock. */
const BLIND_SPOT_MS = 15_000;
/** Fail-opens that go on while the engine is healthy, such as for slow Leases, must not keep it sweeping. */
const REST_MS = 10_000;

/**
 * Keeps a heartbeat of when policy was last in force. Any time that it cannot vouch for, its own absence included, stays
 * on record as unchecked until the pods created in it have been swept.
 */
export class Sweeper {
  record: SweepRecord | undefined;
  readonly #context: Context;
  readonly #enforcement: Enforcement;
  readonly #gate: Gate;
  readonly #lastCollected: () => number;
  #setbacks = 0;
  #admittedAt = 0;
  #notBefore = 0;

  constructor(context: Context, enforcement: Enforcement, lastCollected: () => number) {
    this.#context = context;
    this.#enforcement = enforcement;
    this.#lastCollected = lastCollected;
    this.#gate = new Gate(context, enforcement);
  }

  async run(): Promise<number> {
    if (this.#enforcement.engines.length === 0) return POLL_MS;
    const record = this.record ?? (await this.#load());
    const { setbacks, answering } = this.#enforcement;
    // The tests may never meet some replica, and the history lacks one whose admin port is out of reach.
    const lastAdmittedAt = Math.max(this.#enforcement.lastAdmittedAt, this.#lastCollected());
    const lapsed = setbacks !== this.#setbacks || lastAdmittedAt > this.#admittedAt;
    if (lapsed && !record.uncheckedSince) await this.#save({ ...record, uncheckedSince: record.enforcingAt });
    this.#setbacks = setbacks;
    this.#admittedAt = Math.max(this.#admittedAt, lastAdmittedAt);

    const current = this.record as SweepRecord;
    if (current.uncheckedSince) {
      if (performance.now() >= this.#notBefore && !this.#context.view.reading && (await this.#gate.isOpen())) {
        const { api, config, view } = this.#context;
        // It brings an HTTP client and CEL, which a follower and `blackstart status` can do without.
        const { EngineTrial } = await import('./engine-trial.ts');
        const trial = new EngineTrial(api, config, view.pairs);
        await this.#sweep(current, current.uncheckedSince, trial.submit).finally(() => trial.close());
      }
    } else if (answering && Date.now() - Date.parse(current.enforcingAt) >= HEARTBEAT_MS) {
      const findings = await stillStanding(this.#context.api, current.findings);
      await this.#save({
        ...current,
        findings,
        omitted: findings.length > 0 ? current.omitted : 0,
        enforcingAt: new Date().toISOString(),
      });
    }
    return POLL_MS;
  }

  async #load(): Promise<SweepRecord> {
    const { api, config } = this.#context;
    const stored = await readRecord<SweepRecord>(api, config.namespace, CONFIG_MAP.sweep);
    const fresh = { enforcingAt: new Date().toISOString(), findings: [], omitted: 0 };
    return this.#save(stored ? { ...stored, uncheckedSince: stored.uncheckedSince ?? stored.enforcingAt } : fresh);
  }

  async #save(record: SweepRecord): Promise<SweepRecord> {
    await writeRecord(this.#context.api, this.#context.config.namespace, CONFIG_MAP.sweep, record);
    this.record = record;
    return record;
  }

  /** The findings and the end of the unchecked time are stored in one write, so a crash only means starting again. */
  async #sweep(record: SweepRecord, since: string, trial: Trial): Promise<void> {
    const { api, config, view, log, signal } = this.#context;
    const { setbacks } = this.#enforcement;
    const until = Date.now();
    log.info({ since }, 'sweeping');
    const found = new Map<string, Finding>(
      (await stillStanding(api, record.findings)).map((finding) => [finding.uid, finding]),
    );
    const from = Date.parse(since) - BLIND_SPOT_MS;
    const allowances = view.allowances?.filter((each) => overlaps(each, from, until)) ?? [];
    const options = {
      config: withAllowances(config, allowances, until),
      configurations: view.configurations,
      from,
      until,
      trial,
      outage: () => this.#enforcement.outageSince(setbacks),
      signal,
    };
    for await (const finding of sweep(api, options)) {
      if (!found.has(finding.uid)) log.warn(finding, 'a pod that was admitted unchecked needs attention');
      found.set(finding.uid, finding);
      await announce(api, finding).catch((error: unknown) =>
        log.warn({ cause: messageOf(error) }, 'could not record an Event'),
      );
    }
    // An engine that restarted meanwhile may have answered before it had loaded its policies.
    const outage = await options.outage();
    if (outage) throw cannotCheck(outage);
    const findings = [...found.values()];
    const omitted = record.omitted + Math.max(findings.length - MOST_FINDINGS, 0);
    await this.#save({
      enforcingAt: new Date(until).toISOString(),
      findings: findings.slice(0, MOST_FINDINGS),
      omitted,
    });
    this.#notBefore = performance.now() + REST_MS;
    log.info({ findings: findings.length }, 'swept');
  }
}
