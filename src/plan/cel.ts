import { unique } from '../collections.ts';
import { present } from '../text.ts';
import { isGlob, parseResource, type ResourcePattern, type Rule } from '../verdict/rule.ts';

/** The API server leaves empty fields out of `request`, and reading one is an error that would refuse the write. */
function guarded(field: string): string {
  return `(has(${field}) ? ${field} : "")`;
}

const FIELD = {
  group: guarded('request.resource.group'),
  resource: 'request.resource.resource',
  subresource: guarded('request.subResource'),
  namespace: guarded('request.namespace'),
  name: guarded('request.name'),
  user: guarded('request.userInfo.username'),
};

/** JSON's string escapes are all valid in CEL. */
const literal = JSON.stringify;

function join(terms: readonly string[], operator: '&&' | '||'): string {
  const [neutral, absorbing] = operator === '&&' ? ['true', 'false'] : ['false', 'true'];
  if (terms.includes(absorbing)) return absorbing;
  const left = unique(terms).filter((term) => term !== neutral);
  return left.length > 1 ? `(${left.join(` ${operator} `)})` : (left[0] ?? neutral);
}

function globTerm(value: string, pattern: string): string {
  const parts = pattern.split('*');
  if (parts.every((part) => part === '')) return 'true';
  if (parts.length === 2 && parts[1] === '') return `${value}.startsWith(${literal(parts[0])})`;
  if (parts.length === 2 && parts[0] === '') return `${value}.endsWith(${literal(parts[1])})`;
  const quoted = parts.map((part) => part.replace(/[\\^$.+?()[\]{}|]/g, '\\$&'));
  return `${value}.matches(${literal(`^${quoted.join('[\\s\\S]*')}$`)})`;
}

function oneOf(value: string, patterns: readonly string[]): string {
  const exact = unique(patterns.filter((pattern) => !isGlob(pattern)));
  const terms = patterns.filter(isGlob).map((pattern) => globTerm(value, pattern));
  if (exact.length > 0)
    terms.unshift(exact.length > 1 ? `${value} in ${literal(exact)}` : `${value} == ${literal(exact[0])}`);
  return join(terms, '||');
}

export function resourcesToCel(resources: readonly string[]): string {
  const termsOf = (pattern: ResourcePattern): string[] =>
    (['resource', 'group', 'subresource'] as const).map((part) => oneOf(FIELD[part], [pattern[part]]));
  const terms = resources.map((each) => join(termsOf(parseResource(each)), '&&'));
  return join(terms, '||');
}

/** Identities come before the long lists of resources, because they rule out most requests. */
function ruleToCel(rule: Partial<Rule>): string {
  const { namespaces, operations, users, groups, names, resources, exceptResources } = rule;
  const terms = [
    namespaces && oneOf(FIELD.namespace, namespaces),
    users && oneOf(FIELD.user, users),
    groups && `(has(request.userInfo.groups) && request.userInfo.groups.exists(g, ${oneOf('g', groups)}))`,
    operations && oneOf('request.operation', operations),
    names && oneOf(FIELD.name, names),
    resources && resourcesToCel(resources),
    exceptResources && `!(${resourcesToCel(exceptResources)})`,
  ];
  return join(present(...terms), '&&');
}

/**
 * True for the requests that one of the rules matches. Scope is left to the webhook's own rules: give namespaced
 * entries only the rules that can match namespaced requests, and likewise for cluster scope.
 */
export function rulesToCel(rules: readonly Partial<Rule>[]): string {
  return join(rules.map(ruleToCel), '||');
}
