import fc from 'fast-check';
import { OPERATIONS } from '../../src/wire/review.ts';
import { attributes } from './reviews.ts';

/** Every run sees the same cases. */
export const seeded = (numRuns = 500) => ({ seed: 9743, numRuns });

const among = (...values) => fc.constantFrom(...values);
const some = (...values) => fc.option(fc.subarray(values, { minLength: 1, maxLength: 2 }), { nil: undefined });

/** Few values, so that rules and requests often meet. */
export const anyRequest = fc
  .record({
    operation: among(...OPERATIONS),
    resource: among(
      'pods',
      'pods/binding',
      'deployments.apps',
      'deployments.apps/scale',
      'nodes',
      'pods.metrics.k8s.io',
    ),
    namespace: among('', 'kube-system', 'kube-system-2', 'team-a', 'team-b'),
    name: among('', 'web', 'web-1', 'db'),
    user: among('alice', 'system:node:a', 'system:serviceaccount:kube-system:x'),
    groups: fc.subarray(['system:nodes', 'devs', 'system:authenticated']),
  })
  .map(attributes);

export const anyRule = fc.record({
  name: fc.uuid(),
  scope: fc.option(among('cluster', 'namespaced'), { nil: undefined, freq: 2 }),
  namespaces: some('kube-system', 'team-*', '*', 'team-a', '*-system'),
  resources: some('pods', 'pods/*', '*', '*/*', '*.apps', 'deployments.apps/scale', 'nodes'),
  exceptResources: some('pods/binding', 'nodes'),
  operations: some(...OPERATIONS),
  names: some('web', 'web*', 'w*b*1', '*'),
  users: some('alice', 'system:*', '*:x'),
  groups: some('devs', 'system:*'),
  during: among('cold-start', 'any-outage'),
  maxDuration: among(1000, Number.POSITIVE_INFINITY),
  orSlowerThan: among(undefined, 500),
  lifeline: fc.boolean(),
});
