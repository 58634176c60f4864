import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { mustRun, run } from './processes.ts';

/** One release for each stored format. Each must upgrade to this version. */
export const RELEASES = ['8b45eb1', 'dfdf06f'] as const;

const cwd = join(import.meta.dirname, '../../..');

export async function hasCommit(commit: string): Promise<boolean> {
  return (await run('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd })).code === 0;
}

export async function requireCommit(commit: string): Promise<void> {
  if (await hasCommit(commit)) return;
  throw new Error(
    `The upgrade starts from commit ${commit}, which this checkout lacks. ` +
      'In a shallow clone, run `git fetch --unshallow`.',
  );
}

/** Writes that commit's files to a new folder in `parent`, and returns it. */
export async function checkOut(commit: string, parent: string): Promise<string> {
  const folder = mkdtempSync(join(parent, 'previous-'));
  await mustRun('git', ['archive', `--output=${folder}.tar`, commit], { cwd });
  await mustRun('tar', ['--extract', `--file=${folder}.tar`, `--directory=${folder}`]);
  return folder;
}
