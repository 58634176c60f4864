import type { Period } from '../../durations.ts';
import { compareText, present, printable } from '../../text.ts';
import { lastTimeOf } from './admission.ts';
import { describeGap, type Gap, periodOf, skipsWebhooks } from './gap.ts';
import type { Outage } from './outage.ts';
import { gapsIn, type History } from './store.ts';

/** The members by which a script tells a clean report from one that cannot know. */
export interface Completeness {
  complete: boolean;
  /** In sentences, the most important first. */
  unknown: string[];
}

/** Room for the name of every kind in a cluster. */
export const LONGEST_NOTE = 20_000;

export function completeness(unknown: readonly string[]): Completeness {
  return { complete: unknown.length === 0, unknown: unknown.map((each) => printable(each, LONGEST_NOTE)) };
}

export function outagesSince({ outages }: History, since: number): Outage[] {
  return outages.filter(({ endedAt, admissions, gaps }) =>
    [endedAt, ...admissions.map(lastTimeOf), ...gaps.map(({ to }) => to)].some((at) => !at || Date.parse(at) >= since),
  );
}

export function gapsSince(history: History, since: number): Gap[] {
  return gapsIn(history).filter(({ to }) => Date.parse(to) >= since);
}

/** A write in the period's first or last second must be in the log too. */
export function isLogged(logs: readonly Period[], period: Period): boolean {
  return logs.some(({ from, to }) => from <= period.from - 1000 && period.to + 1000 <= to);
}

/** What the history cannot tell of the time from `since` on, and no audit log of these times does either. */
export function unknownIn(history: History, since: number, logs: readonly Period[] = []): string[] {
  const { forgotten, forgottenUntil = '', beganAt = '', uncounted, unreadable } = history;
  const lacks = (from: number, to: number): boolean =>
    to >= since && !isLogged(logs, { from: Math.max(from, since), to });
  const gaps = gapsSince(history, since).sort((a, b) => compareText(b.to, a.to));
  const outages = outagesSince(history, since).toReversed();
  return present(
    gaps.filter(skipsWebhooks).map(describeGap),
    unreadable.map((why) => `A record is left out: ${why}`),
    since > 0 &&
      lacks(since, Date.parse(beganAt)) &&
      `The history begins at ${beganAt}, and says nothing of the time before.`,
    lacks(0, Date.parse(forgottenUntil)) &&
      `To make room, the history has forgotten ${forgotten} of its outages before ${forgottenUntil}.`,
    outages.some(({ endedAt }) => !endedAt) && 'An outage is going on, and its last seconds are not on record yet.',
    uncounted && logs.length === 0 && `A short loss of the proxy may leave no trace, because ${uncounted}.`,
    gaps.filter((gap) => !skipsWebhooks(gap) && lacks(periodOf(gap).from, periodOf(gap).to)).map(describeGap),
    outages.flatMap(({ lastInForceAt, endedAt, undercounted }) =>
      endedAt && undercounted && lacks(Date.parse(lastInForceAt), Date.parse(endedAt))
        ? `In the outage of ${lastInForceAt}, the API server may have admitted more than is counted: ${undercounted}.`
        : [],
    ),
  );
}
