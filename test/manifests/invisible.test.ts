import { describe, expect, test } from 'vitest';
import { parseAnyForm } from '../../src/chart/load.ts';
import { parseManifests } from '../../src/manifests/manifests.ts';
import { placesIn } from '../../src/manifests/place.ts';

/** `~` stands for the character. */
const withNbsp = (text) => text.replaceAll('~', '\u00a0');

describe.each([
  ['a config', (text) => placesIn(text, 'in', 'yaml-1.2')[0].value],
  ['a manifest', (text) => parseManifests(text, 'in')[0].object],
])('in %s', (_name, read) => {
  test.each([
    ['after a colon', 'a:\n  - name:~ x\n    type: y\n', 2],
    ['after the colon of an only key', 'a:\n  name:~two words\n', 2],
    ['as indentation', 'a:\n~~b: 1\n', 2],
    ['after a dash', 'a:\n  -~x\n', 2],
    ['before a colon', 'a: 1\nb~: 2\n', 2],
    ['before a value', 'a: ~[x, y]\n', 1],
    ['after a name', 'a: 1\nkind: Pod~\n', 2],
    ['before a comment', 'a: two words~# why\n', 1],
    ['on an empty line', 'a: x\n  ~\nb: 1\n', 2],
    ['after quotes', 'a: "x"~\n', 1],
    ['after the header of a block', 'a: |~\n  x\n', 1],
    ['after a block', 'a: |\n  x~\n~b: 1\n', 3],
    ['in JSON', '{\n"a":~1\n}\n', 2],
    ['in a later document', 'a: 1\n---\nb:~1\n', 3],
  ])('a no-break space %s is named', (_where, text, line) => {
    expect(() => read(withNbsp(text))).toThrow(
      new RegExp(`^in:${line}: column \\d+ has a no-break space \\(U\\+00A0\\)`),
    );
  });

  test.each([
    ['a: ky\u200bverno', 'column 6 has an invisible character (U+200B), which YAML reads as a letter. Delete it'],
    ['a:\u3000b', 'column 3 has an invisible character (U+3000), which YAML reads as a letter'],
    ['a:\u2005b', 'column 3 has an invisible character (U+2005)'],
    ['a: 1\n\ufeffb: 2', 'in:2: column 1 has an invisible character (U+FEFF)'],
  ])('so are its like: %j', (text, message) => {
    expect(() => read(text)).toThrow(message);
  });

  test('one in quotes, a block, a comment or prose is kept', () => {
    const text = `# a:~b\na: "~x"\nb: '~' #~\nc: | #~\n  ~k:~v\nd: Note:~10~GB, see~#12~\ne: 👩\u200d💻\n`;
    const value = { a: '~x', b: '~', c: '~k:~v\n', d: 'Note:~10~GB, see~#12~', e: '👩\u200d💻' };
    expect(JSON.stringify(read(withNbsp(text)))).toBe(withNbsp(JSON.stringify(value)));
  });

  test('a value that kubectl printed is kept, but not indentation that was pasted beside it', () => {
    const dump = 'metadata:\n  uid: u\n  resourceVersion: "1"\nargs:\n- note:~x\nowner: me~\n';
    expect(read(withNbsp(dump)).owner).toBe(withNbsp('me~'));
    expect(() => read(withNbsp(`${dump}~~more: 1\n`))).toThrow('in:7: column 1');
  });
});

test('one in the config of a ConfigMap is at its line in the file', () => {
  const text = 'kind: ConfigMap\ndata:\n  config.yaml: |\n    engines:\n      - name:~a\n';
  expect(() => parseAnyForm(withNbsp(text), 'in')).toThrow(/^in:5: .*no-break space/);
});
