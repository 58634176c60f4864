import type { Config } from '../config/config.ts';
import type { Webhook } from '../kube/objects.ts';
import { requirementsOf, rulesMatch, satisfies, selectorMatches } from '../kube/webhook-match.ts';
import { NAMESPACE_NAME_LABEL, routeOf, sourceIgnores } from '../mirror/names.ts';
import type { FoundMirror } from '../mirror/source.ts';
import { type Allowance, overlaps, ruleOf } from '../verdict/allowance.ts';
import { IGNORE_RULE } from '../verdict/decide.ts';
import { compileRule } from '../verdict/match.ts';
import { appliesToEngine, type Rule } from '../verdict/rule.ts';
import type { Attributes } from '../wire/review.ts';

/** A write as an object's metadata shows it. With no `name` and no `at`, it stands for any object at any time. */
export interface Trace extends Omit<Attributes, 'user' | 'groups' | 'name'> {
  name?: string;
  at?: number;
}

/** The labels of each namespace, if they are known. */
export type NamespaceLabels = ReadonlyMap<string, Record<string, string> | undefined>;

export interface Setting {
  config: Config;
  mirrors: readonly FoundMirror[];
  allowances: readonly Allowance[];
}

/** No webhook is ever called for these, so that none can bar its own removal. */
const EXEMPT_GROUP = 'admissionregistration.k8s.io';

function ignores(entry: Webhook): boolean {
  return sourceIgnores(entry) && !routeOf(entry)?.standby;
}

function selects({ namespaceSelector }: Webhook, namespace: string, labels: NamespaceLabels): boolean {
  const known = labels.get(namespace);
  if (known) return selectorMatches(namespaceSelector, { ...known, [NAMESPACE_NAME_LABEL]: namespace });
  return requirementsOf(namespaceSelector).every(
    (each) => each.key !== NAMESPACE_NAME_LABEL || satisfies(each, namespace),
  );
}

/** A namespaceSelector reads a Namespace's own labels, and passes every other cluster-scoped object. */
function selectedBy({ group, resource, namespace, name }: Trace): string | undefined {
  return group === '' && resource === 'namespaces' ? name : namespace;
}

/** Who wrote is not on record, so a rule's users and groups are taken to have matched. */
function loosely(rule: Rule, allowance?: Allowance): { rule: Rule; matches(trace: Trace): boolean } {
  const anyone = { ...rule, users: undefined, groups: undefined };
  const [named, anyName] = [compileRule(anyone), compileRule({ ...anyone, names: undefined })];
  return {
    rule,
    matches: ({ at, name, ...trace }) =>
      (name === undefined ? anyName : named)({ ...trace, name: name ?? '', user: '', groups: [] }) &&
      (!allowance || at === undefined || overlaps(allowance, at, at + 999)),
  };
}

/** The controller's own writes meet no entry. It writes its records in every outage. */
function isControllers({ resource, namespace, name = '' }: Trace, config: Config): boolean {
  return (
    resource === 'configmaps' && namespace === config.namespace && /^blackstart-(status|sweep|history-.+)$/.test(name)
  );
}

/** Tells under which rule a write could have been admitted unchecked, if it could. */
export function exposure(
  { config, mirrors, allowances }: Setting,
  labels: NamespaceLabels,
): (trace: Trace) => { engine: string; rule: string } | undefined {
  const rules = [
    // With its users taken to have matched, a rule for every namespace would make a suspect of each tenant's pod.
    ...config.rules
      .filter(({ everywhere }) => !everywhere)
      .sort((a, b) => Number(b.lifeline) - Number(a.lifeline))
      .map((rule) => loosely(rule)),
    ...allowances.map((allowance) => loosely(ruleOf(allowance, Date.now()), allowance)),
  ];
  const engines = config.engines.map(({ name }) => {
    const entries = mirrors
      .filter(({ engine }) => engine === name)
      .flatMap(({ object }) => object.webhooks ?? [])
      // Metadata does not tell in which version an object was written.
      .map((entry) => ({ ...entry, rules: entry.rules?.map((rule) => ({ ...rule, apiVersions: ['*'] })) }));
    const own = rules.filter(({ rule }) => appliesToEngine(rule, name));
    return { engine: name, entries, ignoring: entries.filter(ignores), own };
  });
  return (trace) => {
    const namespace = selectedBy(trace);
    if (trace.group === EXEMPT_GROUP || isControllers(trace, config)) return undefined;
    const write = { ...trace, version: '*', namespaced: trace.namespace !== '' };
    const takes = (entry: Webhook): boolean =>
      rulesMatch(entry.rules, write) && (!namespace || selects(entry, namespace, labels));
    for (const { engine, entries, ignoring, own } of engines) {
      const rule = own.find(({ matches }) => matches(trace))?.rule.name;
      if (rule && (mirrors.length === 0 || entries.some(takes))) return { engine, rule };
      if (ignoring.some(takes)) return { engine, rule: IGNORE_RULE };
    }
    return undefined;
  };
}
