/** A write that takes 34 s fails even under Ignore. The rest is left for other webhooks and for storage. */
export const BUDGET_SECONDS = 25;
export const LEASE_SECONDS = 2;
const LONGEST_SECONDS = 30;

/** The source's timeout and a second for the proxy, so that the engine keeps all of its time. */
export function mirrorTimeout(sourceSeconds: number): number {
  return Math.min(sourceSeconds + 1, LONGEST_SECONDS);
}

/** A webhook that a lifeline request can meet. */
export interface Wait {
  seconds: number;
  /** How often it is called in turn: 0 for a validating webhook, as those run side by side; 2 if it can be reinvoked. */
  turns: 0 | 1 | 2;
}

/** How long one lifeline request waits if every entry is capped at `cap` seconds and runs out its time. */
export function worstCase(waits: readonly Wait[], cap: number): number {
  const inTurn = waits.reduce((sum, { seconds, turns }) => sum + turns * Math.min(seconds, cap), 0);
  return inTurn + Math.max(0, ...waits.filter(({ turns }) => turns === 0).map(({ seconds }) => Math.min(seconds, cap)));
}

/** The longest timeout for lifeline entries that keeps within the budget, or 1 if none does. */
export function lifelineCap(waits: readonly Wait[]): number {
  let cap = LONGEST_SECONDS;
  while (cap > 1 && worstCase(waits, cap) > BUDGET_SECONDS) cap--;
  return cap;
}
