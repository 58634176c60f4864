import * as z from 'zod';
import { type Period, timeText } from '../../durations.ts';

/** What each kind of gap means, after "From A to B". */
const GAP_WORDS = {
  'proxy-unreachable': () => 'the proxy was out of reach, and the API server admitted alone',
  'engine-unreachable': () => 'an engine gave the API server no answer, and a webhook with `Ignore` admitted',
  failover: () => 'the API server called the engine without the proxy, and admitted alone if a lifeline call failed',
  'mirror-behind': (detail) => `any write may have skipped a policy, a tenant's too: ${detail}`,
  'no-controller': () =>
    'no controller was watching. The API server may have admitted alone, and a replica that ended meanwhile left only its log',
  'replica-unread': (detail) => `a replica's fail-opens could not be collected: ${detail}`,
  dropped: () => "there were more fail-opens than a record holds. The proxy's log has them all",
} satisfies Record<string, (detail?: string) => string>;
export type GapKind = keyof typeof GAP_WORDS;
export const GAP_KINDS = Object.keys(GAP_WORDS) as GapKind[];

/** A time in which more may have been admitted unchecked than the record lists. */
export const gapSchema = z.object({
  /** A `GapKind`, unless a later release wrote it. */
  kind: z.string(),
  from: z.iso.datetime(),
  to: z.iso.datetime(),
  /** The replica or the webhook configuration that it is about, and the cause. */
  detail: z.string().optional(),
});
export type Gap = z.output<typeof gapSchema>;

export function gapSince(from: number, kind: GapKind, detail?: string): Gap {
  return { kind, from: timeText(from), to: timeText(Date.now()), ...(detail && { detail }) };
}

/** In such a gap a webhook was not called at all. So no rule confines what got in, and no audit log shows it. */
export function skipsWebhooks({ kind }: Pick<Gap, 'kind'>): boolean {
  return kind === 'mirror-behind';
}

/** For the clocks, and for the time that an API server takes to load a configuration. */
const SLACK_MS = 2000;

/** The time of the writes that a gap can hide. */
export function periodOf(gap: Gap): Period {
  const slack = skipsWebhooks(gap) ? SLACK_MS : 0;
  return { from: Date.parse(gap.from) - slack, to: Date.parse(gap.to) + slack };
}

export function describeGap({ kind, from, to, detail }: Gap): string {
  const words = Object.hasOwn(GAP_WORDS, kind) ? GAP_WORDS[kind as GapKind](detail) : `the record has a gap: ${kind}`;
  return `From ${from} to ${to} ${words}.`;
}
