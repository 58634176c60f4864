import { stringify } from 'yaml';
import { groupBy, unique } from '../../collections.ts';
import { freeLabel } from '../../text.ts';
import { IGNORE_RULE } from '../../verdict/decide.ts';
import { clusterWide, inside } from '../../verdict/preset-parts.ts';
import { FOR_KUBERNETES } from '../../yaml-style.ts';
import type { BootWrite } from './write.ts';

/** A rule as the config file spells it, and the writes that it was made for. */
export interface BootRule {
  rule: { name: string; namespaces?: readonly string[] } & Record<string, unknown>;
  writes: BootWrite[];
}

/** A restart may come at any time and take any time, and the proxy is down at its start. */
const AS_THE_PRESETS = { during: 'any-outage', maxDuration: 'unlimited', lifeline: true };

/** Of a component's own kinds only a few are modelled, and it writes the others of their group as well. */
export function isCustom({ group }: BootWrite): boolean {
  return group.includes('.') && !group.endsWith('.k8s.io');
}

function resourceOf(write: BootWrite): string {
  return isCustom(write) ? `*.${write.group}/*` : write.target;
}

/** As YAML that can be pasted into a list. */
export function oneLine(value: object): string {
  return stringify(value, { ...FOR_KUBERNETES, collectionStyle: 'flow', flowCollectionPadding: false }).trim();
}

/** One for each namespace, and one for each requester of cluster-scoped writes. Their names avoid those `taken`. */
export function rulesAdmitting(writes: readonly BootWrite[], taken: readonly string[] = []): BootRule[] {
  const names = new Set([IGNORE_RULE, ...taken]);
  return [...groupBy(writes, ({ namespace, user }) => namespace || user).values()].map((group) => {
    const [{ namespace, user }] = group;
    const name = freeLabel(namespace || `${user.split(':').at(-1)}-cluster`, names);
    const match = namespace ? inside(namespace) : clusterWide(unique(group.map(resourceOf)), { users: [user] });
    return { rule: { name, ...match, ...AS_THE_PRESETS }, writes: group };
  });
}
