import { expect, test } from 'vitest';
import { auditEventSchema, auditReader } from '../../src/history/report/audit-event.ts';
import { at, byApiServer, byProxy, event, installation } from './report-support.ts';

const installed = installation();
const writesOf = (keys, { config, mirrors } = installed) =>
  auditReader(config, mirrors)(auditEventSchema.parse(event('web', keys)));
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
    { reviews: 2, line: { engine: 'kyverno', reason: 'down' } },
    { reviews: 1, line: { engine: 'gatekeeper' } },
  ]);
});

test.each([
  ['validate.kyverno.svc', 'proxy-unreachable'],
  ['to-engine.validate.kyverno.svc', 'engine-unreachable'],
])("a tenant's write past the Ignore entry %s has the reason %s", (entry, reason) => {
  const keys = { object: { namespace: 'shop' }, annotations: byApiServer(entry) };
  expect(linesOf(keys, installation({ failurePolicy: 'Ignore' }))).toMatchObject([
    { rule: 'failure-policy-ignore', reason },
  ]);
});

test('a lifeline entry is known by its name once the mirror is gone', () => {
  expect(linesOf({}, { ...installed, mirrors: [] })).toMatchObject([{ engine: 'kyverno', rule: 'core/namespaces' }]);
});

test('of the entries that stand by now, only a lifeline can have been a fail-open', () => {
  const standing = installation({ objectSelector: {} }, { standby: true });
  const names = standing.mirrors[0].object.webhooks.map(({ name }) => name);
  const listed = names.filter((name) => linesOf({ annotations: byApiServer(name) }, standing).length > 0);
  expect(listed).toEqual(names.filter((name) => name.startsWith('lifeline.')));
  expect(listed).not.toEqual(names);
});

test.each([
  ['was checked', { annotations: null }],
  ["passed someone else's webhook", { annotations: byApiServer('sidecar.istio.io') }],
  ['was refused later', { responseStatus: { code: 409 } }],
  ['has no answer yet', { stage: 'RequestReceived' }],
])('a request that %s gives nothing', (_, keys) => {
  expect(writesOf(keys)).toEqual([]);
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
  ['a dry run', { requestURI: '/x?dryRun=All' }, 'dry runs'],
  ['a delete with the dry run in its body', { verb: 'delete', requestObject: { dryRun: ['All'] } }, 'dry runs'],
  ['a delete whose body overrides the URL', { verb: 'delete', requestURI: '/x?dryRun=All', requestObject: {} }],
  ['a shell that claims a dry run', { requestURI: '/x?dryRun=All', object: { resource: 'pods', subresource: 'exec' } }],
])('%s is counted only if it is a heartbeat or stores nothing', (_, keys, unlisted = undefined) => {
  expect(writesOf(keys).map((write) => write.unlisted)).toEqual([unlisted]);
});
