import * as z from 'zod';

/** A request that was admitted unchecked, or several that differ only in their time. Times are RFC 3339, in UTC. */
export const admissionSchema = z.object({
  at: z.iso.datetime(),
  /** Set if there were several. */
  lastAt: z.iso.datetime().optional(),
  /** Of reviews. A write meets each of the engine's webhooks, so it can count more than once. */
  count: z.number(),
  /** The same reviews, by an id of their webhook. Absent from the records of earlier releases. */
  byWebhook: z.record(z.string(), z.number()).optional(),
  engine: z.string(),
  rule: z.string(),
  reason: z.string(),
  user: z.string(),
  operation: z.string(),
  /** `resource[.group][/subresource]` */
  resource: z.string(),
  namespace: z.string(),
  /** Empty if the API server had yet to generate it. */
  name: z.string(),
});
export type Admission = z.output<typeof admissionSchema>;

/** All of an admission but its times and its count. */
export const TEXT_FIELDS = ['engine', 'rule', 'reason', 'user', 'operation', 'resource', 'namespace', 'name'] as const;

/** How many fail-opens of one sort there were. These are exact, whatever became of the lines. */
export const tallySchema = z.object({
  engine: z.string(),
  rule: z.string(),
  reason: z.string(),
  /** Set for those that are counted and not listed. */
  unlisted: z.string().optional(),
  count: z.number(),
});
export type Tally = z.output<typeof tallySchema>;

/** What a cluster writes all the time by itself, and what stores nothing. */
const HEARTBEATS = new Set([
  'leases.coordination.k8s.io',
  'nodes/status',
  'pods/status',
  'events',
  'events.events.k8s.io',
  'tokenreviews.authentication.k8s.io',
  'selfsubjectreviews.authentication.k8s.io',
  'subjectaccessreviews.authorization.k8s.io',
  'selfsubjectaccessreviews.authorization.k8s.io',
  'selfsubjectrulesreviews.authorization.k8s.io',
  'localsubjectaccessreviews.authorization.k8s.io',
]);

/** The name under which a request is only counted, so that it cannot push the rest out. Undefined if it is listed. */
export function unlistedAs(resource: string, dryRun = false): string | undefined {
  if (dryRun) return 'dry runs';
  return HEARTBEATS.has(resource) ? resource : undefined;
}

/** The API server only counts what it admits without the proxy, so those fail-opens are unlisted under this name. */
export const BY_API_SERVER = 'by the API server alone';

/** The API server does not know which of the lifeline's rules applied. */
export const LIFELINE_RULE = 'lifeline';

/** Stands for the rules that have no tally of their own, because there were too many. */
export const OTHER_RULES = '(other)';

/** Whether the proxy admitted it because it found the engine unavailable. */
export function isOfOutage({ reason }: Pick<Tally, 'reason'>): boolean {
  return reason === 'cold' || reason === 'down';
}

export function tallyKey({ engine, rule, reason, unlisted }: Omit<Tally, 'count'>): string {
  return `${engine} ${rule} ${reason} ${unlisted ?? ''}`;
}

export function sumTallies(tallies: Iterable<Tally>): Tally[] {
  const sums = new Map<string, Tally>();
  for (const each of tallies)
    sums.set(tallyKey(each), { ...each, count: each.count + (sums.get(tallyKey(each))?.count ?? 0) });
  return [...sums.values()];
}

export function totalOf(counted: readonly { count: number }[]): number {
  return counted.reduce((sum, { count }) => sum + count, 0);
}

export function lastTimeOf({ at, lastAt }: Admission): string {
  return lastAt ?? at;
}

/** One line for the reviews of both, with the first one's texts. */
export function joined<Line extends Admission>(one: Line, other: Line): Line {
  const times = [one.at, other.at, lastTimeOf(one), lastTimeOf(other)].sort();
  const byWebhook = one.byWebhook && other.byWebhook && { ...one.byWebhook };
  if (byWebhook)
    for (const [id, count] of Object.entries(other.byWebhook ?? {})) byWebhook[id] = count + (byWebhook[id] ?? 0);
  return { ...one, at: times[0], lastAt: times[3], count: one.count + other.count, byWebhook };
}

/** Makes one line of those that differ only in their time. Oldest first. */
export function fold<Line extends Admission>(admissions: Iterable<Line>): Line[] {
  const lines = new Map<string, Line>();
  for (const each of admissions) {
    const key = JSON.stringify(TEXT_FIELDS.map((field) => each[field]));
    const known = lines.get(key);
    lines.set(key, known ? joined(known, each) : each);
  }
  return [...lines.values()].sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
}

/**
 * Keeps lines up to a total `weight` of `room`, in their order. Each group of one user, resource and rule gives up its
 * newest lines last, and the groups take turns, so that a flood pushes out only itself.
 */
export function fairShare<Line extends Pick<Admission, 'user' | 'resource' | 'rule'>>(
  lines: readonly Line[],
  room: number,
  weight: (line: Line) => number = () => 1,
): Line[] {
  const ranks = new Map<string, number>();
  const turns: number[][] = [];
  for (let index = lines.length - 1; index >= 0; index--) {
    const { user, resource, rule } = lines[index] as Line;
    const key = `${resource} ${rule} ${user}`;
    const rank = ranks.get(key) ?? 0;
    ranks.set(key, rank + 1);
    if (!turns[rank]?.push(index)) turns[rank] = [index];
  }
  const kept = new Set<number>();
  let left = room;
  for (const index of turns.flat()) {
    left -= weight(lines[index] as Line);
    if (left < 0) break;
    kept.add(index);
  }
  return lines.filter((_, index) => kept.has(index));
}
