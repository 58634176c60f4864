import type { RuleConfig } from '../admission/coverage.ts';
import { type ClusterFacts, matchesRules } from '../admission/match.ts';
import { outcome, type RegisteredWebhook } from '../admission/outcome.ts';
import { requestOf } from '../admission/request.ts';
import { memoized } from '../collections.ts';
import type { Config } from '../config/config.ts';
import type { Period } from '../durations.ts';
import { EVERYTHING } from '../objects/webhooks.ts';
import { routeOf, sourceIgnores } from '../plan/names.ts';
import { registered } from '../plan/registered.ts';
import type { FoundMirror } from '../plan/source.ts';
import { type Allowance, overlaps, ruleFor } from '../verdict/allowance.ts';
import { IGNORE_RULE } from '../verdict/decide.ts';
import type { Attributes } from '../wire/review.ts';
import { NO_RULE } from './findings.ts';

/** As much of a config as tells what could have been admitted. A rescue has no more. */
export type ExposedConfig = RuleConfig & Pick<Config, 'engines'>;

/** A write as an object's metadata shows it. With no `name` and no `at`, it stands for any object at any time. */
export interface PastWrite extends Omit<Attributes, 'user' | 'groups' | 'name'> {
  name?: string;
  at?: number;
}

/**
 * A mirror's entries as they may have been in an outage. Allowances come and go, so any of them may have called the proxy,
 * and nothing is on record of what their conditions and object selectors read.
 */
export function pastEntries(mirrors: readonly FoundMirror[], labelsOf?: ClusterFacts['labelsOf']): RegisteredWebhook[] {
  return mirrors.flatMap(({ object, engine = '' }) =>
    (object.webhooks ?? []).flatMap((entry) => {
      const webhook = { ...entry, matchConditions: [], objectSelector: {} };
      const past = registered(webhook, { labelsOf }, { engine, policy: 'fail' });
      // Beside an entry that stands by, the source's own failurePolicy applied, and nothing of Blackstart's.
      return sourceIgnores(entry) && !routeOf(entry)?.standby
        ? [past, { ...past, route: { engine, policy: 'ignore' as const } }]
        : past;
    }),
  );
}

/** For each engine, an entry that takes every request. */
export function widestEntries({ engines }: ExposedConfig): RegisteredWebhook[] {
  return engines.map(({ name }) =>
    registered({ name, clientConfig: {}, rules: [EVERYTHING] }, {}, { engine: name, policy: 'fail' }),
  );
}

/** The controller's own writes meet no entry. It writes its records in every outage. */
function isControllers({ resource, namespace, name = '' }: PastWrite, config: ExposedConfig): boolean {
  return (
    resource === 'configmaps' && namespace === config.namespace && /^blackstart-(status|sweep|history-.+)$/.test(name)
  );
}

/** Tells under which rule a write could have been admitted unchecked, if it could. In the `skipped` times any could. */
export function exposure(
  config: ExposedConfig,
  entries: readonly RegisteredWebhook[],
  allowances: readonly Allowance[] = [],
  skipped: readonly Period[] = [],
): (write: PastWrite) => { engine: string; rule: string } | undefined {
  // Who wrote is not on record, so a rule's users and groups are taken to have matched. A rule for every namespace would
  // then make a suspect of each tenant's pod.
  const rules = config.rules
    .filter(({ everywhere }) => !everywhere)
    .sort((a, b) => Number(b.lifeline) - Number(a.lifeline));
  const configFor = memoized((isNamed: boolean, opened: Allowance[]) => {
    const unknown = { users: undefined, groups: undefined, ...(!isNamed && { names: undefined }) };
    const allowed = opened.map(({ id, namespaces }) => ruleFor(id, namespaces));
    return { ...config, rules: [...rules.map((rule) => ({ ...rule, ...unknown })), ...allowed] };
  });
  const entriesFor = memoized((kind: Omit<PastWrite, 'name' | 'at'>) =>
    entries.filter(({ webhook }) => matchesRules(webhook, kind)),
  );
  return (write) => {
    const { at, name, group, resource, subresource, operation, namespace } = write;
    const met = entriesFor({ group, resource, subresource, operation, namespace: namespace && 'any' });
    if (met.length === 0 || isControllers(write, config)) return undefined;
    const opened = allowances.filter(
      (each) => each.namespaces.includes(namespace) && (at === undefined || overlaps(each, at, at + 999)),
    );
    const request = requestOf({ ...write, user: '', groups: [] }, { moreLabels: true });
    const state = { servers: 'cold', config: configFor(name !== undefined, opened), now: at ?? 0 } as const;
    const { calls } = outcome(request, met, state);
    const unchecked = calls.filter((call) => call.verdict === 'failed_open');
    const call = unchecked.find(({ by }) => by === 'rule') ?? unchecked[0];
    if (call?.hook.route)
      return { engine: call.hook.route.engine, rule: call.by === 'rule' ? call.rule.name : IGNORE_RULE };
    const route = skipped.some(({ from, to }) => at === undefined || (from <= at && at <= to)) && calls[0]?.hook.route;
    return route ? { engine: route.engine, rule: NO_RULE } : undefined;
  };
}
