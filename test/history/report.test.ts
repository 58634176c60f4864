import { expect, test } from 'vitest';
import { fullReport } from '../../src/history/report/report.ts';
import { startApiServer } from '../support/api-server.ts';
import { allowance } from '../support/history.ts';
import {
  admission,
  at,
  byApiServer,
  byProxy,
  event,
  gap,
  historyOf,
  installation,
  jsonLines,
  ms,
  outage,
  populate,
  saved,
} from './report-support.ts';

async function cluster() {
  const server = await startApiServer();
  const api = await server.connect();
  const report = ({ record, log, ...options }) =>
    fullReport(api, {
      ...installation(),
      history: historyOf(outage(record)),
      filter: { since: 0 },
      auditLogs: log ? [saved(jsonLines(...log))] : [],
      ...options,
    });
  return { server, put: populate(server), report };
}

const listed = ({ admissions }) => admissions.map(({ name, source }) => `${name} ${source}`);
const checked = (second) => event('checked', { second, annotations: {} });
const tally = (count, unlisted) => ({ engine: 'kyverno', rule: 'core/leases', reason: 'down', count, unlisted });
const lease = { object: { apiGroup: 'coordination.k8s.io', resource: 'leases' } };

test('each write is listed once, oldest first, by the source that knows most', async () => {
  const { put, report } = await cluster();
  for (const [name, second] of Object.entries({ a: 10, b: 20, c: 50, d: 60, checked: 55 })) put(name, second);
  const record = { admissions: [admission('b', { second: 20 }), admission('c', { second: 50 })], gaps: [gap(0, 90)] };
  expect(listed(await report({ record }))).toEqual([
    ...['a inferred', 'b recorded', 'c recorded'],
    ...['checked inferred', 'd inferred'],
  ]);
  const log = [checked(40), event('c', { second: 50, annotations: byProxy() }), event('d', { second: 60 })];
  expect(listed(await report({ record, log }))).toEqual(['a inferred', 'b recorded', 'c audit', 'd audit']);
});

test('a log that spans every gap leaves nothing to infer', async () => {
  const { server, report } = await cluster();
  const { complete, notes } = await report({ record: { gaps: [gap(10, 20)] }, log: [checked(0), checked(30)] });
  expect(server.calls).toEqual([]);
  expect([complete, notes.at(-1)]).toEqual([true, expect.stringContaining('every API server')]);
});

test("while a mirror was behind, a tenant's write is inferred, and no audit log makes that known", async () => {
  const { put, report } = await cluster();
  for (const second of [5, 15, 25]) put(`at-${second}`, second, { namespace: 'shop' });
  const record = { gaps: [gap(0, 30), gap(10, 20, 'mirror-behind')] };
  expect(await report({ record, log: [checked(-10), checked(40)] })).toMatchObject({
    complete: false,
    unknown: [expect.stringContaining("a tenant's too")],
    admissions: [{ name: 'at-15', rule: '(none)', reason: 'mirror-behind', source: 'inferred' }],
  });
});

test.each([
  ['a gap', { record: { gaps: [gap(0, 9)] } }, 'the API server admitted alone'],
  ['an outage that lasts', { record: { endedAt: undefined } }, 'is going on'],
  ['a count that is a lower bound', { record: { undercounted: 'only 1 of 2' } }, 'only 1 of 2'],
  ['API servers that cannot be read', { history: { ...historyOf(), uncounted: 'it is forbidden' } }, 'it is forbidden'],
  [
    'a time before the history',
    { history: { ...historyOf(), beganAt: at(50) }, filter: { since: ms(0) } },
    'begins at',
  ],
  [
    'a webhook that nobody knows',
    { log: [event('web', { annotations: byApiServer('gone.example.com') })] },
    'gone.example.com',
  ],
  ['a log that is cut off', { auditLogs: [] }, 'cut off'],
])('with %s it is incomplete, and says why', async (_name, options, why) => {
  const { report } = await cluster();
  expect(await report({})).toMatchObject({ complete: true, unknown: [] });
  const auditLogs = options.auditLogs && { auditLogs: [saved(`${jsonLines(checked(0))}{"kind":`)] };
  expect(await report({ ...options, ...auditLogs })).toMatchObject({
    complete: false,
    unknown: [expect.stringContaining(why)],
  });
});

test.each([
  [{}, "Tenants' writes were checked or refused, unless a rule admitted them."],
  [{ allowances: [allowance()] }, 'unless a rule or an allowance for shop admitted'],
  [{ ignoring: ['validation.gatekeeper.sh'] }, 'or the failurePolicy Ignore of validation.gatekeeper.sh'],
  [{ ignoring: undefined }, 'which is not on record'],
  [{ gaps: [gap(0, 9, 'mirror-behind')] }, "Tenants' writes may have gone unchecked"],
])('it says what became of tenants in an outage with %j', async (record, words) => {
  const { report } = await cluster();
  expect((await report({ record })).notes).toContainEqual(expect.stringContaining(words));
});

