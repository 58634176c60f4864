import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { UserError } from '../../src/errors.ts';
import { readAuditLog } from '../../src/history/report/audit-log.ts';
import { LONGEST_ENTRY } from '../../src/history/report/json-entries.ts';
import { tempFolder } from '../support/folder.ts';
import { event, jsonLines, ms, saved } from './report-support.ts';

const events = [event('one', { second: 20 }), event('zoë', { second: 5 })];
const clean = jsonLines(...events);

async function read(path) {
  const names = [];
  const { span, unknown } = await readAuditLog(path, ({ objectRef }) => names.push(objectRef.name));
  return { names, span, skipped: unknown };
}

test.each([
  ['as the API server writes it', clean],
  ['with a byte order mark', `\ufeff${clean}`],
  ['joined from files that each have the mark', events.map((each) => `\ufeff${jsonLines(each)}`).join('')],
  ['with CRLF', clean.replaceAll('\n', '\r\n')],
  ['with blank lines', `\n${clean.replaceAll('\n', '\n \n')}`],
  ['with no last newline', clean.trimEnd()],
  ['as an EventList', jsonLines({ kind: 'EventList', items: events }, { kind: 'EventList', items: null })],
  ['as an array', jsonLines(events)],
  ['as indented events', events.map((each) => JSON.stringify(each, null, 2)).join('\n')],
  ['as an indented EventList', JSON.stringify({ items: events, kind: 'EventList' }, null, '\t')],
  ['in gzip', gzipSync(clean), 'audit.log.GZ'],
  ['in joined gzip files', Buffer.concat(events.map((each) => gzipSync(jsonLines(each)))), 'audit.gz'],
  ['in gzip that lacks its end', gzipSync(clean).subarray(0, -8), 'audit.gz'],
])('a log %s is read', async (_, content, name = undefined) => {
  expect(await read(saved(content, name))).toEqual({
    names: ['one', 'zoë'],
    span: { from: ms(5), to: ms(20) },
    skipped: [],
  });
});

test('a line that spans many reads keeps its characters whole', async () => {
  const name = '€'.repeat(100_000);
  expect((await read(saved(jsonLines(event(name))))).names).toEqual([name]);
});

test.each([
  ['a last line that is cut off', clean + clean.slice(0, 90), /Skipped 1 .*: cut off or not JSON/],
  ['a last line cut within a character', Buffer.from(`${clean}{"ë`).subarray(0, -1), /Skipped 1 .*: cut off/],
  ['what a power cut leaves', clean.replace('\n', '\n{"kind":"Ev\0\0\0\n\0\0\n'), /Skipped 2 .*: cut off/],
  ['a foreign item in a batch', jsonLines({ kind: 'EventList', items: [{}, ...events] }), /Skipped 1 .*no audit event/],
  ['a huge line', clean.replace('\n', `\n${'x'.repeat(LONGEST_ENTRY + 1)}\n`), /Skipped 1 .*: longer than 16 MiB/],
])('%s is skipped, and noted', async (_, content, note) => {
  expect(await read(saved(content))).toMatchObject({ names: ['one', 'zoë'], skipped: [expect.stringMatching(note)] });
});

test.each([
  ['UTF-16', () => saved(Buffer.from(`\ufeff${clean}`, 'utf16le')), /not UTF-8 text\. If it is UTF-16/],
  ['gzip under another name', () => saved(gzipSync(clean)), /not UTF-8 text.*ends in \.gz/],
  ['text under the name of gzip', () => saved(clean, 'audit.gz'), /damaged or is not gzip/],
  ['a folder', () => tempFolder(), /it is a folder/],
  ['a missing file', () => join(tempFolder(), 'audit.gz'), /no such file/],
  ['an empty file', () => saved('\n'), /it is empty/],
  ['an audit policy', () => saved('kind: Policy\nrules: []\n'), /its lines are cut off or not JSON/],
  ["the proxy's log", () => saved(jsonLines({ msg: 'failed open' })), /its lines are JSON, but no audit event/],
  [
    'CSV',
    () => saved(`@timestamp,@message\n1,"${JSON.stringify(events[0]).replaceAll('"', '""')}"\n`),
    /CSV.*--output json/,
  ],
  [
    'YAML with an event in a body',
    () => saved(`request:\n  data: |\n    ${clean.split('\n')[0]}\n`),
    /YAML.*--format=json/,
  ],
  ['UTF-16 with no mark', () => saved(Buffer.from(jsonLines(events[0]), 'utf16le')), /UTF-16 are not read.*in UTF-8/],
  ['an export of no events', () => saved('{\n  "events": []\n}\n'), /it is empty.*time range/],
])('%s is refused with its cause', async (_, make, cause) => {
  const path = make();
  const error = await read(path).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UserError);
  expect(error.message).toMatch(cause);
  expect(error.message).toContain(path);
});
