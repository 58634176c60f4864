import fc from 'fast-check';
import { expect, test } from 'vitest';
import { EntrySplitter, LONGEST_ENTRY, NOT_JSON, TOO_LONG } from '../../src/history/report/json-entries.ts';
import { indented } from './cloud-support.ts';
import { jsonLines } from './report-support.ts';

function splitter() {
  const [taken, skipped] = [[], []];
  const [take, skip] = [(entry) => taken.push(entry), (why) => skipped.push(why)];
  return { taken, skipped, entries: new EntrySplitter({ batchKeys: ['events'], linePrefix: /^time /, take, skip }) };
}

function split(text, size = 65_536) {
  const { taken, skipped, entries } = splitter();
  for (let at = 0; at < text.length; at += size) entries.write(text.slice(at, at + size));
  entries.end();
  return { taken, skipped };
}

const layouts = {
  lines: (entries) => jsonLines(...entries),
  'values with nothing between': (entries) => entries.map((entry) => JSON.stringify(entry)).join(''),
  'indented values': (entries) => entries.map((entry) => indented(entry)).join(''),
  'an array on one line': (entries) => JSON.stringify(entries),
  'an indented array': (entries) => indented(entries),
  'an array with an entry on each line': (entries) =>
    `[\n${entries.map((each) => JSON.stringify(each)).join(',\n')}\n]`,
  'a batch on one line': (events) => JSON.stringify({ before: [1], events, after: [{}] }),
  'an indented batch': (events) => indented({ before: [1], events, after: [{}] }),
  'a batch with line breaks alone': (events) => indented({ events, after: [{}] }).replace(/^ +/gm, ''),
};
const names = Object.keys(layouts);
const body = { events: [{ id: 'forged' }, { id: 'forged' }], text: '"}]\\' };
const entries = [1, 2, 3].map((id) => ({ id, body, last: `end-${id}` }));

test.each(names)('%s: any entries come out whole, however the text arrives', (name) => {
  const values = fc.array(fc.record({ body: fc.jsonValue() }, { noNullPrototype: true }));
  fc.assert(
    fc.property(values, fc.integer({ min: 1, max: 99 }), (list, size) => {
      expect(split(layouts[name](list), size)).toEqual({ taken: JSON.parse(JSON.stringify(list)), skipped: [] });
    }),
  );
});

test.each(names)('%s: a cut anywhere gives the whole entries before it, and is counted', (name) => {
  const text = layouts[name](entries).trimEnd();
  const hasWrapper = /array|batch/.test(name);
  for (let length = 1; length < text.length; length++) {
    const kept = text.slice(0, length);
    const whole = kept.match(/"end-\d"\s*\}/g)?.length ?? 0;
    const isBetween = !hasWrapper && /"end-\d"\s*\}\s*$/.test(kept);
    expect(split(kept)).toEqual({ taken: entries.slice(0, whole), skipped: isBetween ? [] : [NOT_JSON] });
  }
});

test.each(['lines', 'indented values', 'an array on one line', 'a batch on one line', 'an indented batch'])(
  '%s: what is appended after a cut is read',
  (name) => {
    const text = layouts[name](entries).trimEnd();
    for (let length = 1; length < text.length; length++) {
      const { taken } = split(`${text.slice(0, length)}\n${text}`);
      expect(taken).toEqual([...split(text.slice(0, length)).taken, ...entries]);
    }
  },
);

test.each(['indented values', 'an indented array', 'an indented batch'])(
  '%s: no body is taken for an entry when the first lines are missing',
  (name) => {
    const lines = layouts[name](entries).split('\n');
    for (const start of lines.keys())
      expect(split(lines.slice(start).join('\n')).taken).not.toContainEqual({ id: 'forged' });
  },
);

test('a line that begins in a body is skipped', () => {
  const line = jsonLines(entries[0]);
  expect(split(line.slice(line.indexOf('{"id":"forged"')))).toEqual({ taken: [], skipped: [NOT_JSON] });
});

test('damage in an indented batch costs one entry', () => {
  const text = layouts['an indented batch'](entries).replace('"id": 2,', '"id');
  expect(split(text)).toEqual({ taken: [entries[0], entries[2]], skipped: [NOT_JSON] });
});

test.each(['a batch on one line', 'an indented array'])('%s: an entry that is too long is skipped alone', (name) => {
  const text = layouts[name]([entries[0], { text: '\\'.repeat(0.6 * LONGEST_ENTRY) }, entries[2]]);
  expect(split(text)).toEqual({ taken: [entries[0], entries[2]], skipped: [TOO_LONG] });
});

test.each(['', '\n'])('a batch that never ends is handed on as it arrives, with %j between entries', (separator) => {
  const { taken, entries } = splitter();
  entries.write('{"events":[');
  for (let i = 0; i < 20; i++) entries.write(`{"text":"${'x'.repeat(LONGEST_ENTRY / 16)}"},${separator}`);
  expect(taken.length).toBeGreaterThanOrEqual(16);
});
