import type { Config } from '../config/config.ts';
import type { Webhook, WebhookRule } from '../kube/objects.ts';
import { compileGlobs, isGlob } from '../verdict/glob.ts';
import { appliesToEngine, type Rule } from '../verdict/rule.ts';
import { DIRECT_PREFIX, NAMESPACE_NAME_LABEL } from './names.ts';
import { type Entry, named, REST_PREFIX, TENANTS_PREFIX } from './split.ts';
import { splitOff } from './split-off.ts';
import { partition, touches, withinScope, withoutOverlap } from './webhook-rules.ts';

function direct(entry: Entry, rules: WebhookRule[]): Entry {
  return { ...entry, prefix: DIRECT_PREFIX + entry.prefix, role: 'direct', rules };
}

function takesAnything({ namespaces, rules }: Entry): boolean {
  return rules.length > 0 && Boolean(namespaces.values?.length);
}

/** Under `mirrors.route: covered`, which of an engine's requests need the proxy, because a rule could admit them. */
export class Routes {
  /** The namespaces that some rule names. */
  readonly covered: readonly string[];
  /** Those that can match a namespaced request. */
  readonly rules: readonly Rule[];
  readonly #named: Map<Rule, string[]>;

  /** A glob stands for the namespaces in `existing` that it matches, and for no other. */
  constructor({ rules, namespace: own }: Config, engine: string, existing: readonly string[]) {
    this.rules = rules.filter((rule) => appliesToEngine(rule, engine) && rule.scope !== 'cluster');
    const exact = this.rules.flatMap(({ namespaces = [] }) => namespaces.filter((each) => !isGlob(each)));
    const candidates = [...new Set([...exact, ...existing])].filter((each) => each !== own);
    this.#named = new Map(
      this.rules.flatMap((rule) =>
        rule.namespaces ? [[rule, candidates.filter(compileGlobs(rule.namespaces))] as const] : [],
      ),
    );
    this.covered = [...new Set([...this.#named.values()].flat())];
  }

  /** Takes what no rule can admit out of one webhook's entries. Every request still meets exactly one. */
  divide(entries: readonly Entry[]): Entry[] {
    return entries
      .flatMap((entry) => {
        if (entry.prefix === TENANTS_PREFIX) return this.#divideTenants(entry);
        return entry.prefix === REST_PREFIX ? this.#divideCovered(entry) : entry;
      })
      .filter(takesAnything);
  }

  #divideTenants(entry: Entry): Entry[] {
    const taken = entry.namespaces.values ?? [];
    const namespaced = withinScope(entry.rules, 'Namespaced');
    const { apart, rest } = splitOff(
      namespaced,
      this.rules.filter(({ namespaces }) => !namespaces),
    );
    const covered = this.rules
      .filter((rule) => touches(rule, rest))
      .flatMap((rule) => this.#named.get(rule) ?? this.covered)
      .filter((each) => !taken.includes(each));
    const elsewhere = { ...entry, namespaces: named('NotIn', [...taken, ...covered]) };
    return [
      direct(elsewhere, rest),
      { ...entry, prefix: 'anywhere.', rules: apart },
      ...this.#divideCovered({ ...entry, prefix: 'covered.', namespaces: named('In', covered), rules: rest }),
      { ...entry, prefix: 'cluster.', rules: withinScope(entry.rules, 'Cluster') },
    ];
  }

  #divideCovered(entry: Entry): Entry[] {
    const members = new Set(entry.namespaces.values);
    const rules = this.rules.filter((rule) => this.#named.get(rule)?.some((each) => members.has(each)) ?? true);
    const { touched, untouched } = withoutOverlap(partition(entry.rules, rules));
    return [{ ...entry, rules: touched }, direct(entry, untouched)];
  }
}

/** Whether the mirrors depend on which namespaces exist. */
export function expandsGlobs({ mirrors, rules }: Config): boolean {
  return mirrors.route === 'covered' && rules.some(({ namespaces }) => namespaces?.some(isGlob));
}

/** The namespaces for which these entries were planned, as far as that made a difference. */
export function namespacesIn(entries: readonly Webhook[] = []): string[] {
  return entries.flatMap(({ namespaceSelector }) => {
    const ours = namespaceSelector?.matchExpressions?.at(-1);
    return (ours?.key === NAMESPACE_NAME_LABEL && ours.values) || [];
  });
}
