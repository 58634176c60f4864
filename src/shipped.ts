import { fileURLToPath } from 'node:url';

/** A file of this package. This module is one folder below its root: as source, compiled and bundled. */
export function shipped(path: string): string {
  return fileURLToPath(new URL(`../${path}`, import.meta.url));
}
