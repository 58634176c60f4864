import { describe, expect, test } from 'vitest';
import { noteAllowances, noteFindings, noteWoken } from '../../src/history/store/ledger.ts';
import { newOutage } from '../../src/history/store/outage.ts';
import { allowance, msAt, timeAt } from '../support/history.ts';

const open = () => newOutage(timeAt(100), 'a test');
const ended = () => ({ ...open(), endedAt: timeAt(200) });
const lasting = (id, from, until) => allowance({ id, from: timeAt(from), until: timeAt(until) });

describe('allowances', () => {
  const all = [
    lasting('before', 0, 99),
    lasting('into', 0, 101),
    lasting('late', 199, 400),
    lasting('after', 201, 400),
  ];

  test.each([
    ['one that has ended', ended(), ['into', 'late']],
    ['one that lasts', open(), ['into', 'late', 'after']],
  ])('are noted once in %s, if they overlap it', (_name, outage, ids) => {
    expect([1, 2].map(() => noteAllowances(outage, all, msAt(300)))).toEqual([true, false]);
    expect(outage.allowances.map(({ id }) => id)).toEqual(ids);
  });

  test('follow a revocation, and stay when their ConfigMap is deleted', () => {
    const outage = open();
    const revoked = { ...lasting('a', 110, 120), revokedBy: 'bob' };
    noteAllowances(outage, [lasting('a', 110, 400)], msAt(115));
    expect(noteAllowances(outage, [revoked], msAt(125))).toBe(true);
    expect(noteAllowances(outage, [], msAt(130))).toBe(false);
    expect(outage.allowances).toEqual([revoked]);
  });

  test('beyond 50 leave the newest, and the record then stops changing', () => {
    const outage = open();
    const many = Array.from({ length: 80 }, (_, index) => lasting(`${index}`, 100 + index, 400));
    expect([1, 2].map(() => noteAllowances(outage, many, msAt(300)))).toEqual([true, false]);
    expect(outage.allowances).toEqual(many.slice(30));
  });
});

test('a workload that is woken twice counts once, and only the first 50 are named', () => {
  const outage = open();
  const names = Array.from({ length: 60 }, (_, index) => `ReplicaSet shop/${index}`);
  expect(noteWoken(outage, [names[0], names[0]])).toBe(true);
  expect(noteWoken(outage, [names[0]])).toBe(false);
  noteWoken(outage, names);
  expect(outage.woken).toEqual({ count: 60, named: names.slice(0, 50) });
});

describe('findings', () => {
  const finding = (second) => ({ namespace: 'shop', pod: `${second}`, verdict: 'denied', createdAt: timeAt(second) });
  const sweep = (more) => ({ enforcingAt: timeAt(200), findings: [], omitted: 0, ...more });

  test("are those of the outage's pods, and stay when the sweep has forgotten them", () => {
    const outage = ended();
    expect(noteFindings(outage, sweep({ findings: [84, 85, 200, 201].map(finding) }), msAt(210))).toBe(true);
    expect(noteFindings(outage, sweep(), msAt(220))).toBe(false);
    expect(outage.findings).toEqual({
      count: 2,
      named: ['85', '200'].map((pod) => ({ namespace: 'shop', pod, verdict: 'denied' })),
    });
  });

  test('take in those of a later sweep, also from a gap that outlasts the outage', () => {
    const outage = { ...ended(), gaps: [{ kind: 'failover', from: timeAt(150), to: timeAt(205) }] };
    for (const second of [150, 204])
      noteFindings(outage, sweep({ enforcingAt: timeAt(210), findings: [finding(second)] }), msAt(220));
    expect(outage.findings).toMatchObject({ count: 2, named: [{ pod: '150' }, { pod: '204' }] });
  });

  test('are all counted, and the first 50 named', () => {
    const outage = ended();
    noteFindings(
      outage,
      sweep({ findings: Array.from({ length: 60 }, (_, index) => finding(100 + index)) }),
      msAt(210),
    );
    expect([outage.findings.count, outage.findings.named.length]).toEqual([60, 50]);
  });

  test.each([
    ['the outage lasts', open(), sweep(), 210],
    ['there is no sweep', ended(), undefined, 210],
    ['pods still await their check', ended(), sweep({ uncheckedSince: timeAt(100) }), 210],
    ['the sweep is from before the outage', ended(), sweep({ enforcingAt: timeAt(100) }), 210],
    ['the sweep may not have seen the outage yet', ended(), sweep(), 201],
  ])('are not called none while %s', (_name, outage, record, now) => {
    expect(noteFindings(outage, record, msAt(now))).toBe(false);
    expect(outage.findings).toBeUndefined();
  });
});
