import { unique } from '../collections.ts';
import { compileRule } from '../verdict/match.ts';
import { controllerWrites, ownNamespaceRules } from '../verdict/own-namespace.ts';
import { appliesToEngine, type Rule } from '../verdict/rule.ts';
import type { Attributes } from '../wire/review.ts';

export interface MirrorSettings {
  /** Only the proxy's own namespace gets a lifeline. */
  strict: boolean;
  /** The proxy's own. Empty where there is no proxy. */
  namespace: string;
}

/** As much of a config as decides what is admitted unchecked. */
export interface RuleConfig {
  rules: readonly Rule[];
  namespace: string;
  mirrors: { strict: boolean };
}

/** `none` is for the controller's writes of its own objects. A lifeline's requests are admitted while the proxy is away. */
export type EntryKind = { entry: 'none' | 'ordinary' } | { entry: 'lifeline'; rule: string };

/** A lifeline rule, and where the API server applies it. */
export interface Lifeline {
  rule: Rule;
  namespaces: readonly string[];
  clusterScoped: boolean;
}

/**
 * Which requests the API server admits alone while the proxy is unreachable. It follows from an engine's rules and not
 * from its webhooks, so that it can be told without a cluster and does not shift as policies come and go.
 */
export class Coverage {
  readonly ownNamespace: string;
  readonly lifelines: readonly Lifeline[];
  /** The lifeline rules that reach into every namespace. They are not among `lifelines`. */
  readonly drain: readonly Rule[];

  constructor(rules: readonly Rule[], { strict, namespace }: MirrorSettings) {
    this.ownNamespace = namespace;
    const own = namespace ? ownNamespaceRules(namespace) : [];
    const chosen = strict ? [] : rules.filter((rule) => rule.lifeline && !own.some(({ name }) => name === rule.name));
    const marked = [...chosen, ...own];
    const named = unique(marked.flatMap((rule) => rule.namespaces ?? []));
    this.drain = marked.filter(({ everywhere }) => everywhere);
    const local = marked.filter(({ everywhere }) => !everywhere);
    this.lifelines = local.map((rule) => ({
      rule,
      // To reach any further, a rule with no namespaces would need a condition on every tenant's entry.
      namespaces: rule.scope === 'cluster' ? [] : (rule.namespaces ?? named),
      clusterScoped: !rule.namespaces && rule.scope !== 'namespaced',
    }));
  }

  /**
   * The sort of entry that takes a request, in the mirror of any webhook that the request meets. Two kinds of webhook
   * fall short of it: one with no room for a condition, and one whose wildcard binds evictions to pod creates.
   */
  entryFor(request: Attributes): EntryKind {
    const { namespace } = request;
    if (compileRule(controllerWrites(this.ownNamespace))(request)) return { entry: 'none' };
    const lifeline = this.lifelines.find(
      ({ rule, namespaces, clusterScoped }) =>
        (namespace === '' ? clusterScoped : namespaces.includes(namespace)) && compileRule(rule)(request),
    );
    const rule = lifeline?.rule ?? this.drain.find((each) => compileRule(each)(request));
    return rule ? { entry: 'lifeline', rule: rule.name } : { entry: 'ordinary' };
  }
}

export function coverageOf({ rules, mirrors, namespace }: RuleConfig, engine: string): Coverage {
  return new Coverage(
    rules.filter((rule) => appliesToEngine(rule, engine)),
    { strict: mirrors.strict, namespace },
  );
}
