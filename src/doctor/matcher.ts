import { all, compileCondition } from '../kube/conditions.ts';
import type { Requirement, Webhook } from '../kube/objects.ts';
import { requirementsOf, rulesMatch, satisfies } from '../kube/webhook-match.ts';
import { decidingConditions } from '../mirror/conditions.ts';
import { NAMESPACE_NAME_LABEL } from '../mirror/names.ts';
import { isParked } from '../mirror/parking.ts';
import { type BootWrite, selectedNamespace } from './boot/write.ts';
import type { Resource } from './snapshot.ts';

type Labels = Record<string, string>;

/** Why it cannot be told whether a webhook matches, or whether one component needs another. */
export interface Doubt {
  unknown: string;
  /** What doctor must see in order to tell. */
  settledBy?: readonly Resource[];
  /** Set if the webhook matches only what carries this label. */
  optIn?: { carrier: 'namespace' | 'pod'; label: string };
}

export type Match = boolean | Doubt;

export interface Matcher {
  matches(write: BootWrite): Match;
  /** False if no write in the namespace can match. Far cheaper than `matches`. */
  mayMatchIn(namespace: string): boolean;
}

export interface Sight {
  /** Undefined for a namespace whose labels were not seen. */
  labelsOf(namespace: string): Labels | undefined;
  /**
   * Whether the webhook is from a manifest. Manifests are taken at their word when that makes it match, since nothing in
   * them sets the label that would exempt an object, but never when that would make it safe.
   */
  isManifest: boolean;
}

const SHOWN_BY = { namespace: ['namespaces'], pod: ['daemonsets', 'deployments', 'services'] } as const;

/** The answer for an object that may or may not have the label. */
function unseenAnswer(requirement: Requirement, carrier: keyof typeof SHOWN_BY, { isManifest }: Sight): Match {
  const { key, values = [] } = requirement;
  const optsOut = satisfies(requirement, undefined);
  if (optsOut && isManifest) return true;
  return {
    unknown: `it selects ${carrier}s by the label ${key}, and the labels of some system ${carrier}s were not seen`,
    settledBy: SHOWN_BY[carrier],
    ...(!optsOut && { optIn: { carrier, label: values.length > 0 ? `${key}=${values.join('|')}` : key } }),
  };
}

const labelIn = (labels: Labels, key: string): string | undefined =>
  Object.hasOwn(labels, key) ? labels[key] : undefined;
const isOptIn = (answer: Match): boolean => typeof answer === 'object' && answer.optIn !== undefined;

export function compileMatcher(webhook: Webhook, sight: Sight): Matcher {
  if (isParked(webhook)) return { matches: () => false, mayMatchIn: () => false };
  const conditions = decidingConditions(webhook).map(({ name, expression }) => ({
    name,
    test: compileCondition(expression),
  }));
  const [ofNamespace, ofObject] = [requirementsOf(webhook.namespaceSelector), requirementsOf(webhook.objectSelector)];
  const inNamespace = (namespace: string): Match[] => {
    const labels = sight.labelsOf(namespace);
    return (namespace ? ofNamespace : []).map((each) => {
      if (each.key === NAMESPACE_NAME_LABEL) return satisfies(each, namespace);
      return labels ? satisfies(each, labelIn(labels, each.key)) : unseenAnswer(each, 'namespace', sight);
    });
  };
  const onObject = ({ labels, unseen }: BootWrite): Match[] =>
    ofObject.map((each) => {
      const value = labelIn(labels, each.key);
      return unseen && value === undefined ? unseenAnswer(each, 'pod', sight) : satisfies(each, value);
    });
  const matches = (write: BootWrite): Match => {
    if (!rulesMatch(webhook.rules, write)) return false;
    const selected = [...inNamespace(selectedNamespace(write)), ...onObject(write)];
    // The first doubt is the one that is told, and an opt-in makes the others all but moot.
    return all([
      ...[...selected.filter(isOptIn), ...selected].map((answer) => () => answer),
      ...conditions.map(({ name, test }) => () => {
        const answer = test(write.variables);
        return typeof answer === 'boolean' ? answer : { unknown: `its matchCondition "${name}" ${answer.unknown}` };
      }),
    ]);
  };
  return { matches, mayMatchIn: (namespace) => !inNamespace(namespace).includes(false) };
}
