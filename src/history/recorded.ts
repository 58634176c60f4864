import { printable } from '../text.ts';
import { lastTimeOf, sumTallies } from './admission.ts';
import { type Filter, inNamespace, lineOf, type Part } from './line.ts';
import { describeGap, droppedFrom, type Gap, type Outage } from './outage.ts';
import type { History } from './store.ts';

export interface Recorded extends Part {
  /** Those that reach into the time that was asked for. */
  gaps: Gap[];
  allowances: Outage['allowances'];
}

/** What the controller stored, and all that it knows to be missing from that. */
export function recordedIn(history: History, filter: Filter): Recorded {
  const inRange = (time: string | undefined): boolean => time === undefined || Date.parse(time) >= filter.since;
  const outages = history.outages.filter(
    ({ endedAt, admissions, gaps }) =>
      inRange(endedAt) || admissions.map(lastTimeOf).some(inRange) || gaps.some(({ to }) => inRange(to)),
  );
  const ledgers = history.between ? [...outages, history.between] : outages;
  const lines = ledgers
    .flatMap(({ admissions }) => admissions)
    .filter((each) => inRange(lastTimeOf(each)) && inNamespace(filter, each.namespace))
    .map((each) => lineOf(each, 'recorded'));
  const counted = sumTallies(ledgers.flatMap(({ tallies }) => tallies.filter(({ unlisted }) => unlisted))).map(
    ({ engine, rule, reason, unlisted = '', count }) => ({
      engine: printable(engine),
      rule: printable(rule),
      reason: printable(reason),
      unlisted: printable(unlisted),
      count,
      source: 'recorded' as const,
    }),
  );
  const dropped = ledgers.reduce((sum, ledger) => sum + droppedFrom(ledger), 0);
  const gaps = ledgers
    .flatMap((ledger) => ledger.gaps)
    .filter(({ to }) => inRange(to))
    .sort((a, b) => Date.parse(a.from) - Date.parse(b.from));

  const notes = [...gaps.map(describeGap), ...history.unreadable.map((why) => `A record is left out: ${why}`)];
  if (dropped > 0)
    notes.push(`The records had no room for ${dropped} of the proxy's fail-opens. Its log and an audit log have them.`);
  // It is not always the oldest outage that makes room.
  const newest = history.outages.at(-1)?.lastInForceAt;
  if (history.forgotten > 0 && inRange(newest))
    notes.push(`To make room, the history has forgotten ${history.forgotten} of its outages before ${newest}.`);
  if ((filter.since > 0 || filter.namespace !== undefined) && (counted.length > 0 || dropped > 0))
    notes.push('Recorded counts are those of whole records: they cannot be divided by time or namespace.');
  return { lines, counted, dropped, notes, gaps, allowances: outages.flatMap(({ allowances }) => allowances) };
}
