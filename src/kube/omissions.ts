import { groupBy, unique } from '../collections.ts';

/** In the order in which they are listed. */
const REASONS = {
  excluded: 'left out by --exclude',
  unmatched: 'matches nothing in a searched folder',
  chart: 'a Helm chart, which is not rendered',
  patch: 'a kustomize patch, which is not applied',
  ingredient: 'an input of kustomize, not a manifest',
  fragment: 'a fragment of an object, which is not applied',
  template: 'a template, or has unfilled variables',
  encrypted: 'encrypted with SOPS',
  invalid: 'not a valid object',
  malformed: 'cannot be parsed',
  foreign: 'not a Kubernetes object',
  unreadable: 'cannot be read',
  replaced: 'defined again, differently, by a later file of its folder',
  unsearched: 'hidden or node_modules, so not searched',
};
export type Reason = keyof typeof REASONS;

/** A folder, a file or part of one that is not taken for a manifest. */
export interface Omission {
  path: string;
  reason: Reason;
  /** `file:line` */
  at?: string;
  /** Such as a parser's message. */
  detail?: string;
  /** Other objects of the same file were read. */
  partly?: boolean;
  /** Its text shows a webhook configuration. */
  webhook?: boolean;
}

/** A repository has hundreds of each sort, and their paths are long. */
export const EXAMPLES = 3;

export function someOf(names: readonly string[]): string {
  const distinct = unique(names);
  const shown = distinct.slice(0, EXAMPLES).join(', ');
  return distinct.length > EXAMPLES ? `${shown} and ${distinct.length - EXAMPLES} more` : shown;
}

export function whyOmitted({ reason, detail }: Omission): string {
  return detail ?? REASONS[reason];
}

/** Something that could not be looked at. */
export interface Skipped {
  what: string;
  reason: string;
}

/** One entry for each reason. */
export function summarise(omissions: readonly Omission[]): Skipped[] {
  const groups = groupBy(omissions, ({ reason }) => reason);
  return (Object.keys(REASONS) as Reason[]).flatMap((reason) => {
    const group = groups.get(reason);
    if (!group) return [];
    const [{ at, path, detail }] = group;
    const what = someOf(group.map((each) => (each.partly ? `part of ${each.path}` : each.path)));
    return { what, reason: detail ? `${REASONS[reason]} (${at ?? path}: ${detail})` : REASONS[reason] };
  });
}
