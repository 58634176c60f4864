import { join } from 'node:path';
import { ROOT } from './rig.ts';

/** The command that runs a program of bench/ in the cluster harness: in its own network namespace, on its Node 24. */
export function inHarness(program: string, args: string[], { bootsNodes = false } = {}): [string, string[]] {
  const node = ['node', ...process.execArgv, join(ROOT, 'bench', program), ...args];
  return [join(ROOT, 'test/cluster/run.sh'), [...(bootsNodes ? [] : ['--no-images']), '--exec', ...node]];
}
