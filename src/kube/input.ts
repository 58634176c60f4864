import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { type Located, readManifestFile } from './manifests.ts';

function filesUnder(path: string): string[] {
  if (path === '-' || !statSync(path, { throwIfNoEntry: false })?.isDirectory()) return [path];
  return readdirSync(path, { withFileTypes: true })
    .filter((entry) => !entry.name.startsWith('.') && (entry.isDirectory() || /\.(ya?ml|json)$/i.test(entry.name)))
    .map((entry) => join(path, entry.name))
    .sort()
    .flatMap(filesUnder);
}

/** Each path is a file, a folder to search, or `-` for standard input. */
export async function readManifests(paths: readonly string[]): Promise<Located[]> {
  const files: Located[][] = [];
  for (const file of paths.flatMap(filesUnder)) files.push([...(await readManifestFile(file))]);
  return files.flat();
}
