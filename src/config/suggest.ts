import { closest, distance } from 'fastest-levenshtein';

/** The end of an error message: the nearest valid name, or all of them when none is near. */
export function suggest(given: string, valid: readonly string[]): string {
  if (valid.length === 0) return 'There are none to choose from.';
  const lower = valid.map((name) => name.toLowerCase());
  const nearest = closest(given.toLowerCase(), lower);
  const near = distance(given.toLowerCase(), nearest) <= Math.max(2, given.length / 2);
  return near ? `Did you mean "${valid[lower.indexOf(nearest)]}"?` : `Valid names are: ${valid.join(', ')}.`;
}
