import { readdirSync, statSync } from 'node:fs';

/** Vitest's global set-up. The tests load dist/ and bundle/, and must not pass on what they held before an edit. */
export function setup(): void {
  const changedAt = (path: string): number => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const unbuilt = readdirSync('src', { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts'))
    .find(
      (file) =>
        changedAt(`src/${file}`) > Math.min(changedAt(`dist/${file.replace(/ts$/, 'js')}`), changedAt('bundle/cli.js')),
    );
  if (unbuilt) throw new Error(`src/${unbuilt} has changed since it was built. Run \`npm test -- [FILE]\`.`);
}
