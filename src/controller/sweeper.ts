import { timeText } from '../durations.ts';
import { messageOf } from '../errors.ts';
import { skippedPeriods } from '../history/store/store.ts';
import { CONFIG_MAP, readRecord, writeRecord } from '../installation/records.ts';
import { skipsPolicy } from '../plan/source.ts';
import { announce, BLIND_SPOT_MS, MOST_FINDINGS, type SweepRecord, stillStanding } from '../recovery/findings.ts';
import type { TermContext } from './enforcement.ts';
import type { Task } from './loop.ts';

const POLL_MS = 1000;
const HEARTBEAT_MS = 30_000;
/** Fail-opens that go on while the engine is healthy, such as for slow Leases, must not keep it sweeping. */
const REST_MS = 10_000;
/** A failover outlasts its outage by some seconds. One sweep does for both if it waits until no gap has grown for this long. */
const QUIET_MS = 3000;
/** A gap can also grow for ever, as behind a firewall. */
const LONGEST_WAIT_MS = 60_000;

/** The findings and the end of the unchecked time are in one record, so a crash only means starting again. */
async function swept(context: TermContext, record: SweepRecord, since: string): Promise<SweepRecord> {
  const { api, config, view, log, signal, enforcement, records } = context;
  const { allowances, configurations, pairs } = view;
  // They bring an HTTP client and CEL, which a follower and `blackstart status` can do without.
  const [{ engineTrial }, { sweep }] = [await import('./engine-trial.ts'), await import('../recovery/sweep.ts')];
  const [{ setbacks }, from, until] = [enforcement, Date.parse(since) - BLIND_SPOT_MS, Date.now()];
  log.info({ since }, 'sweeping');
  const found = new Map((await stillStanding(api, record.findings)).map((finding) => [finding.uid, finding]));
  const { trial, close } = engineTrial(api, config, pairs);
  const outage = () => enforcement.outageSince(setbacks);
  const skipped = records.history && skippedPeriods(records.history);
  const options = { config, allowances, skipped, configurations, from, until, trial, outage, signal };
  try {
    for await (const finding of sweep(api, options)) {
      if (!found.has(finding.uid)) log.warn(finding, 'a pod that was admitted unchecked needs attention');
      found.set(finding.uid, finding);
      await announce(api, finding).catch((error) => log.warn({ cause: messageOf(error) }, 'could not record an Event'));
    }
  } finally {
    close();
  }
  const omitted = record.omitted + Math.max(found.size - MOST_FINDINGS, 0);
  return { enforcingAt: timeText(until), findings: [...found.values()].slice(0, MOST_FINDINGS), omitted };
}

/**
 * Keeps a heartbeat of when policy was last in force. Any time that it has not seen, its own absence included, stays
 * on record as unchecked until the pods created in it have been swept.
 */
export function sweepAfterOutages(context: TermContext): Task {
  const { api, config, view, log, enforcement, records } = context;
  const isEnforcing = enforcement.wait();
  let seen = { setbacks: 0, admittedAt: 0 };
  let notBefore = 0;
  let quietAt = 0;
  let dueSince: number | undefined;
  let restsUntil = 0;

  async function save(record: SweepRecord): Promise<SweepRecord> {
    await writeRecord(api, config.namespace, CONFIG_MAP.sweep, record);
    records.sweep = record;
    return record;
  }

  async function load(): Promise<SweepRecord> {
    const stored = await readRecord<SweepRecord>(api, config.namespace, CONFIG_MAP.sweep);
    const fresh = { enforcingAt: timeText(Date.now()), findings: [], omitted: 0 };
    return save(stored ? { ...stored, uncheckedSince: stored.uncheckedSince ?? stored.enforcingAt } : fresh);
  }

  async function sweepIfDue(record: SweepRecord, since: string): Promise<void> {
    const now = performance.now();
    if (now < notBefore || view.reading || !records.history || !(await isEnforcing())) return;
    // Pods are taken through the entries, and would pass a policy that has none.
    if (view.pairs.some(skipsPolicy)) return;
    dueSince ??= now;
    if (now < quietAt && now < dueSince + LONGEST_WAIT_MS) return;
    const { findings, omitted } = await save(await swept(context, record, since));
    notBefore = performance.now() + REST_MS;
    // While a gap goes on growing the sweep would always seem pending, and so be reported as overdue.
    if (now < quietAt) restsUntil = notBefore;
    dueSince = undefined;
    log.info({ findings: findings.length + omitted - record.omitted }, 'swept');
  }

  async function beatIfDue(record: SweepRecord): Promise<void> {
    if (Date.now() - Date.parse(record.enforcingAt) < HEARTBEAT_MS) return;
    const findings = await stillStanding(api, record.findings);
    await save({ findings, omitted: findings.length > 0 ? record.omitted : 0, enforcingAt: timeText(Date.now()) });
  }

  async function noteLapses(record: SweepRecord): Promise<SweepRecord> {
    const { setbacks } = enforcement;
    const gapsFrom = performance.now() < restsUntil ? Number.POSITIVE_INFINITY : records.gapsFrom;
    // The tests may never meet some replica, and the history lacks one whose admin port is out of reach.
    const admittedAt = Math.max(enforcement.lastAdmittedAt, records.admittedAt, seen.admittedAt);
    const lapsed = setbacks !== seen.setbacks || admittedAt > seen.admittedAt || Number.isFinite(gapsFrom);
    const uncheckedSince = timeText(Math.min(Date.parse(record.uncheckedSince ?? record.enforcingAt), gapsFrom));
    const noted =
      lapsed && uncheckedSince !== record.uncheckedSince ? await save({ ...record, uncheckedSince }) : record;
    if (Number.isFinite(gapsFrom)) quietAt = performance.now() + QUIET_MS;
    if (records.gapsFrom === gapsFrom) records.gapsFrom = Number.POSITIVE_INFINITY;
    if (setbacks !== seen.setbacks) dueSince = undefined;
    seen = { setbacks, admittedAt };
    return noted;
  }

  return async () => {
    if (enforcement.engines.length === 0) return POLL_MS;
    const { answering } = enforcement;
    const record = await noteLapses(records.sweep ?? (await load()));
    if (record.uncheckedSince) await sweepIfDue(record, record.uncheckedSince);
    else if (answering) await beatIfDue(record);
    return POLL_MS;
  };
}
