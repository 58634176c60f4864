import { describe, expect, test } from 'vitest';
import { tempFolder } from '../support/folder.ts';
import { runHere } from '../support/in-process.ts';
import { ca } from '../support/pki.ts';

const laughs = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`);

describe.each([
  ['aliases of aliases', ['a0: &a0 x', ...laughs].join('\n'), 'aliases add more than'],
  ['a List that holds itself', '&all\napiVersion: v1\nkind: List\nitems: [*all]\n', 'inside its own anchor'],
  ['nesting 20,000 deep', `a: ${'['.repeat(20_000)}${']'.repeat(20_000)}`, 'levels deep'],
])('%s', (_name, text, reason) => {
  test.each([
    'doctor -f bad.yaml',
    'doctor --kubeconfig bad.yaml',
    'init -f bad.yaml',
    'drill -f bad.yaml',
    'drill -f bad.yaml -c bad.yaml',
    'explain -c good.yaml bad.yaml',
    'mirror -c good.yaml --ca-file ca.crt -f bad.yaml',
    'test bad.yaml',
    'check -c bad.yaml',
    'status --kubeconfig bad.yaml',
  ])('is one line from %s', async (line) => {
    const files = { 'bad.yaml': text, 'good.yaml': 'engines: { name: kyverno, type: kyverno }', 'ca.crt': ca.cert };
    const { code, stdout, stderr } = await runHere(line.split(' '), tempFolder(files));
    expect([code > 0, stdout]).toEqual([true, '']);
    expect(stderr).toMatch(new RegExp(`^blackstart: .*bad.yaml:\\d+: .*${reason}.*\n$`));
  });
});