test("an audit event takes a generated name from the proxy's record", async () => {
  const { report } = await cluster();
  const log = [event('', { annotations: { ...byProxy('mutate'), ...byProxy('validate') } })];
  const record = { admissions: [admission(''), admission('web-x')] };
  expect(listed(await report({ record, log }))).toEqual(['web-x audit']);
});

test('a recorded line that reaches beyond the log keeps the rest of its count', async () => {
  const { report } = await cluster();
  const record = { admissions: [admission('web', { count: 3, lastAt: at(50) })] };
  const { admissions } = await report({ record, log: [event('web', { second: 50, annotations: byProxy() })] });
  expect(admissions).toMatchObject([
    { source: 'recorded', count: 2 },
    { source: 'audit', count: 1 },
  ]);
});

test('repeated writes are one line, and a shell that is logged twice is one request', async () => {
  const { report } = await cluster();
  const shell = { object: { resource: 'pods', subresource: 'exec' }, second: 30 };
  const log = [
    ...[event('web'), event('web', { second: 20 })],
    ...[event('pod', { ...shell, stage: 'ResponseStarted' }), event('pod', shell)],
  ];
  expect((await report({ log })).admissions).toMatchObject([
    { name: 'web', count: 2, at: at(10), lastAt: at(20) },
    { name: 'pod', count: 1 },
  ]);
});

test('--since and --namespace hold for every source', async () => {
  const { put, report } = await cluster();
  const three = (make) => [make('old', 10, 'shop'), make('other', 50, 'kube-system'), make('kept', 50, 'shop')];
  three((name, second, namespace) => put(`i-${name}`, second, { namespace }));
  const admissions = three((name, second, namespace) => admission(`r-${name}`, { second, namespace }));
  const log = three((name, second, namespace) => event(`a-${name}`, { second: second - 5, object: { namespace } }));
  const found = await report({
    ...installation({ failurePolicy: 'Ignore' }),
    record: { admissions, gaps: [gap(0, 90)] },
    log,
    filter: { since: ms(30), namespace: 'shop' },
  });
  expect(listed(found)).toEqual(['a-kept audit', 'r-kept recorded', 'i-kept inferred']);
});

test('heartbeats are counted, and take no room', async () => {
  const { report } = await cluster();
  const log = [event('web'), ...Array.from({ length: 50 }, (_, index) => event(`lease-${index}`, lease))];
  expect(await report({ record: { tallies: [tally(7, 'nodes/status')] }, log, room: 1 })).toMatchObject({
    admissions: [{ name: 'web' }],
    counted: [
      { unlisted: 'nodes/status', count: 7, source: 'recorded' },
      { unlisted: 'leases.coordination.k8s.io', count: 50, source: 'audit' },
    ],
    dropped: 0,
  });
});

test('a flood in the log pushes out only itself, and the report says how much', async () => {
  const { report } = await cluster();
  const flood = Array.from({ length: 50 }, (_, second) => event(`f${second}`, { second, user: { username: 'bot' } }));
  const found = await report({ log: [event('web', { second: 0 }), ...flood], room: 3 });
  expect(listed(found)).toEqual(['web audit', 'f48 audit', 'f49 audit']);
  expect(found.dropped).toBe(48);
  expect(found.unknown[0]).toMatch(/keeps 3 audit lines, which leaves out 48 more/);
});

test('all that the records have lost is said', async () => {
  const { report } = await cluster();
  const record = outage({ admissions: [admission('web')], tallies: [tally(5)] });
  const history = { outages: [record], forgotten: 2, forgottenUntil: at(0), unreadable: ['it is damaged\x1b'] };
  expect(await report({ history, filter: { since: 0, namespace: 'kube-system' } })).toMatchObject({
    dropped: 4,
    notes: [
      'A record is left out: it is damaged\ufffd',
      expect.stringContaining('forgotten 2'),
      expect.stringContaining('Tenants'),
      expect.stringContaining('no room for 4'),
      expect.stringContaining('cannot be divided'),
    ],
  });
});

test('what was admitted between outages is listed too', async () => {
  const { report } = await cluster();
  const between = { admissions: [admission('slow')], tallies: [], gaps: [] };
  expect(listed(await report({ history: { ...historyOf(), between } }))).toEqual(['slow recorded']);
});

test('a forgotten outage may be newer than the oldest that is kept', async () => {
  const { report } = await cluster();
  const history = {
    ...historyOf(outage(), outage({ lastInForceAt: at(300), endedAt: at(310) })),
    forgotten: 1,
    forgottenUntil: at(300),
  };
  const notesSince = async (second) => (await report({ history, filter: { since: ms(second) } })).unknown;
  expect(await notesSince(200)).toEqual([expect.stringContaining('forgotten 1')]);
  expect(await notesSince(305)).toEqual([]);
});
