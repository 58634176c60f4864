import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { type Rig, ROOT } from './rig.ts';

const TSC = join(ROOT, 'node_modules/.bin/tsc');

/** A folder in which programs find the dependencies that are installed now. */
function workspace(rig: Rig, name: string): string {
  const folder = join(rig.folder, name);
  mkdirSync(folder);
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  return folder;
}

/** Builds a commit, and returns its folder and its program as its image holds it. */
export function buildRevision(rig: Rig, revision: string): { root: string; cli: string } {
  const folder = workspace(rig, 'revision');
  const input = execFileSync('git', ['archive', '--end-of-options', revision], { cwd: ROOT, maxBuffer: 2 ** 28 });
  execFileSync('tar', ['-x', '-C', folder], { input });
  execFileSync(TSC, ['--noCheck'], { cwd: folder, stdio: 'inherit' });
  execFileSync('npm', ['run', '--silent', '--if-present', 'bundle'], { cwd: folder, stdio: 'inherit' });
  return { root: folder, cli: join(folder, existsSync(join(folder, 'bundle')) ? 'bundle' : 'dist', 'cli.js') };
}

/** Compiles a program of bench/rivals, so that it pays for no loader or type stripper when it runs. */
export function buildRival(rig: Rig, name: string): string {
  const program = join(rig.folder, name, `${name}.js`);
  if (existsSync(program)) return program;
  const flags = ['--ignoreConfig', '--noCheck', '--module', 'nodenext', '--outDir', workspace(rig, name)];
  execFileSync(TSC, [...flags, `bench/rivals/${name}.ts`], { cwd: ROOT, stdio: 'inherit' });
  rig.write(`${name}/package.json`, { type: 'module' });
  return program;
}
