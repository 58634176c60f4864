import { expect, test, vi } from 'vitest';
import { inferredIn, windowsOf } from '../../src/history/report/inferred.ts';
import { ApiError } from '../../src/kube/errors.ts';
import { refusal, startApiServer } from '../support/api-server.ts';
import { pods } from '../support/webhooks.ts';
import { at, gap, installation, kind, ms, populate } from './report-support.ts';

async function cluster(namespaces) {
  const server = await startApiServer();
  const put = populate(server, namespaces);
  const api = await server.connect();
  const defaults = { allowances: [], filter: { since: 0 }, windows: windowsOf([gap(10.5, 20)], 0) };
  const infer = (options) => inferredIn(api, { ...installation(), ...defaults, isExplained: () => false, ...options });
  const found = async (options) => (await infer(options)).lines.map(({ name, rule }) => `${name} ${rule}`);
  return { server, api, put, infer, found };
}

test('creates, updates and deletes in a gap are found, with their field managers', async () => {
  const { put, infer } = await cluster();
  put('before', 9);
  put('after', 21);
  put('created', 10, { managedFields: [{ manager: 'helm', time: at(10) }] });
  put('updated', 0, { managedFields: [0, 15].map((second) => ({ manager: `m${second}`, time: at(second) })) });
  put('deleted', 0, { deletionTimestamp: at(50), deletionGracePeriodSeconds: 30 });
  const common = { source: 'inferred', user: '', rule: 'core/namespaces', reason: 'proxy-unreachable' };
  expect((await infer()).lines).toMatchObject([
    { ...common, name: 'created', operation: 'CREATE', at: at(10), manager: 'helm' },
    { ...common, name: 'updated', operation: 'UPDATE', at: at(15), manager: 'm15' },
    { ...common, name: 'deleted', operation: 'DELETE', at: at(20) },
  ]);
});

test('only what a rule or an Ignore webhook covers is listed, or even read', async () => {
  const { server, put, found } = await cluster();
  for (const namespace of ['kube-system', 'shop', 'blackstart']) put(namespace, 15, { namespace });
  put('blackstart-history-3', 15, { namespace: 'blackstart' });
  const covered = ['blackstart core/namespaces', 'kube-system core/namespaces'];
  expect((await found()).sort()).toEqual(covered);
  const read = server.calls.filter(({ resource }) => resource === 'configmaps');
  expect(read.map(({ namespace }) => namespace).sort()).toEqual(['blackstart', 'kube-system']);

  const ignoring = installation({ failurePolicy: 'Ignore' });
  expect((await found(ignoring)).sort()).toEqual([...covered, 'shop failure-policy-ignore']);
  expect(await found({ ...ignoring, filter: { since: 0, namespace: 'shop' } })).toEqual(['shop failure-policy-ignore']);
});

test.each([
  ['rules', { rules: [pods] }],
  ['namespaceSelector', { namespaceSelector: { matchLabels: { policed: 'yes' } } }],
])("a write outside the webhook's %s missed no check", async (_, keys) => {
  const { put, found } = await cluster();
  put('web', 15);
  expect(await found(installation(keys))).toEqual([]);
});

test('an allowance covers its own time only', async () => {
  const { put, found } = await cluster();
  for (const second of [12, 16, 19]) put(`at-${second}`, second, { namespace: 'shop' });
  const allowances = [{ id: 'x', namespaces: ['shop'], from: at(15), until: at(17) }];
  expect(await found({ allowances })).toEqual(['at-16 allow/x']);
});

test('many covered namespaces are read in one list', async () => {
  const namespaces = Array.from({ length: 30 }, (_, index) => `team-${index}`);
  const { server, put, found } = await cluster(namespaces);
  for (const namespace of [...namespaces, 'blackstart']) put('web', 15, { namespace });
  expect(await found(installation({ failurePolicy: 'Ignore' }))).toHaveLength(31);
  expect(server.calls.filter(({ resource }) => resource === 'configmaps')).toHaveLength(1);
});

test('each kind that can be written is read once, and a dead API is named', async () => {
  const { api, put, infer } = await cluster();
  const group = (name, ...versions) => ({ versions: versions.map((each) => ({ groupVersion: `${name}/${each}` })) });
  const discovery = {
    '/apis': { groups: [group('a.io', 'v1', 'v2'), group('coordination.k8s.io', 'v1'), group('dead.io', 'v1')] },
    '/apis/a.io/v1': { resources: [kind('widgets'), kind('widgets/scale'), kind('readings', true, ['list'])] },
    '/apis/a.io/v2': { resources: [kind('widgets'), kind('gadgets')] },
    '/apis/coordination.k8s.io/v1': { resources: [kind('leases')] },
  };
  const request = api.request.bind(api);
  vi.spyOn(api, 'request').mockImplementation(async (method, path, options) => {
    if (path === '/apis/dead.io/v1') throw new ApiError(503, 'service unavailable');
    return discovery[path] ? { body: discovery[path] } : request(method, path, options);
  });
  for (const resource of ['readings', 'leases', 'gadgets']) put('x', 12, {}, resource);
  put('x', 0, { managedFields: [{ subresource: 'scale', time: at(13) }] }, 'widgets');
  const { lines, notes } = await infer();
  expect(lines.map(({ resource }) => resource)).toEqual(['gadgets.a.io', 'widgets.a.io/scale']);
  expect(notes).toEqual(['Inference misses the kinds of dead.io/v1 (service unavailable).']);
});

test('a user who may not list namespaces gets those that rules name, and is told', async () => {
  const { server, put, infer } = await cluster();
  put('web', 15);
  const { intercept } = server;
  server.intercept = (call, proceed) =>
    call.resource === 'namespaces' ? refusal(403, 'no') : intercept(call, proceed);
  expect(await infer()).toMatchObject({
    lines: [{ name: 'web' }],
    notes: ['Inference misses the namespaces that no rule names (you may not list them).'],
  });
});

test('what does not fit is counted, and the newest stay', async () => {
  const { put, infer } = await cluster();
  for (const second of [15, 11, 14, 12, 13]) put(`at-${second}`, second);
  expect(await infer({ room: 2 })).toMatchObject({
    lines: [{ name: 'at-14' }, { name: 'at-15' }],
    dropped: 3,
    notes: [expect.stringContaining('leaves out 3 more')],
  });
});

test('gaps are merged by kind, and cut at --since', () => {
  expect(windowsOf([gap(0, 60, 'no-controller'), gap(20, 30), gap(0, 2), gap(8, 25)], ms(5))).toEqual([
    { kind: 'proxy-unreachable', from: ms(8), to: ms(30) },
    { kind: 'no-controller', from: ms(5), to: ms(60) },
  ]);
});
