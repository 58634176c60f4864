import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { parseAnyForm } from '../../src/chart/load.ts';
import { parseConfig } from '../../src/config/config.ts';
import { readArgumentBytes, readText, textIfReadable, toPlainUtf8 } from '../../src/manifests/files.ts';
import * as limits from '../../src/manifests/limits.ts';
import { parseAs, parseManifests, readManifestFile } from '../../src/manifests/manifests.ts';
import { placesIn } from '../../src/manifests/place.ts';
import { tempFolder } from '../support/folder.ts';
import { runHere } from '../support/in-process.ts';

// The real ones take seconds to reach.
vi.mock('../../src/manifests/limits.ts', async (original) => ({
  ...(await original()),
  MOST_CONFIG_NODES: 100_000,
  MOST_OBJECTS: 1000,
  LARGEST_DOCUMENT_BYTES: 2 ** 20,
}));

const { CYCLIC, DEEPEST_NESTING, TOO_DEEP, TOO_EXPANDED } = limits;
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const chain = (length, first, next) =>
  `a0: &a0 ${first}\n${times(length, (index) => `a${index + 1}: &a${index + 1} ${next(`*a${index}`)}\n`).join('')}`;
const nine = (alias) => `[${times(9, () => alias)}]`;
const LAUGHS = chain(12, 'x', nine);
const nested = (depth) => `{"a":${'['.repeat(depth - 1)}1${']'.repeat(depth - 1)}}`;
const indented = (text, spaces) => text.replace(/^/gm, ' '.repeat(spaces));

describe.each([
  ['a config', (text) => placesIn(text, 'in', 'yaml-1.2').map(({ value }) => value)],
  ['a manifest', (text) => parseManifests(text, 'in').map(({ object }) => object)],
])('%s', (_name, read) => {
  test.each([
    ['aliases of aliases', LAUGHS, TOO_EXPANDED],
    [
      'merges of merges',
      chain(12, '{ k: v }', (alias) => `{ <<: ${alias}, k: ${nine(`{ <<: ${alias} }`)} }`),
      TOO_EXPANDED,
    ],
    ['Lists of Lists', chain(12, '{}', (alias) => `{ kind: List, items: ${nine(alias)} }`), TOO_EXPANDED],
    ['aliases of a long string', chain(3, 'x'.repeat(20_000), nine), TOO_EXPANDED],
    ['aliases spread over documents', `---\n${chain(2, 'x'.repeat(20_000), nine)}`.repeat(5), TOO_EXPANDED],
    ['an alias inside its anchor', 'a: &a { b: [*a] }', CYCLIC],
    ['a merge of itself', 'a: &a\n  <<: *a\n', CYCLIC],
    ['a List that holds itself', '&a\nkind: List\nitems:\n- *a\n', CYCLIC],
    ['deep flow', `a: ${'{a: '.repeat(10_000)}`, TOO_DEEP],
    ['deep block sequences', `a:\n${'- '.repeat(20_000)}x`, TOO_DEEP],
    ['deep block mappings', times(300, (index) => `${' '.repeat(index)}a:\n`).join(''), TOO_DEEP],
    ['deep JSON', nested(20_000), TOO_DEEP],
    ['depth made of aliases', chain(30, 'x', (alias) => `[[[[[[[[[[${alias}]]]]]]]]]]`), TOO_DEEP],
  ])('is refused for %s', (_fault, text, message) => {
    expect(() => read(text)).toThrow(/^in:\d+: [^\n]+$/);
    expect(() => read(text)).toThrow(message);
  });

  test('may be as deep as the limit', () => {
    for (const comment of ['', '# YAML\n'])
      expect(read(comment + nested(DEEPEST_NESTING))).toEqual([JSON.parse(nested(DEEPEST_NESTING))]);
  });

  test('may use an anchor 200 times, as a value and as a merge', () => {
    const base = Object.fromEntries(times(60, (index) => [`key${index}`, index]));
    const [{ uses }] = read(`base: &base ${JSON.stringify(base)}\nuses:\n${'- <<: *base\n  own: *base\n'.repeat(200)}`);
    expect(uses).toEqual(times(200, () => ({ ...base, own: base })));
  });

  test('takes the latest anchor of a name', () => {
    expect(read('a: &x 1\nb: *x\nc: &x [2]\nd: *x\n')).toEqual([{ a: 1, b: 1, c: [2], d: [2] }]);
  });
});

test('a fault in what an alias stands for is at the alias', () => {
  expect(() => parseConfig('engines: &e [{ name: a, type: kyverno }]\npresets:\n- core\n- *e\n', 'in')).toThrow(
    /^in:4: /,
  );
});

test('keys within keys are refused, whether or not the rest of the config is valid', () => {
  expect(() => parseAnyForm(`${'? '.repeat(150)}x`, 'in')).toThrow(/^in:1: /);
  expect(() => parseAnyForm(`${'? '.repeat(150)}x\nb: [`, 'in')).toThrow('in:2: not valid YAML');
});

