import { anyParked } from '../engines/parking.ts';
import { type Gap, type GapKind, gapSince } from '../history/store/gap.ts';
import type { LastLook } from '../history/store/last-look.ts';
import { rememberingAssess } from '../plan/assess.ts';
import { hasFailedOver, isManaged } from '../plan/names.ts';
import { keyOfPair, type Pair, skipsPolicy, sourceDigest } from '../plan/source.ts';
import type { Context } from './view.ts';

/** A mirror follows its source within milliseconds, as each API server follows both. Only a longer lag is a gap. */
const LAG_MS = 2000;
/** A watch is taken to have told of a change once the process has run for this long after it. */
const WATCH_MS = 1000;
/** It looks every 2 s, unless it is frozen or cannot read the cluster. */
const PAUSE_MS = 4000;
/** The version of a source whose mirror is behind. It equals no later one. */
const BEHIND = 'behind';

interface OpenGap {
  kind: GapKind;
  detail: string;
  from: number;
  /** It counts only if it still lasts at this time. */
  countsAt: number;
}

const IN_PLACE = 'in place';

/** Entries in place follow every change of their source, and are lost only with it. */
function versionOf({ source, mirror, inPlace }: Pair): string | undefined {
  if (inPlace) return `${IN_PLACE} ${inPlace.metadata.uid}`;
  return source?.webhooks?.length ? `${sourceDigest(source)} ${mirror?.metadata.uid}` : undefined;
}

/** What became of a source between the last leader's last look and the time at which it was seen like this. */
function gapOf(pair: Pair, before: string | undefined, watchedAt: number): Gap[] {
  const { name, source, mirror } = pair;
  if (before === undefined) {
    const createdAt = !mirror && skipsPolicy(pair) && Date.parse(source?.metadata.creationTimestamp ?? '');
    return createdAt ? [gapSince(createdAt, 'mirror-behind', `${name} was found parked with no mirror`)] : [];
  }
  const changed = before.startsWith(IN_PLACE)
    ? before !== `${IN_PLACE} ${source?.metadata.uid}`
    : !pair.inPlace && anyParked(source) && before !== versionOf(pair);
  const detail = `${name} or its mirror changed while no controller led`;
  return changed && (skipsPolicy(pair) || Date.now() - watchedAt > LAG_MS)
    ? [gapSince(watchedAt, 'mirror-behind', detail)]
    : [];
}

/** Finds the times in which entries were in failover, or did not stand for the webhooks that are parked. */
export class MirrorGaps {
  /** For the next leader. The source of a mirror keeps its last one while it is gone or empty, since its engine will write it again. */
  versions: LastLook['sources'] = {};
  readonly #context: Pick<Context, 'config' | 'view'>;
  readonly #assess = rememberingAssess();
  readonly #open = new Map<string, OpenGap>();
  readonly #ended: Gap[] = [];
  /** The times of the last looks. Only the first is older than `WATCH_MS`. */
  #looks: number[] = [];
  /** As the term first saw them. */
  #first: Pair[] | undefined;

  constructor(context: Pick<Context, 'config' | 'view'>) {
    this.#context = context;
  }

  /** Whether some policy may be skipped now. */
  get behind(): boolean {
    return [...this.#open.values()].some(({ kind, countsAt }) => kind === 'mirror-behind' && Date.now() >= countsAt);
  }

  /** Call it whenever a webhook configuration has changed, and before anything acts on that. */
  observe(): void {
    const { pairs } = this.#context.view;
    const behind = pairs.filter((pair) => skipsPolicy(pair) || this.#isStaleByHand(pair, pairs));
    const now = Date.now();
    this.#looks = [...this.#looks, now].filter((_, index, all) => now - (all[index + 1] ?? now) < WATCH_MS);
    const [from = now, next = now] = this.#looks;
    this.#keepOpen([
      ...behind.map(({ name, mirror }): OpenGap => {
        const detail = mirror ? `the mirror of ${name} was behind its source` : `${name} was parked with no mirror`;
        return { kind: 'mirror-behind', detail, from, countsAt: now + (mirror && next - from < PAUSE_MS ? LAG_MS : 0) };
      }),
      ...pairs
        .filter(({ mirror }) => hasFailedOver(mirror))
        .map(({ engine }): OpenGap => ({ kind: 'failover', detail: engine.name, from: now, countsAt: now })),
    ]);
    for (const pair of pairs) {
      const [key, version] = [keyOfPair(pair), versionOf(pair)];
      if (version) this.versions[key] = version;
      // Its loss has been seen, and a mirror stands in for it unless it is released or uninstalled.
      else if (this.versions[key]?.startsWith(IN_PLACE)) delete this.versions[key];
    }
    this.#first ??= pairs;
    if (this.behind) for (const pair of behind) this.versions[keyOfPair(pair)] = BEHIND;
  }

  /** Finds the gaps between the last leader's last look and this term's first. */
  resume(watchedAt: number, before: LastLook['sources'] = {}): void {
    for (const pair of this.#first ?? []) {
      const [key, last] = [keyOfPair(pair), before[keyOfPair(pair)]];
      this.#ended.push(...gapOf(pair, last, watchedAt));
      if (last && !last.startsWith(IN_PLACE)) this.versions[key] ??= last;
    }
  }

  /** The gaps since the last call. One that lasts is given in pieces. */
  take(): Gap[] {
    const gaps = this.#ended.splice(0);
    for (const gap of this.#open.values()) {
      if (Date.now() < gap.countsAt) continue;
      gaps.push(gapSince(gap.from, gap.kind, gap.detail));
      gap.from = Date.now();
    }
    return gaps;
  }

  /** Ends the open gaps that are not among these. */
  #keepOpen(lasting: readonly OpenGap[]): void {
    for (const [key, { kind, detail, from, countsAt }] of this.#open) {
      if (lasting.some((each) => each.detail === key)) continue;
      if (Date.now() >= countsAt) this.#ended.push(gapSince(from, kind, detail));
      this.#open.delete(key);
    }
    for (const gap of lasting) if (!this.#open.has(gap.detail)) this.#open.set(gap.detail, gap);
  }

  /** A mirror from `blackstart mirror` has no digest of its source, so it takes a plan to tell. */
  #isStaleByHand(pair: Pair, pairs: Pair[]): boolean {
    if (!pair.mirror || pair.inPlace || isManaged(pair.mirror) || !anyParked(pair.source)) return false;
    return this.#assess(pairs, this.#context.config)[pairs.indexOf(pair)]?.problems.stale !== undefined;
  }
}
