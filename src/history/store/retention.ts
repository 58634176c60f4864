import { isAllowanceRule } from '../../verdict/allowance.ts';
import type { Outage } from './outage.ts';

/** An outage that begins this soon after the end of another is the same one. */
export const SAME_OUTAGE_MS = 60_000;
const NIGHTS_KEPT = 90;
const NEWEST_KEPT = 5;

/** Kubernetes and EKS give their own parts these prefixes. `system:admin` is the administrator of k3s and OpenShift. */
const MACHINE = /^(system:(?!admin$)|eks:)/;

/** A night keeps a record of its own, so that its timeline stays. */
export function canResume({ endedAt, released, firstNodeAt, logged }: Outage, at: number): boolean {
  return endedAt !== undefined && at - Date.parse(endedAt) < SAME_OUTAGE_MS && !released && !firstNodeAt && !logged;
}

function worthOf({ allowances, tallies, findings, admissions, firstNodeAt, gaps }: Outage): number {
  const signs = [
    tallies.length + admissions.length > 0 || gaps.some(({ kind }) => kind !== 'no-controller'),
    firstNodeAt,
    admissions.some(({ user }) => !MACHINE.test(user)),
    findings?.count,
    allowances.length,
    tallies.some(({ rule }) => isAllowanceRule(rule)),
  ];
  return signs.findLastIndex(Boolean);
}

/** The order in which these outages, given oldest first, lose their lines and are forgotten when room is short. */
export function leastWorthFirst(outages: readonly Outage[]): Outage[] {
  const nights = outages.filter(({ firstNodeAt }) => firstNodeAt).slice(-NIGHTS_KEPT);
  const spared = new Set([...nights, ...outages.slice(-NEWEST_KEPT)]);
  return outages
    .map((outage) => ({ outage, spared: Number(spared.has(outage)), worth: worthOf(outage) }))
    .sort((a, b) => a.spared - b.spared || a.worth - b.worth)
    .map(({ outage }) => outage);
}
