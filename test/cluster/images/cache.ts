import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, utimesSync } from 'node:fs';
import { join } from 'node:path';

// Enough to switch between a few branches without building again.
const versionsKept = 4;

export const cacheFolder = join(process.env.BLACKSTART_CACHE as string, 'images');

function contentOf(path: string): (string | Buffer)[] {
  if (!statSync(path).isDirectory()) return [readFileSync(path)];
  return readdirSync(path)
    .sort()
    .flatMap((name) => [name, ...contentOf(join(path, name))]);
}

/** A digest of the content of files and folders, and of any other facts that decide a result. */
export function digest(paths: string[], ...facts: string[]): string {
  const hash = createHash('sha256');
  for (const part of [...paths.flatMap(contentOf), ...facts]) hash.update(part).update('\0');
  return hash.digest('hex').slice(0, 16);
}

/** Returns the path of a file or folder, calling `build` to write it unless this version is already there. */
export async function cached(name: string, key: string, build: (path: string) => Promise<unknown>): Promise<string> {
  const folder = join(cacheFolder, name);
  const path = join(folder, key);
  if (!existsSync(path)) {
    const started = performance.now();
    const partial = `${path}.${process.pid}`;
    mkdirSync(folder, { recursive: true });
    await build(partial);
    renameSync(partial, path);
    console.error(`Built ${name} in ${((performance.now() - started) / 1000).toFixed(1)} s`);
  }
  utimesSync(path, new Date(), new Date());
  const versions = readdirSync(folder).map((version) => join(folder, version));
  versions.sort((a, b) => statSync(b).mtimeMs - statSync(a).mtimeMs);
  for (const old of versions.slice(versionsKept)) rmSync(old, { recursive: true });
  return path;
}
