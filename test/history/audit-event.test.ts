import { expect, test } from 'vitest';
import { auditEventSchema, auditReader } from '../../src/history/report/audit-event.ts';
import { Configurations } from '../../src/objects/webhooks.ts';
import { configuration, webhook } from '../support/webhooks.ts';
import { at, byApiServer, byProxy, event, installation } from './report-support.ts';

const installed = installation();
const writesOf = (keys, { config, configurations } = installed) =>
  auditReader(config, configurations)(auditEventSchema.parse(event('web', keys)));
const linesOf = (...args) => writesOf(...args).map(({ line }) => line);
const ok = { responseStatus: { code: 200 } };

test('what the API server admitted alone has the rule that made it a lifeline', () => {
  expect(linesOf()).toEqual([
    {
      at: at(10),
      count: 1,
      engine: 'kyverno',
      rule: 'core/namespaces',
      reason: 'proxy-unreachable',
      user: 'alice',
      operation: 'CREATE',
      resource: 'configmaps',
      namespace: 'kube-system',
      name: 'web',
      source: 'audit',
    },
  ]);
});

test('a request gives one write for each engine, however many entries let it through', () => {
  const annotations = { ...byProxy('a'), ...byApiServer(), ...byProxy('b', 'gatekeeper') };
  expect(writesOf({ annotations })).toMatchObject([
    { line: { engine: 'kyverno', reason: 'down' } },
    { line: { engine: 'gatekeeper' } },
  ]);
});

test.each([
  ['validate.kyverno.svc', 'proxy-unreachable'],
  ['to-engine.validate.kyverno.svc', 'engine-unreachable'],
  ['to-engine.failover.validate.kyverno.svc', 'proxy-unreachable'],
])("a tenant's write past the Ignore entry %s has the reason %s", (entry, reason) => {
  const keys = { object: { namespace: 'shop' }, annotations: byApiServer(entry) };
  expect(linesOf(keys, installation({ failurePolicy: 'Ignore' }))).toMatchObject([
    { rule: 'failure-policy-ignore', reason },
  ]);
});

test('a lifeline entry is known by its name once the mirror is gone', () => {
  expect(linesOf({}, { ...installed, configurations: new Configurations([]) })).toMatchObject([
    { engine: 'kyverno', rule: 'core/namespaces' },
  ]);
});

test('an entry that stands by now may not have then', () => {
  const standing = installation({ objectSelector: {} }, { standby: true });
  const names = standing.mirrors[0].object.webhooks.map(({ name }) => name);
  expect(names.length).toBeGreaterThan(1);
  expect(names.filter((name) => linesOf({ annotations: byApiServer(name) }, standing).length > 0)).toEqual(names);
});

const [source] = installed.config.engines[0].configurations.validating;
const released = {
  ...installed,
  configurations: new Configurations([
    { kind: 'validating', object: configuration(source, [webhook({ name: 'own.example.com' })]) },
    { kind: 'mutating', object: configuration('istio', [webhook({ name: 'sidecar.istio.io' })]) },
  ]),
};

test.each([
  ["the engine's own webhook", 'own.example.com', 'engine-unreachable'],
  ['an entry of that which has gone', 'system.own.example.com', 'proxy-unreachable'],
  ['an entry in place that has gone', 'by-blackstart.kyverno.gone.example.com', 'proxy-unreachable'],
  ['the webhook of a policy that has gone', 'vpol.validate.kyverno.svc-ignore-1a2b', 'engine-unreachable'],
])('a write past %s is listed', (_name, name, reason) => {
  expect(writesOf({ annotations: byApiServer(name) }, released)).toMatchObject([
    { stray: undefined, line: { engine: 'kyverno', rule: 'failure-policy-ignore', reason } },
  ]);
});

test.each([
  ['was checked', { annotations: null }],
  ["passed someone else's webhook", { annotations: byApiServer('sidecar.istio.io') }],
  ['has no answer yet', { stage: 'RequestReceived' }],
])('a request that %s gives nothing', (_, keys) => {
  expect(writesOf(keys, released)).toEqual([]);
});

test.each([
  ['a patch', { verb: 'patch', ...ok }, { operation: 'UPDATE' }],
  ['an apply that creates', { verb: 'patch' }, { operation: 'CREATE' }],
  [
    'a deleted collection',
    { verb: 'deletecollection', object: { name: undefined } },
    { operation: 'DELETE', name: '' },
  ],
  [
    'a shell',
    { verb: 'get', stage: 'ResponseStarted', object: { resource: 'pods', subresource: 'exec' } },
    { operation: 'CONNECT', resource: 'pods/exec' },
  ],
  ['a Namespace', { object: { resource: 'namespaces', namespace: 'web' } }, { namespace: '', name: 'web' }],
  ['a generated name', { object: { name: '' }, responseObject: { metadata: { name: 'web-x' } } }, { name: 'web-x' }],
  ['a JSON patch in the body', { requestObject: [{ op: 'add' }] }, { name: 'web' }],
  ['impersonation', { impersonatedUser: { username: 'bob' } }, { user: 'bob' }],
  ['an escape sequence', { user: { username: 'a\x1b[2J\nb' } }, { user: 'a\ufffd[2J\ufffdb' }],
])('%s reads as admission saw it', (_, keys, line) => {
  expect(linesOf(keys)).toMatchObject([line]);
});

test.each([
  ['a Lease', { object: { apiGroup: 'coordination.k8s.io', resource: 'leases' } }, 'leases.coordination.k8s.io'],
  ['a write that was refused later', { responseStatus: { code: 409 } }, 'failed requests'],
  ['a write that timed out', { responseStatus: { code: 504 } }],
  ['a write that ended in a panic', { stage: 'Panic', responseStatus: { code: 500 } }],
  ['a deletion of a collection that failed half-way', { verb: 'deletecollection', responseStatus: { code: 403 } }],
  ['a dry run', { requestURI: '/x?dryRun=All' }, 'dry runs'],
  ['a delete with the dry run in its body', { verb: 'delete', requestObject: { dryRun: ['All'] } }, 'dry runs'],
  ['a delete whose body overrides the URL', { verb: 'delete', requestURI: '/x?dryRun=All', requestObject: {} }],
  ['a shell that claims a dry run', { requestURI: '/x?dryRun=All', object: { resource: 'pods', subresource: 'exec' } }],
])('%s is counted only if it is a heartbeat or stores nothing', (_, keys, unlisted = undefined) => {
  expect(writesOf(keys).map((write) => write.unlisted)).toEqual([unlisted]);
});
