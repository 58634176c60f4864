import { closest, distance } from 'fastest-levenshtein';

const lettersOf = (name: string): string => [...name].sort().join('');

/** The valid name that is fewest edits away, unless that is more than `within`. Case does not count. */
export function nearest(given: string, valid: readonly string[], within: number): string | undefined {
  if (valid.length === 0) return undefined;
  const lower = valid.map((name) => name.toLowerCase());
  const typed = given.toLowerCase();
  const first = closest(typed, lower);
  const edits = distance(typed, first);
  if (edits > within) return undefined;
  // Two swapped letters count as two edits, which leaves "clod" as near to "slow" as to "cold".
  const swapped = lower.find((name) => distance(typed, name) === edits && lettersOf(name) === lettersOf(typed));
  return valid[lower.indexOf(swapped ?? first)];
}

/** The end of an error message: the nearest valid name, or all of them when none is near. */
export function suggest(given: string, valid: readonly string[]): string {
  if (valid.length === 0) return 'There are none to choose from.';
  const meant = nearest(given, valid, Math.max(2, given.length / 2));
  return meant ? `Did you mean "${meant}"?` : `Valid names are: ${valid.join(', ')}.`;
}
