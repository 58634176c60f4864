import { present, someOf } from '../../text.ts';
import { BY_API_SERVER, totalOf } from './admission.ts';
import { skipsWebhooks } from './gap.ts';
import { droppedFrom, type Ledger, type Outage } from './outage.ts';
import { asWrites } from './writes.ts';

/** An outage's fail-opens under one rule. */
export interface RuleCount {
  rule: string;
  count: number;
  /** How many of them are only counted. */
  unlisted: number;
}

type Bookkeeping = Exclude<keyof Ledger, 'gaps'> | 'forgotten' | 'forgottenUntil' | 'logged';

/** An outage without its lines, as `blackstart history`, the log and the metrics give it. */
export interface Figures extends Omit<Outage, Bookkeeping> {
  /** So far, if it has not ended. */
  unenforcedSeconds: number;
  /** The largest first. */
  byRule: RuleCount[];
  /** How many of those the API servers admitted alone. */
  byApiServer: number;
  /** Fail-opens whose lines had no room. */
  dropped: number;
  tenants: ReturnType<typeof tenantsIn>;
}

type TenantFacts = Pick<Outage, 'gaps' | 'ignoring' | 'allowances'>;

/** What became of the writes that no rule or allowance covers, whenever the engine gave no verdict. */
function tenantsIn({ gaps, ignoring }: TenantFacts): 'refused' | 'exposed' | 'unknown' {
  if (gaps.some(skipsWebhooks) || ignoring?.length) return 'exposed';
  return ignoring ? 'refused' : 'unknown';
}

/** An outage is long where a cluster sleeps, and its length says little of what got in. This does. */
export function describeTenants(outages: readonly TenantFacts[]): string {
  if (outages.some(({ gaps }) => gaps.some(skipsWebhooks)))
    return "Tenants' writes may have gone unchecked too, while a mirror was behind or missing.";
  const ignoring = outages.flatMap((each) => each.ignoring ?? []);
  const allowed = outages.flatMap(({ allowances }) => allowances.flatMap(({ namespaces }) => namespaces));
  const exceptions = present(
    'a rule',
    allowed.length > 0 && `an allowance for ${someOf(allowed)}`,
    ignoring.length > 0 && `the failurePolicy Ignore of ${someOf(ignoring)}`,
  );
  const claim = `writes were checked or refused, unless ${exceptions.join(' or ')} admitted them.`;
  return outages.some((each) => !each.ignoring)
    ? `If the mirrors were current and no webhook had failurePolicy Ignore, which is not on record, tenants' ${claim}`
    : `Tenants' ${claim}`;
}

export function figuresOf(outage: Outage, now: number): Figures {
  const { admissions, tallies, cursors, apiServers, lastLook, forgotten, forgottenUntil, logged, ...rest } = outage;
  const byRule = new Map<string, RuleCount>();
  for (const { rule, count, unlisted } of tallies) {
    const sum = byRule.get(rule) ?? { rule, count: 0, unlisted: 0 };
    byRule.set(rule, { rule, count: sum.count + count, unlisted: sum.unlisted + (unlisted ? count : 0) });
  }
  const end = outage.endedAt ? Date.parse(outage.endedAt) : now;
  return {
    ...rest,
    unenforcedSeconds: Math.round((end - Date.parse(outage.lastInForceAt) - (outage.resumed?.calmMs ?? 0)) / 1000),
    byRule: [...byRule.values()].sort((a, b) => b.count - a.count),
    byApiServer: totalOf(tallies.filter(({ unlisted }) => unlisted === BY_API_SERVER)),
    dropped: droppedFrom(outage),
    tenants: tenantsIn(outage),
  };
}

/** With how many writes its lines stand for, which is too dear to work out at each scrape. */
export function summaryOf(outage: Outage, now: number): Figures & { writes: number } {
  return { ...figuresOf(outage, now), writes: totalOf(asWrites(outage.admissions)) };
}
