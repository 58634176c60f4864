import { unique } from '../collections.ts';

/** Worst first. */
export const SEVERITIES = ['error', 'warning', 'undetermined'] as const;
export type Severity = (typeof SEVERITIES)[number];

export interface Finding {
  check: string;
  severity: Severity;
  summary: string;
  evidence: string[];
  fix: string;
  /** The `file:line` of the object that it is about, if that came from a file. */
  location?: string;
}

export type { Skipped } from '../kube/omissions.ts';

/** An outage hits thousands of objects at once, and a few of them make the point. */
export function firstFew(lines: readonly string[], most = 8): string[] {
  const distinct = unique(lines);
  return distinct.length > most ? [...distinct.slice(0, most), `and ${distinct.length - most} more`] : distinct;
}

export function listOf(names: readonly string[]): string {
  return firstFew(names, 5).join(', ');
}
