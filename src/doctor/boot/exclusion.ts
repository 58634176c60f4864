import { groupBy, unique } from '../../collections.ts';
import { NAMESPACE_NAME_LABEL } from '../../mirror/names.ts';
import { hasRoomForCondition } from '../../mirror/split.ts';
import { freeLabel } from '../../text.ts';
import type { Hook } from '../hooks.ts';
import { isCustom, oneLine } from './rules.ts';
import { type BootWrite, selectedNamespace } from './write.ts';

/** Requesters whose names differ from node to node, so that only their group can be named. */
const NODE_GROUPS = ['system:nodes', 'system:bootstrappers', 'system:ovn-nodes', 'system:multus'];
/** Every server that checks a token sends these, and nothing is stored. */
const REVIEWS = ['tokenreviews', 'subjectaccessreviews'];

/** Single quotes keep the YAML around it readable. */
const literal = (text: string): string => `'${text.replace(/['\\]/g, '\\$&')}'`;
const among = (field: string, values: readonly string[]): string =>
  `${field} in [${unique(values).map(literal).join(', ')}]`;

function requesterOf({ user, groups, resource }: BootWrite): string {
  if (REVIEWS.includes(resource)) return '';
  const group = groups.find((each) => NODE_GROUPS.includes(each));
  return group ? `${literal(group)} in request.userInfo.groups` : `request.userInfo.username == ${literal(user)}`;
}

function clausesOf(requester: string, writes: readonly BootWrite[]): string[] {
  const groups = writes.filter(isCustom).map(({ group }) => group);
  const resources = writes.filter((write) => !isCustom(write)).map(({ resource }) => resource);
  return [
    ...(groups.length > 0 ? [among('request.resource.group', groups)] : []),
    ...(resources.length > 0 ? [among('request.resource.resource', resources)] : []),
  ].map((what) => (requester ? `${requester} && ${what}` : what));
}

/** A matchCondition that is false for each requester's own resources, and for nothing else. */
function conditionFor(writes: readonly BootWrite[], hooks: readonly Hook[]): string {
  const clauses = [...groupBy(writes, requesterOf)].flatMap(([requester, group]) => clausesOf(requester, group));
  const expression = `!(${clauses.join(' || ')})`;
  if (!hooks.every(({ webhook }) => hasRoomForCondition(webhook)))
    return `join \`${expression}\` to one of its matchConditions with &&`;
  const taken = new Set(hooks.flatMap(({ webhook }) => webhook.matchConditions?.map(({ name }) => name) ?? []));
  return `add \`${oneLine({ name: freeLabel('not-at-start', taken), expression })}\` to its matchConditions`;
}

function selectorFor(writes: readonly BootWrite[]): string {
  const values = unique(writes.map(selectedNamespace)).sort();
  const expression = oneLine({ key: NAMESPACE_NAME_LABEL, operator: 'NotIn', values });
  return `exclude ${values.join(', ')} in its namespaceSelector, with the matchExpression \`${expression}\``;
}

/** What to change in these webhooks so that they no longer match these writes. Tenants use `default`, so it stays in. */
export function exclusion(writes: readonly BootWrite[], hooks: readonly Hook[]): string {
  const parts = groupBy(writes, (write) => ['', 'default'].includes(selectedNamespace(write)));
  const [bySelector, byCondition] = [parts.get(false), parts.get(true)];
  const steps = [bySelector && selectorFor(bySelector), byCondition && conditionFor(byCondition, hooks)];
  const names = unique(hooks.map(({ webhook }) => `"${webhook.name}"`));
  return `change ${names.length > 1 ? 'each of the webhooks' : 'webhook'} ${names.join(', ')}: ${steps.filter(Boolean).join(', and ')}`;
}
