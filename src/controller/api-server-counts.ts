import type { Config } from '../config/config.ts';
import { messageOf } from '../errors.ts';
import { BY_API_SERVER, LIFELINE_RULE, sumTallies, type Tally } from '../history/store/admission.ts';
import {
  type ApiServers,
  advance,
  type CountingRound,
  MOST_WEBHOOKS,
  noApiServers,
} from '../history/store/api-servers.ts';
import { type Gap, gapSince } from '../history/store/gap.ts';
import type { HistoryWriter } from '../history/store/writer.ts';
import { type ApiServerReading, countApiServers, readFailOpens } from '../kube/api-servers.ts';
import { LIFELINE_PREFIX } from '../plan/names.ts';
import { webhookOwners } from '../plan/owners.ts';
import type { FailOpenLabels } from '../telemetry/fail-open-counter.ts';
import { printable } from '../text.ts';
import { IGNORE_RULE } from '../verdict/decide.ts';
import type { TermContext } from './enforcement.ts';

/** Those of `blackstart_fail_open_total` that the API servers' counts go to. */
export function seriesOf({ engines }: Config): FailOpenLabels[] {
  return engines.flatMap(({ name: engine }) =>
    [LIFELINE_RULE, IGNORE_RULE].flatMap((rule) =>
      ['proxy-unreachable', 'engine-unreachable'].map((reason) => ({ engine, rule, reason })),
    ),
  );
}

/** For each API server, so that their load stays near that of one more Prometheus. */
const CALM_MS = 30_000;
const OUTAGE_MS = 10_000;
/** A load balancer chooses the server. Of three, this many reads for each miss one in about 2% of rounds. */
const READS_PER_SERVER = 4;

/** What the API servers have admitted alone since the last time that this was taken. */
export interface Counts {
  tallies: Tally[];
  gaps: Gap[];
  /** To be stored with the tallies. Absent if it has not changed. */
  apiServers?: ApiServers;
}

/** Reads the API servers' own counts of the calls to entries that failed open. */
export class ApiServerCounts {
  /** The last that has ended. */
  round: CountingRound | undefined;
  /** When each server had last been read at the last `take`, by the time of its start. */
  countedAt: Record<string, number> | undefined;
  #readAt: Record<string, number> | undefined;
  /** When the first of the untaken fail-opens was read. */
  #risenAt: number | undefined;
  readonly #context: TermContext;
  readonly #counted: () => void;
  #state: ApiServers | undefined;
  #untaken: Counts = { tallies: [], gaps: [] };

  constructor(context: TermContext, counted: () => void) {
    this.#context = context;
    this.#counted = counted;
  }

  /** Takes nothing while the first of the fail-opens was read after `readBefore`. */
  take(readBefore = Number.POSITIVE_INFINITY): Counts {
    if (this.#risenAt !== undefined && this.#risenAt > readBefore) return { tallies: [], gaps: [] };
    const taken = this.#untaken;
    this.#risenAt = undefined;
    this.countedAt = this.#readAt;
    this.#untaken = { tallies: [], gaps: [] };
    return taken;
  }

  async run(): Promise<number> {
    const { api, records, signal } = this.#context;
    const { history } = records;
    if (!history) return CALM_MS;
    const state = this.#state ?? this.#resume(history);
    const [startedAt, seen] = [Date.now(), new Set<number>()];
    let problem: string | undefined;
    try {
      const expected = await countApiServers(api).catch(() => 0);
      for (let reads = 0; reads === 0 || (seen.size < expected && reads < expected * READS_PER_SERVER); reads++) {
        const askedAt = Date.now();
        const reading = await readFailOpens(api, MOST_WEBHOOKS);
        seen.add(reading.startedAt);
        this.#add(state, reading, askedAt);
      }
      if (expected === 0) problem = 'no Leases in kube-system tell the controller how many API servers there are';
      else if (seen.size < expected) problem = `only ${seen.size} of ${expected} API servers were read`;
    } catch (error) {
      signal.throwIfAborted();
      problem = `the API server's /metrics cannot be read: ${printable(messageOf(error), 300)}`;
    }
    this.round = { startedAt, wholeSince: state.wholeSince, problem };
    this.#counted();
    return (history.recent ? OUTAGE_MS : CALM_MS) * Math.max(seen.size, 1);
  }

  #resume(history: HistoryWriter): ApiServers {
    this.#readAt = history.lastLook?.countedAt;
    this.#state = structuredClone(history.apiServers) ?? noApiServers(Date.now());
    return this.#state;
  }

  #add(state: ApiServers, reading: ApiServerReading, askedAt: number): void {
    const { config, view } = this.#context;
    const { changedAt } = state;
    const risen = advance(state, reading, Math.max(Date.now(), changedAt + 1));
    if (state.changedAt !== changedAt) this.#untaken.apiServers = structuredClone(state);
    const from = this.#readAt?.[reading.startedAt] ?? Math.max(reading.startedAt, state.since);
    const times: Record<string, number> = { ...this.#readAt, [reading.startedAt]: askedAt };
    this.#readAt = Object.fromEntries(
      state.servers.map(({ startedAt }) => [startedAt, times[startedAt] ?? state.since]),
    );
    if (risen.size === 0) return;
    const ownerOf = webhookOwners(config, view.configurations);
    for (const [name, count] of risen) {
      const owner = ownerOf(name);
      if (!owner?.isLiveEntry) continue;
      const { engine, reason } = owner;
      const rule = name.startsWith(LIFELINE_PREFIX) ? LIFELINE_RULE : IGNORE_RULE;
      this.#untaken.tallies = sumTallies([
        ...this.#untaken.tallies,
        { engine, rule, reason, unlisted: BY_API_SERVER, count },
      ]);
      this.#risenAt ??= Date.now();
      this.#untaken.gaps.push(gapSince(from, reason));
    }
  }
}
