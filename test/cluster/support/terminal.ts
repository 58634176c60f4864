import { chmodSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { succeeded } from './blackstart.ts';
import type { Cluster } from './cluster.ts';
import { images } from './objects.ts';
import { type Result, run } from './processes.ts';

const root = join(import.meta.dirname, '../../..');

export type Terminal = (line: string) => Promise<Result>;

/** A shell in a checkout, after `npm install --global`. Helm finds `kyvernoChart` as kyverno/kyverno. */
export function openTerminal(
  cluster: Cluster,
  kyvernoChart = join(root, 'test/cluster/engine/charts/kyverno'),
): Terminal {
  const cwd = mkdtempSync(join(cluster.folder, 'terminal-'));
  const link = (path: string, target: string) => {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    symlinkSync(target, join(cwd, path));
  };
  for (const [name, file] of Object.entries<string>(JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')).bin)) {
    chmodSync(join(root, file), 0o755);
    link(`bin/${name}`, join(root, file));
  }
  link('deploy', join(root, 'deploy'));
  link('kyverno/kyverno', kyvernoChart);
  const env = {
    PATH: `${join(cwd, 'bin')}:${process.env.PATH}`,
    IMAGE: images.blackstart,
    KUBECONFIG: cluster.kubeconfig,
    KUBECACHEDIR: join(cluster.folder, 'kube-cache'),
  };
  return (line) => run('bash', ['-c', line], { cwd, env });
}

/** Runs the commands that `init` or `adopt` sets apart for pasting, and returns them. */
export async function pasteAdvice(type: Terminal, { stdout, stderr }: Result): Promise<string[]> {
  const commands = (stdout + stderr).match(/(?<=^(?: {4}|# Or run: ))(?:kubectl|helm) .*/gm) ?? [];
  for (const command of commands) succeeded(await type(command));
  return commands;
}

/** The README's commands, exactly as they stand there. */
export function readmeCommands(): string[] {
  const blocks = readFileSync(join(root, 'README.md'), 'utf8').split('```');
  const block = blocks.find((each) => each.startsWith('sh\n') && each.includes('blackstart drill')) ?? '';
  return block.trim().split('\n').slice(1);
}
