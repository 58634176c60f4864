import { groupBy, unique } from '../../collections.ts';
import type { Snapshot } from '../../model/snapshot.ts';
import { titleOf } from '../../objects/webhooks.ts';
import { installedIn } from '../../plan/traces.ts';
import { clean, present } from '../../text.ts';
import type { Rule } from '../../verdict/rule.ts';
import { diagnose } from '../doctor/diagnose.ts';
import { type Finding, firstFew } from '../finding.ts';
import type { RescuePlan } from './plan.ts';
import { describeStuck } from './stuck.ts';

function describeRule(rule: Rule): string {
  const { operations, resources, exceptResources, names, namespaces, scope, users, groups } = rule;
  const who = [...(users ?? []), ...(groups ?? []).map((group) => `the group ${group}`)];
  return present(
    `${operations?.join(', ') ?? 'Any write'} of ${resources?.join(', ') ?? 'anything'}`,
    exceptResources && `but ${exceptResources.join(', ')}`,
    names && `named ${names.join(', ')}`,
    namespaces ? `in ${namespaces.join(', ')}` : scope !== 'cluster' && 'in any namespace',
    `by ${who.join(', ') || 'anyone'}`,
  ).join(' ');
}

/** What is stuck, and all that would be opened. */
export function planLines({ stuck, hooks, rules, warnings, snapshot }: RescuePlan): string[] {
  const items = (lines: readonly string[]): string[] => lines.map((line) => `  - ${clean(line, 20_000)}`);
  const [causes, left] = [firstFew(describeStuck(stuck)), snapshot.configurations.rescued.map(titleOf)];
  const split = [...groupBy(hooks, ({ configuration }) => titleOf(configuration))];
  return present(
    causes.length > 0 && ['Stuck, because the servers of these webhooks are down:', ...items(causes)],
    left.length > 0 && ['An earlier rescue has left changes in these, which will be put back:', ...items(left)],
    split.length > 0 && [
      'While their servers are down, these webhooks will be split:',
      ...items(split.map(([title, own]) => `${title}: ${own.map(({ webhook }) => webhook.name).join(', ')}`)),
      'They will admit only this unchecked. For all other writes they keep their failurePolicy:',
      ...items(unique(rules.map(describeRule))),
    ],
    warnings.map((line) => clean(`Warning: ${line}`)),
  );
}

/** How to keep it from happening again. */
export function adviceOn(snapshot: Snapshot): string[] {
  if (!installedIn(snapshot.configurations))
    return ['`blackstart init` writes the values with which Blackstart does this by itself at each restart.'];
  const causes = diagnose(snapshot).findings.filter(({ check }) => ['deadlock', 'timeouts', 'drain'].includes(check));
  return causes.length > 0 ? unique(causes.map(({ fix }) => fix)) : ['Run `blackstart drill`.'];
}

/** Doctor's errors, but for those about the next restart. */
export function currentErrors(snapshot: Snapshot): Finding[] {
  const isLater = ({ check }: Finding): boolean => ['deadlock', 'timeouts', 'conversion', 'slow-lease'].includes(check);
  return diagnose(snapshot).findings.filter((each) => each.severity === 'error' && !isLater(each));
}
