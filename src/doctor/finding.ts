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

/** Something that doctor could not look at. */
export interface Skipped {
  what: string;
  reason: string;
}

export function unique<Item>(items: readonly Item[]): Item[] {
  return [...new Set(items)];
}

export function groupBy<Item, Key>(items: readonly Item[], keyOf: (item: Item) => Key): Map<Key, [Item, ...Item[]]> {
  const groups = new Map<Key, [Item, ...Item[]]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** An outage hits thousands of objects at once, and a few of them make the point. */
export function firstFew(lines: readonly string[], most = 8): string[] {
  const distinct = unique(lines);
  return distinct.length > most ? [...distinct.slice(0, most), `and ${distinct.length - most} more`] : distinct;
}

export function listOf(names: readonly string[]): string {
  return firstFew(names, 5).join(', ');
}
