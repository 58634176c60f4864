import { remembering } from '../collections.ts';
import { isBuiltInGroup } from '../objects/scope.ts';
import {
  type Labels,
  labelIn,
  NAMESPACE_NAME_LABEL,
  type Requirement,
  requirementsOf,
  satisfies,
  type Webhook,
  type WebhookConfiguration,
  type WebhookRule,
} from '../objects/webhooks.ts';
import { all, compileCondition, inBoundedTime, type Match } from './conditions.ts';
import { type AdmissionRequest, selectedNamespace } from './request.ts';

/** What a match depends on besides the request. */
export interface ClusterFacts {
  /** Undefined for a namespace whose labels were not seen. */
  labelsOf?(namespace: string): Labels | undefined;
  /** Of a custom resource. Undefined if its definition may exist, and was not seen. */
  versionsOf?(group: string, resource: string): readonly string[] | undefined;
  /** Set for a manifest's webhook: nothing in the files sets a label that was not seen, so none exempts an object. */
  isManifest?: boolean;
  /** Set where conditions read whole objects, which tenants write. */
  boundsTime?: boolean;
}

export interface Matcher {
  matches(request: AdmissionRequest): Match;
  /** False if no request in the namespace can match. Far cheaper than `matches`. */
  mayMatchIn(namespace: string): boolean;
}

/** The API server sends these to no webhook, so that none can bar its own removal. */
export const EXEMPT_GROUP = 'admissionregistration.k8s.io';

/** The built-in resources that are served in more than one group or version. */
const EQUIVALENTS = new Map([
  ['events', ['', 'events.k8s.io'].map((group) => ({ group, version: 'v1' }))],
  ['horizontalpodautoscalers', ['v1', 'v2'].map((version) => ({ group: 'autoscaling', version }))],
]);

type RuleSubject = Pick<AdmissionRequest, 'operation' | 'group' | 'version' | 'resource' | 'subresource' | 'namespace'>;

const accepts = (listed: string, value: string): boolean => listed === '*' || listed === value;
const lists = (values: readonly string[], value: string): boolean => values.some((each) => accepts(each, value));

/** `*` covers no subresource, and `pods/*` covers plain pods too. */
function ruleAccepts(rule: WebhookRule, request: RuleSubject): boolean {
  return (
    lists(rule.apiGroups, request.group) &&
    lists(rule.operations, request.operation) &&
    accepts(rule.scope ?? '*', request.namespace ? 'Namespaced' : 'Cluster') &&
    (request.version === undefined || lists(rule.apiVersions, request.version)) &&
    rule.resources.some((listed) => {
      const [resource = '', subresource = ''] = listed.split('/');
      return accepts(resource, request.resource) && accepts(subresource, request.subresource);
    })
  );
}

/** The first step of a match. Under `matchPolicy: Equivalent`, any group and version of the same resource will do. */
export function matchesRules(
  { rules = [], matchPolicy }: Pick<Webhook, 'rules' | 'matchPolicy'>,
  request: RuleSubject,
  { versionsOf }: ClusterFacts = {},
): Match {
  const { group, resource } = request;
  const accepted = (target: RuleSubject): boolean => rules.some((rule) => ruleAccepts(rule, target));
  if (group === EXEMPT_GROUP) return false;
  if (accepted(request)) return true;
  if (matchPolicy === 'Exact') return false;
  if (isBuiltInGroup(group))
    return (EQUIVALENTS.get(resource) ?? []).some((other) => accepted({ ...request, ...other }));
  if (!accepted({ ...request, version: undefined })) return false;
  const unknown = `it names another version of ${resource}.${group}, whose definition was not seen`;
  const found = versionsOf?.(group, resource)?.some((version) => accepted({ ...request, version }));
  return found ?? { unknown, settledBy: ['customresourcedefinitions'] };
}

const SHOWN_BY = { namespace: ['namespaces'], pod: ['daemonsets', 'deployments', 'services'] } as const;

/** The answer for an object that may or may not have the label. */
function unseenAnswer(requirement: Requirement, carrier: keyof typeof SHOWN_BY, { isManifest }: ClusterFacts): Match {
  const { key, values = [] } = requirement;
  const optsOut = satisfies(requirement, undefined);
  if (optsOut && isManifest) return true;
  return {
    unknown: `it selects ${carrier}s by the label ${key}, and the labels of some system ${carrier}s were not seen`,
    settledBy: SHOWN_BY[carrier],
    ...(!optsOut && { optIn: { carrier, label: values.length > 0 ? `${key}=${values.join('|')}` : key } }),
  };
}

/** The create or update of a Namespace is selected by the labels that it brings. */
function ownLabelsOf({ group, resource, subresource, operation, labels, moreLabels }: AdmissionRequest) {
  const brings = group === '' && resource === 'namespaces' && !subresource && operation !== 'DELETE';
  return brings && !moreLabels ? labels[0] : undefined;
}

const isOptIn = (answer: Match): boolean => typeof answer === 'object' && answer.optIn !== undefined;

/** Whether the API server calls a webhook: by its rules, its two selectors and its conditions. */
export function compileMatcher(webhook: Webhook, facts: ClusterFacts = {}): Matcher {
  const evaluatorOf = remembering(({ expression }: { expression: string }) => compileCondition(expression));
  const [ofNamespace, ofObject] = [requirementsOf(webhook.namespaceSelector), requirementsOf(webhook.objectSelector)];
  const inNamespace = (namespace: string, labels = facts.labelsOf?.(namespace)): Match[] =>
    (namespace ? ofNamespace : []).map((each) => {
      if (each.key === NAMESPACE_NAME_LABEL) return satisfies(each, namespace);
      return labels ? satisfies(each, labelIn(labels, each.key)) : unseenAnswer(each, 'namespace', facts);
    });
  /** Either the object or the old one may match. */
  const onObject = ({ labels, moreLabels }: AdmissionRequest): Match[] => {
    const answers = labels.map((own) =>
      ofObject.map((each) => {
        const value = labelIn(own, each.key);
        return moreLabels && value === undefined ? unseenAnswer(each, 'pod', facts) : satisfies(each, value);
      }),
    );
    return answers.find((each) => !each.includes(false)) ?? [ofObject.length === 0];
  };
  const matches = (request: AdmissionRequest): Match => {
    const byRules = matchesRules(webhook, request, facts);
    if (!byRules) return false;
    const selected = [byRules, ...inNamespace(selectedNamespace(request), ownLabelsOf(request)), ...onObject(request)];
    // The first doubt is the one that is told, and an opt-in makes the others all but moot.
    return all([
      ...[...selected.filter(isOptIn), ...selected].map((answer) => () => answer),
      ...(webhook.matchConditions ?? []).map((condition) => () => {
        const [test, variables] = [evaluatorOf(condition), request.variables()];
        const answer = facts.boundsTime ? inBoundedTime(() => test(variables)) : test(variables);
        return typeof answer === 'boolean'
          ? answer
          : { unknown: `its matchCondition "${condition.name}" ${answer.unknown}` };
      }),
    ]);
  };
  return { matches, mayMatchIn: (namespace) => !inNamespace(namespace).includes(false) };
}

export const POD_CREATION = {
  operation: 'CREATE',
  group: '',
  version: 'v1',
  resource: 'pods',
  subresource: '',
  namespace: 'any',
};

/** Those whose rules take a new pod. */
export function podWebhooksIn(configuration: WebhookConfiguration | undefined): Webhook[] {
  return (configuration?.webhooks ?? []).filter((webhook) => matchesRules(webhook, POD_CREATION));
}
