import { expect, test } from 'vitest';
import { parseManifests } from '../../src/kube/manifests.ts';

const read = (text) => parseManifests(text, 'in').map(({ object, at }) => [object.kind, at]);

test.each([
  ['YAML documents, empty ones among them', '---\n# nothing\n---\nkind: A\n---\n\nkind: B\n', ['in:4', 'in:7']],
  ['JSON documents in a row', '{\n  "kind": "A"\n}\n{\n  "kind": "B"\n}\n', ['in:1', 'in:4']],
  ['JSON lines', '{"kind":"A"}\r\n{"kind":"B"}\r\n{"kind":"List","items":[]}', ['in:1', 'in:2']],
])('%s are read with their lines', (_name, text, [first, second]) => {
  expect(read(text)).toEqual([
    ['A', first],
    ['B', second],
  ]);
});

test('merges and repeated keys read as for kubectl, and a time stays text', () => {
  const [{ object }] = parseManifests('base: &base { kind: A }\n<<: *base\nat: 1\nat: 2030-01-01T00:00:00Z\n', 'in');
  expect(object).toMatchObject({ kind: 'A', at: '2030-01-01T00:00:00Z' });
});
