import { expect, test } from 'vitest';
import { toCsv } from '../../src/history/report/csv.ts';
import { admission, at } from './report-support.ts';

const csvOf = (name, keys) => toCsv([{ ...admission(name, keys), source: 'audit' }]);
const cellOf = (name) => /,kube-system,(.*),audit,\n$/.exec(csvOf(name))[1];

test('a row has every member of a line, under a header', () => {
  expect(csvOf('web', { count: 2, lastAt: at(20) }).split('\n')).toEqual([
    'at,lastAt,count,engine,rule,reason,user,operation,resource,namespace,name,source,manager',
    `${at(10)},${at(20)},2,kyverno,core/namespaces,down,alice,CREATE,configmaps,kube-system,web,audit,`,
    '',
  ]);
});

test.each(['=1+1', '+a', '-a', '@a', ' =a', '007', '1e5', '1.10', '2026-03-01', 'mar-1', '1-dec', 'TRUE', '#N/A'])(
  'a spreadsheet is kept from computing or converting %j',
  (name) => {
    expect(cellOf(name)).toBe(`'${name}`);
  },
);

test.each(['web-1', '3scale', 'may', 'marketing-1', 'e2e', 'system:node:10.0.0.1'])('%s is left as it is', (name) => {
  expect(cellOf(name)).toBe(name);
});

test.each([
  ['a,=b', '"a,=b"'],
  ['a;=b', '"a;=b"'],
  ['a"b', '"a""b"'],
])('%s stays in one cell', (name, cell) => {
  expect(cellOf(name)).toBe(cell);
});

test('text beyond ASCII is marked as UTF-8', () => {
  expect(csvOf('web', { user: 'zoë' })).toMatch(/^\ufeffat,.*\n.*,zoë,/);
});
