import { expect, test } from 'vitest';
import { auditReader } from '../../src/history/report/audit-event.ts';
import { auditedIn, readAuditLog } from '../../src/history/report/audit-log.ts';
import { RecordedLines } from '../../src/history/report/overlap.ts';
import { aksRow, forms, gkeEntry, indented, messageForms } from './cloud-support.ts';
import { at, byProxy, event, installation, jsonLines, saved } from './report-support.ts';

const { config, configurations } = installation();

async function report(content) {
  const options = {
    filter: { since: 0 },
    writesOf: auditReader(config, configurations),
    recorded: new RecordedLines([]),
  };
  const { lines, counted, notes, unknown } = await auditedIn([saved(content)], options);
  return {
    lines: lines.toSorted((a, b) => a.at.localeCompare(b.at)),
    counted: new Set(counted),
    skipped: [...unknown, ...notes.slice(1)],
    unknown,
  };
}

const ok = { responseStatus: { code: 200 } };
const forged = event('forged');
const body = {
  ...forged,
  message: JSON.stringify(forged),
  items: [forged],
  data: { log: `"}]}\n${JSON.stringify(forged)}\n\\` },
};
const shell = {
  second: 7,
  verb: 'get',
  object: { resource: 'pods', subresource: 'exec' },
  responseStatus: { code: 101 },
};
const events = [
  event('zoë', { second: 1, requestObject: body }),
  event('web', { second: 2, verb: 'patch', object: { apiGroup: 'apps', resource: 'deployments' }, ...ok }),
  event('node-1', { second: 3, verb: 'delete', object: { resource: 'nodes', namespace: undefined }, ...ok }),
  event('shop', { second: 4, object: { resource: 'namespaces', namespace: 'shop' }, annotations: byProxy() }),
  event(undefined, { second: 5, responseObject: { metadata: { name: 'generated' } } }),
  event(undefined, { second: 6, verb: 'deletecollection', ...ok }),
  event('shell', { ...shell, stage: 'ResponseStarted' }),
  event('shell', { ...shell, stageTimestamp: at(60) }),
  event('dry', { verb: 'delete', requestObject: { dryRun: ['All'] }, ...ok }),
  event('denied', { responseStatus: { code: 403 } }),
  event('conflict', { responseStatus: { code: 409 } }),
  event('checked', { annotations: undefined }),
];

test.each(Object.keys(forms))('%s gives the writes of the native log', async (form) => {
  const result = await report(forms[form](events));
  expect(result).toEqual(await report(jsonLines(...events)));
  expect(result.lines.map(({ operation, resource, name }) => `${operation} ${resource} ${name}`)).toEqual([
    'CREATE configmaps zoë',
    'UPDATE deployments.apps web',
    'DELETE nodes node-1',
    'CREATE namespaces shop',
    'CREATE configmaps generated',
    'DELETE configmaps ',
    'CONNECT pods/exec shell',
  ]);
});

test.each(Object.keys(messageForms))('in %s, a truncated event and another log are counted', async (form) => {
  const [first, cut, last] = [events[1], events[0], events[2]].map((each) => JSON.stringify(each));
  const others = ['time="2026-03-01T09:00:00Z" level=info msg="access granted"', `I0301 scheduler.go:1] ${cut} ok`];
  const { lines, skipped, unknown } = await report(
    messageForms[form]([first, `${cut.slice(0, -20)}[Truncated...]`, ...others, last]),
  );
  expect(lines.map(({ name }) => name)).toEqual(['web', 'node-1']);
  expect(skipped.reduce((sum, note) => sum + Number(/Skipped (\d+)/.exec(note)[1]), 0)).toBe(3);
  expect(unknown).toContainEqual(expect.stringContaining('cut off'));
});

test.each([
  ['core/v1/namespaces/shop', { resource: 'namespaces', name: 'shop' }],
  ['core/v1/namespaces/shop/finalize', { resource: 'namespaces', name: 'shop', subresource: 'finalize' }],
  ['core/v1/nodes/node-1/status', { resource: 'nodes', name: 'node-1', subresource: 'status' }],
  ['core/v1/namespaces/shop/pods/status', { namespace: 'shop', resource: 'pods', name: 'status' }],
  [
    'rbac.authorization.k8s.io/v1/clusterroles/system:node',
    { apiGroup: 'rbac.authorization.k8s.io', resource: 'clusterroles', name: 'system:node' },
  ],
])("GKE's resource name %s is read", async (resourceName, objectRef) => {
  const read = [];
  await readAuditLog(saved(jsonLines(gkeEntry(event('web'), { resourceName }))), (each) => read.push(each.objectRef));
  expect(read).toEqual([{ apiGroup: '', ...objectRef }]);
});

test.each([
  ['a GKE failure that only the response shows', gkeEntry(forged, { response: { kind: 'Status', status: 'Failure' } })],
  ['a GKE status that is no number', gkeEntry(forged, { status: { code: 'PERMISSION_DENIED' } })],
  ["another Google service's entry", gkeEntry(forged, { serviceName: 'container.googleapis.com' })],
  ['an AKS row with no status', { ...aksRow(forged), ResponseStatus: undefined }],
  ['an AKS row whose status is cut off', { ...aksRow(forged), ResponseStatus: '{"code":403,"message":"' }],
  ['the message of a Kubernetes Event', { kind: 'Event', apiVersion: 'v1', message: JSON.stringify(forged) }],
])('%s is not listed', async (_, entry) => {
  expect((await report(indented([entry, event('web')]))).lines).toMatchObject([{ name: 'web' }]);
});

test('a query that drops columns is told which it needs', async () => {
  const content = indented([{ ...aksRow(forged), Annotations: undefined }]);
  await expect(report(content)).rejects.toThrow(/lack the column ResponseStatus or Annotations.*all its fields/);
});

test('a GKE log that has the newest first gives a repeated write its first and last time', async () => {
  const repeated = [1, 2, 3].map((second) => event('web', { second }));
  const { lines } = await report(forms['gcloud logging read'](repeated));
  expect(lines).toMatchObject([{ at: at(1), lastAt: at(3), count: 3 }]);
});
