import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

export const CLI = fileURLToPath(new URL('../../dist/cli.js', import.meta.url));

/** Starts the built program. `stop` resolves with its exit code. */
export function spawnCli(args, { cwd, env, input, wrapper = [] } = {}) {
  const [command, ...rest] = [...wrapper, process.execPath, CLI, ...args];
  const child = spawn(command, rest, { cwd, env: { ...process.env, ...env } });
  const running = {
    child,
    stdout: '',
    stderr: '',
    exited: once(child, 'close').then(([code]) => code),
    logs: () =>
      running.stdout
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      return running.exited;
    },
  };
  for (const stream of ['stdout', 'stderr']) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      running[stream] += text;
    });
  }
  child.stdin.on('error', () => {}).end(input);
  return running;
}

export async function runCli(args, options) {
  const running = spawnCli(args, options);
  const code = await running.exited;
  return { code, stdout: running.stdout, stderr: running.stderr };
}
