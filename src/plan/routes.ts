import { unique } from '../collections.ts';
import type { Config } from '../config/config.ts';
import { canonical, NAMESPACE_NAME_LABEL, named, type Webhook, type WebhookRule } from '../objects/webhooks.ts';
import { appliesToEngine, compileGlobs, isGlob, type Rule } from '../verdict/rule.ts';
import { DIRECT_PREFIX, HALVED_PREFIX } from './names.ts';
import { DRAIN_PREFIX, type Entry, REST_PREFIX, TENANTS_PREFIX } from './split.ts';
import { partition, splitOff, touches, withinScope, withoutOverlap } from './webhook-rules.ts';

function direct(entry: Entry, rules: WebhookRule[]): Entry {
  return { ...entry, prefix: DIRECT_PREFIX + entry.prefix, direct: true, rules };
}

function takesAnything({ namespaces, rules }: Entry): boolean {
  return rules.length > 0 && (namespaces.operator === 'NotIn' || Boolean(namespaces.values?.length));
}

/** Under `mirrors.route: covered`, which of an engine's requests need the proxy, because a rule could admit them. */
export class Routes {
  /** The namespaces that some rule names. */
  readonly covered: readonly string[];
  /** Those that can match a namespaced request. */
  readonly rules: readonly Rule[];
  readonly #named: Map<Rule, string[]>;

  /** A glob stands for the namespaces in `existing` that it matches, and for no other. */
  constructor({ rules }: Config, engine: string, existing: readonly string[]) {
    this.rules = rules.filter((rule) => appliesToEngine(rule, engine) && rule.scope !== 'cluster');
    const exact = this.rules.flatMap(({ namespaces = [] }) => namespaces.filter((each) => !isGlob(each)));
    const candidates = unique([...exact, ...existing]);
    this.#named = new Map(
      this.rules.flatMap((rule) =>
        rule.namespaces ? [[rule, candidates.filter(compileGlobs(rule.namespaces))] as const] : [],
      ),
    );
    this.covered = unique([...this.#named.values()].flat());
  }

  /** The rules that can still match once a drain's requests have, or have not, gone to entries of their own. */
  rulesFor(drainApart: boolean): readonly Rule[] {
    return drainApart ? this.rules.filter(({ everywhere }) => !everywhere) : this.rules;
  }

  /** Takes what no rule can admit out of one webhook's entries. Every request still meets exactly one. */
  divide(entries: readonly Entry[]): Entry[] {
    return entries
      .flatMap((entry) => {
        if (entry.prefix === HALVED_PREFIX) return direct(entry, entry.rules);
        const stem = entry.prefix.startsWith(DRAIN_PREFIX) ? DRAIN_PREFIX : '';
        const rules = this.rulesFor(stem === DRAIN_PREFIX);
        if (entry.prefix === stem + TENANTS_PREFIX) return this.#divideTenants(entry, rules);
        return entry.prefix === stem + REST_PREFIX ? this.#divideCovered(entry, rules) : entry;
      })
      .filter(takesAnything);
  }

  #divideTenants(entry: Entry, rules: readonly Rule[]): Entry[] {
    const taken = entry.namespaces.values ?? [];
    const namespaced = withinScope(entry.rules, 'Namespaced');
    const anywhere = rules.filter(({ namespaces }) => !namespaces);
    const { apart, rest } = splitOff(namespaced, anywhere);
    const covered = rules
      .filter((rule) => touches(rule, rest))
      .flatMap((rule) => this.#named.get(rule) ?? this.covered)
      .filter((each) => !taken.includes(each));
    const elsewhere = { ...entry, namespaces: named('NotIn', [...taken, ...covered]) };
    const part = (name: string): Entry => ({ ...entry, prefix: `${entry.prefix}${name}.` });
    return [
      direct(elsewhere, rest),
      { ...part('anywhere'), rules: apart },
      ...this.#divideCovered({ ...part('covered'), namespaces: named('In', covered), rules: rest }, rules),
      { ...part('cluster'), rules: withinScope(entry.rules, 'Cluster') },
    ];
  }

  #divideCovered(entry: Entry, rules: readonly Rule[]): Entry[] {
    const members = new Set(entry.namespaces.values);
    const inside = rules.filter((rule) => this.#named.get(rule)?.some((each) => members.has(each)) ?? true);
    const { touched, untouched } = withoutOverlap(partition(entry.rules, inside));
    return [{ ...entry, rules: touched }, direct(entry, untouched)];
  }
}

/** Whether the mirrors depend on which namespaces exist. */
export function expandsGlobs({ engines, rules }: Config): boolean {
  return engines.some(({ route }) => route === 'covered') && rules.some(({ namespaces }) => namespaces?.some(isGlob));
}

/** The namespaces for which these entries were planned, as far as that made a difference. */
export function namespacesIn(entries: readonly Webhook[] = []): string[] {
  return entries.flatMap(({ namespaceSelector }) => {
    const [ours, before] = namespaceSelector?.matchExpressions?.toReversed() ?? [];
    // One that only repeats the source's names none of ours.
    return (ours?.key === NAMESPACE_NAME_LABEL && canonical(ours) !== canonical(before) && ours.values) || [];
  });
}
