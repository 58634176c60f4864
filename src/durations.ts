import { UserError } from './errors.ts';

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
export const DURATION = /^(\d+(\.\d+)?(ms|s|m|h))+$/;

/** Reads a Go duration such as `1m30s`, in milliseconds. */
export function parseDuration(text: string): number | undefined {
  // What the API server puts on every review.
  if (/^\d+s$/.test(text)) return Number(text.slice(0, -1)) * 1000;
  if (!DURATION.test(text)) return undefined;
  let total = 0;
  for (const [, amount, unit] of text.matchAll(/([\d.]+)([a-z]+)/g)) {
    total += Number(amount) * (UNIT_MS[unit as string] as number);
  }
  return total;
}

export function formatDuration(ms: number): string {
  const [unit, size] = Object.entries(UNIT_MS).findLast(([, each]) => ms >= each && ms % each === 0) ?? ['ms', 1];
  return `${ms / size}${unit}`;
}

/** How often an endpoint's clocks are read. */
export const TICK_MS = 250;

/** Milliseconds since 1970, both ends included. */
export interface Period {
  from: number;
  to: number;
}

export function timeText(ms: number): string {
  return new Date(ms).toISOString();
}

export function durationFlag(flag: string, value: string): number {
  const ms = parseDuration(value);
  if (ms === undefined)
    throw new UserError(`${flag} must be a duration with a unit, such as 30s or 2h, not "${value}"`);
  return ms;
}