test('more faults than the validator can hold are one line', () => {
  const webhooks = [{ name: 'a', rules: [{ resources: Array(150_000).fill(1) }] }];
  const located = { object: { kind: 'Hooks', metadata: { name: 'a' }, webhooks }, at: 'in:1' };
  expect(() => parseAs('validatingwebhookconfigurations', located)).toThrow('in:1: not a valid Hooks: too many values');
});

test('a config of too many values or characters is refused', () => {
  expect(() => parseConfig('- a\n'.repeat(100_001), 'in')).toThrow('keys and values, which is the limit');
  expect(() => parseConfig('#'.repeat(limits.LARGEST_FILE_BYTES + 1), 'in')).toThrow('larger than 16 MiB');
});

test.each([
  ['a ConfigMap', `kind: ConfigMap\ndata:\n  config.yaml: |\n${indented(LAUGHS, 4)}`],
  ['a HelmRelease', `kind: HelmRelease\nspec:\n  values:\n${indented(LAUGHS, 4)}`],
])('the limits hold inside %s', (_name, text) => {
  expect(() => parseAnyForm(text, 'in')).toThrow(`in:11: ${TOO_EXPANDED}`);
});

const item = JSON.stringify({ kind: 'A', text: 'x'.repeat(2 ** 17) });
test.each([
  [
    'Lists in Lists',
    `${'{"kind":"List","items":['.repeat(11)}${']}'.repeat(11)}`,
    'in:1: Lists are nested more than 10',
  ],
  ['JSON items', `[${times(1001, () => '{}')}]`, 'more than 1,000 objects'],
  ['documents', '---\n'.repeat(1001), 'more than 1,000 objects'],
  ['YAML items', `kind: List\nitems:\n${`- a: ${'x'.repeat(200)}\n`.repeat(1001)}`, 'more than 1,000 objects'],
  ['one document', `a: 1\n---\nb: ${'x'.repeat(2 ** 20)}`, 'in:2: this document is larger than 1 MiB'],
  ['JSON that is cut off', `[\n${`${item},\n`.repeat(9)}`, 'in:11: not valid JSON'],
  ['JSON that is broken', `[\n${`${item},\n`.repeat(9)}?\n]\n`, 'in:11: not valid JSON'],
  ['JSON that is deep', '['.repeat(2 ** 21), TOO_DEEP],
  ['YAML that is broken', `kind: List\nitems:\n${`- ${item}\n`.repeat(9)}- a: b: c\n`, 'in:12: not valid YAML'],
])('a manifest past a limit is refused: %s', (_name, text, message) => {
  expect(() => parseManifests(text, 'in')).toThrow(message);
});

test('a List may be larger than a document', () => {
  expect(parseManifests(`{"items":[${times(9, () => item)}],"kind":"List"}`, 'in')).toHaveLength(9);
  expect(parseManifests(`items:\n${`- ${item}\n`.repeat(9)}kind: List\n`, 'in')).toHaveLength(9);
});

describe('reading', () => {
  const sparse = (size) => {
    const path = join(tempFolder({ big: '' }), 'big');
    fs.truncateSync(path, size);
    return path;
  };

  test('stops at a file past the limit', async () => {
    const path = sparse(limits.LARGEST_FILE_BYTES + 1);
    expect(() => readText(path, 'the config file')).toThrow(`${path}:1: the config file is larger than 16 MiB`);
    expect(await textIfReadable(path)).toBeUndefined();
    await expect(readManifestFile(sparse(limits.LARGEST_MANIFEST_BYTES + 1))).rejects.toThrow('larger than 2,000 MiB');
  });

  test('stops at a device or a pipe with no end', async () => {
    expect(() => readText('/dev/zero', 'it')).toThrow('larger than 16 MiB');
    const endless = new Readable({ read: () => endless.push('line\n') });
    const stdin = vi.spyOn(process, 'stdin', 'get').mockReturnValue(endless);
    onTestFinished(() => stdin.mockRestore());
    await expect(readArgumentBytes('-', 'it', 100)).rejects.toThrow('stdin:1: it is larger than');
  });

  test('does not take a folder on standard input for an empty file', async () => {
    const stat = vi.spyOn(fs, 'fstatSync').mockReturnValue(fs.statSync(tempFolder({})));
    syncBuiltinESMExports();
    onTestFinished(() => {
      stat.mockRestore();
      syncBuiltinESMExports();
    });
    await expect(readManifestFile('-')).rejects.toThrow('standard input is a folder');
  });

  test('takes a Windows line break that spans two chunks for one', () => {
    expect(`${toPlainUtf8(Buffer.from(`a${'\r\n'.repeat(40_000)}`))}`).toBe(`a${'\n'.repeat(40_000)}`);
  });
});

test.each([
  'doctor -f bad',
  'doctor --kubeconfig bad',
  'explain -c good bad',
  'check --config bad',
  'test -c good bad',
])('%s refuses in one line', async (command) => {
  const folder = tempFolder({ bad: LAUGHS, good: 'engines: [{ name: kyverno, type: kyverno }]' });
  const { stderr } = await runHere(command.split(' '), folder);
  expect(stderr.replace(/\S*bad/, 'bad')).toBe(`blackstart: bad:8: ${TOO_EXPANDED}\n`);
});
