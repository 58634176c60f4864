import { append } from '../collections.ts';
import type { Attributes } from '../wire/review.ts';
import { appliesToEngine, compileGlob, compileGlobs, hasEnded, isGlob, parseResource, type Rule } from './rule.ts';

type Test = (request: Attributes) => boolean;

function compileResources(resources: readonly string[]): Test {
  const tests = resources.map(parseResource).map((pattern): Test => {
    const group = compileGlob(pattern.group);
    const resource = compileGlob(pattern.resource);
    const subresource = compileGlob(pattern.subresource);
    return (request) => resource(request.resource) && group(request.group) && subresource(request.subresource);
  });
  return (request) => tests.some((test) => test(request));
}

function not(test: Test): Test {
  return (request) => !test(request);
}

export function compileRule(rule: Rule): Test {
  const { scope, operations } = rule;
  const [namespaces, names, users, groups] = [rule.namespaces, rule.names, rule.users, rule.groups].map(
    (patterns) => patterns && compileGlobs(patterns),
  );
  const fields: (Test | undefined)[] = [
    scope && ((request) => (request.namespace === '') === (scope === 'cluster')),
    namespaces && ((request) => request.namespace !== '' && namespaces(request.namespace)),
    operations && ((request) => operations.some((operation) => operation === request.operation)),
    rule.resources && compileResources(rule.resources),
    rule.exceptResources && not(compileResources(rule.exceptResources)),
    names && ((request) => names(request.name)),
    users && ((request) => users(request.user)),
    groups && ((request) => request.groups.some(groups)),
  ];
  const tests = fields.filter((test) => test !== undefined);
  return (request) => tests.every((test) => test(request));
}

/** The shortest orSlowerThan of these rules. */
export function patienceOf(rules: readonly Rule[]): number {
  return rules.reduce((least, { orSlowerThan }) => Math.min(least, orSlowerThan ?? least), Number.POSITIVE_INFINITY);
}

interface IndexedRule {
  position: number;
  rule: Rule;
  matches: Test;
}

/** The rules of one engine, indexed by namespace so that a verdict does not slow down as rules are added. */
export class RuleSet {
  readonly rules: readonly Rule[];
  /** The shortest orSlowerThan of any rule. Until it passes, a request to a healthy engine need not be matched. */
  readonly patience: number;
  readonly #byNamespace = new Map<string, IndexedRule[]>();
  readonly #anywhere: IndexedRule[] = [];

  constructor(rules: readonly Rule[], engine: string) {
    this.rules = rules.filter((rule) => appliesToEngine(rule, engine));
    this.patience = patienceOf(this.rules);
    for (const [position, rule] of this.rules.entries()) {
      const candidate = { position, rule, matches: compileRule(rule) };
      const exact = rule.namespaces?.some(isGlob) ? undefined : rule.namespaces;
      if (!exact) this.#anywhere.push(candidate);
      for (const namespace of new Set(exact)) append(this.#byNamespace, namespace, candidate);
    }
  }

  /** In the order of the configuration: presets first. `now` is by the wall clock. */
  matching(request: Attributes, now = Date.now()): Rule[] {
    return this.everMatching(request).filter((rule) => !hasEnded(rule, now));
  }

  /** With those that have ended, which open nothing. */
  everMatching(request: Attributes): Rule[] {
    return [...(this.#byNamespace.get(request.namespace) ?? []), ...this.#anywhere]
      .filter((candidate) => candidate.matches(request))
      .sort((a, b) => a.position - b.position)
      .map((candidate) => candidate.rule);
  }
}
