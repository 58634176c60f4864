import { droppedFrom, type Outage } from './outage.ts';

/** An outage's fail-opens under one rule. */
export interface RuleCount {
  rule: string;
  count: number;
  /** How many of them are heartbeats and dry runs. */
  unlisted: number;
}

/** An outage without its lines, as `blackstart history` and the metrics give it. */
export interface Figures extends Omit<Outage, 'admissions' | 'tallies' | 'cursors' | 'forgotten'> {
  /** So far, if it has not ended. */
  unenforcedSeconds: number;
  /** The largest first. */
  byRule: RuleCount[];
  /** Fail-opens whose lines had no room. */
  dropped: number;
}

export function figuresOf(outage: Outage, now: number): Figures {
  const { admissions: _lines, tallies, cursors: _cursors, forgotten: _forgotten, ...rest } = outage;
  const byRule = new Map<string, RuleCount>();
  for (const { rule, count, unlisted } of tallies) {
    const sum = byRule.get(rule) ?? { rule, count: 0, unlisted: 0 };
    byRule.set(rule, { rule, count: sum.count + count, unlisted: sum.unlisted + (unlisted ? count : 0) });
  }
  const end = outage.endedAt ? Date.parse(outage.endedAt) : now;
  return {
    ...rest,
    unenforcedSeconds: Math.round((end - Date.parse(outage.lastInForceAt)) / 1000),
    byRule: [...byRule.values()].sort((a, b) => b.count - a.count),
    dropped: droppedFrom(outage),
  };
}
