import { type Answer, all, compileCondition } from '../kube/conditions.ts';
import type { Configuration } from '../kube/configurations.ts';
import { KIND_NAMES, type Selector, type Webhook, type WebhookConfiguration } from '../kube/objects.ts';
import { requirementsOf, rulesMatch, selectorMatches } from '../kube/webhook-match.ts';
import { NAMESPACE_NAME_LABEL, REACH_CONFIGURATION } from '../mirror/names.ts';
import { isParked } from '../mirror/parking.ts';
import { asMirror, mirrorOf } from '../mirror/source.ts';
import type { BootWrite } from './boot/write.ts';
import type { Severity } from './finding.ts';
import type { Snapshot } from './snapshot.ts';

/** One webhook, with the API server's defaults. */
export interface Hook {
  configuration: Configuration;
  webhook: Webhook;
  failsClosed: boolean;
  timeoutSeconds: number;
  /** Set on a mirror's entries. */
  engine?: string;
  /** Set on a mirror's entries, if their source was seen. */
  source?: WebhookConfiguration;
  /** Whether it belongs to a source that has a mirror. */
  mirrored: boolean;
  matches(write: BootWrite): Answer;
}

export function titleOf({ kind, object }: Configuration): string {
  return `${KIND_NAMES[kind]} ${object.metadata.name}`;
}

/** What it means for the cluster that these webhooks cannot be called. */
export function consequenceOf(hooks: readonly Hook[]): { severity: Severity; effect: string } {
  return hooks.some(({ failsClosed }) => failsClosed)
    ? { severity: 'error', effect: 'the writes that its webhooks match are refused' }
    : { severity: 'warning', effect: 'the writes that its webhooks match go unchecked' };
}

/**
 * Matches against an object of which only some labels are known. Files are taken at their word when that makes the
 * webhook match, since nothing in them sets the label that would exempt it, but never when that would make it safe.
 */
function partlyMatches(
  selector: Selector | undefined,
  known: Record<string, string>,
  what: string,
  snapshot: Snapshot,
): Answer {
  return all(
    requirementsOf(selector).map((expression) => () => {
      const matches = selectorMatches({ matchExpressions: [expression] }, known);
      if (Object.hasOwn(known, expression.key) || (matches && !snapshot.server)) return matches;
      return { unknown: `it selects by the label ${expression.key}, and the labels of ${what} were not seen` };
    }),
  );
}

function compileMatcher(
  webhook: Webhook,
  namespaces: Map<string, Record<string, string>>,
  snapshot: Snapshot,
): Hook['matches'] {
  if (isParked(webhook)) return () => false;
  const conditions = (webhook.matchConditions ?? []).map(({ name, expression }) => ({
    name,
    test: compileCondition(expression),
  }));
  const inNamespace = ({ namespace }: BootWrite): Answer => {
    if (!namespace) return true;
    const labels = { ...namespaces.get(namespace), [NAMESPACE_NAME_LABEL]: namespace };
    return namespaces.has(namespace) || snapshot.complete.has('namespaces')
      ? selectorMatches(webhook.namespaceSelector, labels)
      : partlyMatches(webhook.namespaceSelector, labels, `namespace ${namespace}`, snapshot);
  };
  const onObject = ({ labels, unseen }: BootWrite): Answer =>
    unseen
      ? partlyMatches(webhook.objectSelector, labels, unseen, snapshot)
      : selectorMatches(webhook.objectSelector, labels);
  return (write) =>
    rulesMatch(webhook.rules, write) &&
    all([
      () => inNamespace(write),
      () => onObject(write),
      ...conditions.map(({ name, test }) => () => {
        const answer = test(write.variables);
        return typeof answer === 'boolean' ? answer : { unknown: `its matchCondition "${name}" ${answer.unknown}` };
      }),
    ]);
}

/** Leaves out the controller's test webhook, which only its own dry runs can meet. */
export function hooksOf(snapshot: Snapshot): Hook[] {
  const namespaces = new Map(snapshot.namespaces.map(({ metadata }) => [metadata.name, metadata.labels]));
  const { all: configurations, find } = snapshot.configurations;
  return configurations
    .filter(({ object }) => object.metadata.name !== REACH_CONFIGURATION)
    .flatMap((configuration) => {
      const { kind, object } = configuration;
      const { engine, source } = asMirror(configuration, find) ?? {};
      const mirrored = mirrorOf(kind, object.metadata.name, find) !== undefined;
      return (object.webhooks ?? []).map((webhook) => ({
        configuration,
        webhook,
        failsClosed: webhook.failurePolicy !== 'Ignore',
        timeoutSeconds: webhook.timeoutSeconds ?? 10,
        engine,
        source,
        mirrored,
        matches: compileMatcher(webhook, namespaces, snapshot),
      }));
    });
}
