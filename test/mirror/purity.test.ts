import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

/** The files and packages that are loaded with these files. Types and `import()` load nothing. */
function loadedWith(...files) {
  const loaded = new Set(files);
  for (const file of loaded) {
    if (!file.endsWith('.ts')) continue;
    for (const [, target] of readFileSync(file, 'utf8').matchAll(/^import (?!type )[^']*'(.*)';$/gm))
      loaded.add(target.startsWith('.') ? join(dirname(file), target) : target);
  }
  return [...loaded];
}

const filesIn = (folder) =>
  readdirSync(folder, { recursive: true })
    .filter((name) => name.endsWith('.ts'))
    .map((name) => join(folder, name));

test('the mirror loads nothing that can do I/O', () => {
  const packages = loadedWith(...filesIn('src/mirror')).filter((name) => !name.endsWith('.ts'));
  expect(packages.filter((name) => !['node:crypto', 'node:buffer'].includes(name))).toEqual([]);
});

test('the verdict does not load the mirror', () => {
  expect(loadedWith(...filesIn('src/verdict')).filter((name) => name.startsWith('src/mirror'))).toEqual([]);
});

test('the Kubernetes client library is loaded only on demand', () => {
  const loaded = loadedWith(...filesIn('src'));
  expect(loaded).toContain('pino');
  expect(loaded).not.toContain('@kubernetes/client-node');
});
