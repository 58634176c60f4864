import { POD_CREATION } from '../admission/match.ts';
import { unique } from '../collections.ts';
import { type Scope, scopeOf } from '../objects/scope.ts';
import { nearest } from '../suggest.ts';
import { compileRule } from '../verdict/match.ts';
import { compileGlob, hasEnded, isGlob, parseResource, type Rule } from '../verdict/rule.ts';
import { type Config, ownRules } from './config.ts';

function rulesInForce(config: Config): Rule[] {
  const now = Date.now();
  return ownRules(config).filter((rule) => !hasEnded(rule, now));
}

function scopeOfPattern(pattern: string): Scope | undefined {
  const { group, resource } = parseResource(pattern);
  return scopeOf(group, resource);
}

function everyNamespace({ namespaces, resources, scope }: Rule): string | undefined {
  const glob = namespaces?.find((each) => /^\*+$/.test(each));
  if (glob) return `opens every namespace. Replace "${glob}" with the namespaces that it needs.`;
  const resource =
    namespaces || scope === 'cluster' ? undefined : resources?.find((each) => scopeOfPattern(each) !== 'Cluster');
  if (!resource) return undefined;
  const otherwise =
    scope || scopeOfPattern(resource) ? '' : ', or "scope: cluster" if it is meant for cluster-scoped objects';
  return `opens ${resource} in every namespace. Add the namespaces that it needs${otherwise}.`;
}

function exec(rule: Rule): string | undefined {
  const anyone = { namespaces: undefined, names: undefined, users: undefined, groups: undefined };
  const matches = compileRule({ ...rule, ...anyone });
  const request = { ...POD_CREATION, operation: 'CONNECT', name: '', user: '', groups: [] };
  const open = ['exec', 'attach'].filter((subresource) => matches({ ...request, subresource }));
  if (open.length === 0) return undefined;
  const names = open.map((each) => `pods/${each}`).join(' and ');
  const operations = rule.operations
    ? 'Take CONNECT out of its operations'
    : 'Set "operations: [CREATE, UPDATE, DELETE]"';
  return `opens ${names}, so commands can be run in pods unchecked. ${operations}, or add ${names} to exceptResources.`;
}

/** A lifeline cannot have an end, and is how one says that a boot needs the rule. */
function noEnd({ maxDuration, until, lifeline }: Rule): string | undefined {
  if (Number.isFinite(maxDuration) || until !== undefined || lifeline) return undefined;
  return 'has no end: it stays open for as long as the engine is away. Set a limit such as "maxDuration: 2h", or a time in until.';
}

/** About the user's rules that open more than is likely meant. */
export function ruleWarnings(config: Config): string[] {
  return rulesInForce(config).flatMap((rule) =>
    [everyNamespace(rule), exec(rule), noEnd(rule)].flatMap((text) => (text ? `rule "${rule.name}" ${text}` : [])),
  );
}

function absence(pattern: string, existing: readonly string[]): string {
  if (isGlob(pattern)) return `has the pattern "${pattern}", which matches no namespace. Correct it or remove it.`;
  // Stricter than for a key, since a wrong guess that is followed opens somebody else's namespace.
  const meant = nearest(pattern, existing, Math.min(2, pattern.length / 2));
  const advice = meant
    ? `Did you mean "${meant}"?`
    : 'Correct it or remove it: the rule is open to whoever creates it.';
  return `names the namespace "${pattern}", which does not exist. ${advice}`;
}

/** About the namespaces in the user's rules that the cluster does not have, which is how a typo shows. */
export function namespaceWarnings(config: Config, existing: readonly string[]): string[] {
  const names = new Set(existing);
  return rulesInForce(config).flatMap(({ name, namespaces }) =>
    unique(namespaces ?? [])
      .filter((pattern) => !(isGlob(pattern) ? existing.some(compileGlob(pattern)) : names.has(pattern)))
      .map((pattern) => `rule "${name}" ${absence(pattern, existing)}`),
  );
}
