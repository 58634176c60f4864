import type { Span } from './line.ts';
import type { Gap } from './outage.ts';

export interface Metadata {
  name: string;
  namespace?: string;
  labels?: Record<string, string>;
  creationTimestamp?: string | null;
  deletionTimestamp?: string;
  deletionGracePeriodSeconds?: number;
  managedFields?: { manager?: string; subresource?: string; time?: string }[];
}

/** A write that left its time in an object's metadata. */
export interface Footprint {
  /** Rounded down to the second. NaN if the metadata has none. */
  at: number;
  operation: string;
  subresource: string;
  manager?: string;
}

export function footprintsOf(metadata: Metadata): Footprint[] {
  const created = Date.parse(metadata.creationTimestamp ?? '');
  const fields = (metadata.managedFields ?? []).map(({ manager, subresource = '', time = '' }) => ({
    at: Date.parse(time),
    operation: 'UPDATE',
    subresource,
    manager,
  }));
  // The creator's fields are stamped before the mutating webhooks are called, and the object after.
  const creators = fields.filter(({ at, subresource }) => at <= created && !subresource);
  // The timestamp is when the grace period ends.
  const deleted = Date.parse(metadata.deletionTimestamp ?? '') - (metadata.deletionGracePeriodSeconds ?? 0) * 1000;
  return [
    { at: created, operation: 'CREATE', subresource: '', manager: creators.map(({ manager }) => manager).join(',') },
    ...fields.filter((field) => !creators.includes(field)),
    { at: deleted, operation: 'DELETE', subresource: '' },
  ].filter(({ at }) => !Number.isNaN(at));
}

export interface Window extends Span {
  kind: string;
}

/** Merges the gaps of each kind. Where kinds overlap, the first window is the one that says most. */
export function windowsOf(gaps: readonly Gap[], since: number): Window[] {
  const rank = ({ kind }: Window): number => Number(kind !== 'proxy-unreachable');
  const sorted = gaps
    .map(({ kind, from, to }) => ({ kind, from: Math.max(Date.parse(from), since), to: Date.parse(to) }))
    .filter(({ from, to }) => from <= to)
    .sort((a, b) => rank(a) - rank(b) || a.kind.localeCompare(b.kind) || a.from - b.from);
  const windows: Window[] = [];
  for (const next of sorted) {
    const last = windows.at(-1);
    if (last?.kind === next.kind && next.from <= last.to) last.to = Math.max(last.to, next.to);
    else windows.push(next);
  }
  return windows;
}

export function windowAt(windows: readonly Window[], { at }: Footprint): Window | undefined {
  return windows.find(({ from, to }) => at + 1000 > from && at <= to);
}
