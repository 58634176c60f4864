import { Environment } from '@marcbachmann/cel-js';
import fc from 'fast-check';
import { matchesRules } from '../../src/admission/match.ts';
import { selectorMatches } from '../../src/objects/webhooks.ts';
import { isGlob } from '../../src/verdict/rule.ts';
import { configWith } from '../support/config.ts';
import { attributes, review } from '../support/reviews.ts';
import { pods } from '../support/webhooks.ts';

const cel = new Environment({ unlistedVariablesAreDyn: true });
const writeOf = (request) => ({ ...request, version: 'v1' });

/** The entries that the API server would call. The cluster suite checks this reading against a real one. */
export function meeting(entries, request) {
  const { group, resource, subresource } = request;
  const namespace = resource === 'namespaces' ? request.name : request.namespace;
  const sent = review({ ...request, namespace, resource: `${resource}${group && `.${group}`}/${subresource}` });
  const variables = JSON.parse(JSON.stringify(sent));
  return entries.filter(
    (entry) =>
      matchesRules(entry, writeOf(request)) &&
      (!namespace || selectorMatches(entry.namespaceSelector, { 'kubernetes.io/metadata.name': namespace })) &&
      (entry.matchConditions ?? []).every(({ expression }) => cel.evaluate(expression, variables)),
  );
}

export const configMaps = { ...pods, resources: ['configmaps'] };

const among = (...values) => fc.constantFrom(...values);
const some = (...values) => fc.subarray(values, { minLength: 1, maxLength: 2 });
const rarely = (arbitrary) => fc.oneof({ arbitrary: fc.constant(undefined), weight: 3 }, arbitrary);
export const NAMESPACES = ['default', 'kube-system', 'storage', 'shop', 'blackstart'];
const LEASES = 'leases.coordination.k8s.io';

const anyRule = (globs) =>
  fc
    .record({
      namespaces: fc.option(some(...NAMESPACES, ...globs), { nil: undefined, freq: 2 }),
      resources: fc.option(some('pods', 'pods/*', 'configmaps', '*', '*/*', '*.apps', LEASES, 'nodes'), {
        nil: undefined,
      }),
      scope: rarely(among('cluster', 'namespaced')),
      exceptResources: rarely(some('pods/binding', 'configmaps')),
      operations: rarely(some('CREATE', 'UPDATE', 'DELETE')),
      names: rarely(some('web', 'k*s')),
      users: rarely(some('alice', 'system:*')),
      groups: rarely(some('devs', 'system:*')),
      engines: rarely(some('kyverno', 'other')),
      lifeline: among(true, true, false),
    })
    .filter(({ namespaces, resources, scope }) =>
      namespaces ? scope !== 'cluster' : resources && scope !== 'namespaced',
    )
    .map((rule) => ({ ...rule, lifeline: rule.lifeline && !rule.namespaces?.some(isGlob) }));

export const anyConfig = (route = 'all', globs = []) =>
  fc
    .record({
      presets: among([], ['core'], ['core', 'calico'], ['drain'], ['core', 'drain'], ['drain', 'core', 'calico']),
      rules: fc
        .array(anyRule(globs), { maxLength: 4 })
        .map((rules) => rules.map((rule, n) => ({ name: `r${n}`, ...rule }))),
      mirrors: fc.record({ strict: fc.nat(9).map((n) => n === 5), route: fc.constant(route) }),
      engines: fc.constant([
        { name: 'kyverno', type: 'kyverno' },
        { name: 'other', type: 'gatekeeper' },
      ]),
    })
    .map(configWith);

const anyWrite = fc
  .tuple(
    fc.oneof(
      fc.record({
        resource: among('pods', 'pods/binding', 'configmaps', 'services', 'deployments.apps', LEASES),
        namespace: among(...NAMESPACES),
      }),
      fc.record({ resource: among('nodes', 'nodes/status', 'namespaces') }),
    ),
    fc.record({
      operation: among('CREATE', 'UPDATE', 'DELETE'),
      name: among('web', 'kubernetes', 'default', 'blackstart'),
      user: among('alice', 'system:apiserver', 'system:serviceaccount:blackstart:blackstart-controller'),
      groups: some('devs', 'system:nodes', 'ops'),
    }),
  )
  .map(([where, who]) => attributes({ ...where, ...who }));

export const KUBELET = { user: 'system:node:a', groups: ['system:nodes'] };
export const controller = (name) => ({ user: `system:serviceaccount:kube-system:${name}`, groups: [] });

/** What a drain sends, and what differs from that in its operation or its sender. */
const nearDrain = fc
  .tuple(
    among(
      ['CREATE', 'pods/eviction'],
      ['CREATE', 'pods'],
      ['DELETE', 'pods'],
      ['UPDATE', 'pods'],
      ['UPDATE', 'pods/status'],
      ['UPDATE', 'jobs.batch/status'],
      ['UPDATE', 'jobs.batch'],
    ),
    among(...NAMESPACES),
    among(
      KUBELET,
      { user: 'alice' },
      { user: 'system:kube-controller-manager' },
      controller('job-controller'),
      controller('pod-garbage-collector'),
    ),
  )
  .map(([[operation, resource], namespace, who]) => attributes({ operation, resource, namespace, ...who }));

export const anyRequest = fc.oneof({ arbitrary: anyWrite, weight: 2 }, nearDrain);

/** Whether a wildcard in a source's rules keeps this request, an eviction, in one entry with pod creates. */
export function boundToPodCreates(rules, request) {
  const wild = (rule) => rule.resources.some((listed) => listed.endsWith('/*'));
  return (
    request.subresource === 'eviction' &&
    rules.some((rule) => wild(rule) && matchesRules({ rules: [rule] }, writeOf(request)))
  );
}

const BESIDE = [
  pods,
  configMaps,
  { ...pods, resources: ['pods', 'pods/eviction', 'services'], operations: ['*'] },
  { ...pods, apiGroups: ['*'], resources: ['*'], operations: ['UPDATE', 'DELETE'] },
  { ...pods, apiGroups: ['*'], resources: ['*/status', '*/eviction'], operations: ['CREATE', 'UPDATE'] },
];

/** A source that the request meets, from one that names nothing else to one that takes everything. */
export function sourcesFor({ group, resource, subresource, operation }) {
  const rule = fc.record({
    apiGroups: among([group], ['*']),
    apiVersions: among(['*']),
    resources: among([subresource ? `${resource}/${subresource}` : resource], [`${resource}/*`], ['*/*']),
    operations: among([operation], ['*']),
  });
  return fc.tuple(rule, fc.subarray(BESIDE, { maxLength: 3 })).map((rules) => rules.flat());
}
