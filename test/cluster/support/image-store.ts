import { copyFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { mustRun } from './processes.ts';

// The only files that containerd changes in place. Blobs and unpacked layers are immutable, so they can be shared.
const databases = ['io.containerd.metadata.v1.bolt/meta.db', 'io.containerd.snapshotter.v1.overlayfs/metadata.db'];

/** Copies a containerd state folder by hard links, in a fraction of the time that importing its images takes. */
export async function cloneImageStore(from: string, to: string): Promise<void> {
  await mustRun('cp', ['--archive', '--link', from, to]);
  for (const database of databases) {
    rmSync(join(to, database));
    copyFileSync(join(from, database), join(to, database));
  }
}
