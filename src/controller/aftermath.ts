import { summaryOf } from '../history/store/figures.ts';
import { noteAllowances, noteFindings, noteWoken } from '../history/store/ledger.ts';
import type { Outage } from '../history/store/outage.ts';
import { SAME_OUTAGE_MS } from '../history/store/retention.ts';
import type { HistoryWriter } from '../history/store/writer.ts';
import type { TermContext } from './enforcement.ts';

/** What is woken this long after `wake.maxWait` has passed is no longer an outage's doing. */
const WAKE_MS = 10 * 60_000;
/** An outage's line in the log waits this long for its sweep. */
const SWEEP_MS = 10 * 60_000;

function isFinal({ config, records }: TermContext, { endedAt = '', findings }: Outage, now: number): boolean {
  const awaitsSweep = config.sweep.enabled && (!findings || records.sweep?.uncheckedSince);
  return now - Date.parse(endedAt) >= (awaitsSweep ? SWEEP_MS : SAME_OUTAGE_MS);
}

/** Adds what the other tasks know to the outages' records, and logs each outage once nothing more is to come. */
export function noteAftermath(context: TermContext, history: HistoryWriter): void {
  const { config, view, records, log } = context;
  const now = Date.now();
  const last = history.outages.at(-1);
  const woken = records.woken.splice(0);
  if (!last) return;
  const isWaking = !last.endedAt || now - Date.parse(last.endedAt) < config.wake.maxWait + WAKE_MS;
  if (isWaking && noteWoken(last, woken)) history.changed(last);
  if (noteAllowances(last, view.allowances ?? [], now)) history.changed(last);
  for (const outage of history.outages.filter(({ logged, findings }) => !logged || !findings)) {
    if (noteFindings(outage, records.sweep, now)) history.changed(outage);
    if (outage.logged || !isFinal(context, outage, now)) continue;
    log.info({ outage: summaryOf(outage, now) }, 'outage on record');
    history.changed(Object.assign(outage, { logged: true }));
  }
}
