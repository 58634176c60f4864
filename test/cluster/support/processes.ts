import { spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export interface Result {
  stdout: string;
  stderr: string;
  code: number;
}

export interface RunOptions {
  input?: string;
  env?: NodeJS.ProcessEnv;
  cwd?: string;
}

/** Runs a program to its end. A non-zero exit is a result, not an error. */
export function run(command: string, args: string[], { input, env, cwd }: RunOptions = {}): Promise<Result> {
  return new Promise((resolve, reject) => {
    const child = spawn(command, args, { env: { ...process.env, ...env }, cwd });
    const output = { stdout: '', stderr: '' };
    for (const stream of ['stdout', 'stderr'] as const) {
      child[stream].setEncoding('utf8').on('data', (text) => {
        output[stream] += text;
      });
    }
    // A program may exit without reading its input; its exit code tells the story.
    child.stdin.on('error', () => {}).end(input);
    child.on('error', reject).on('close', (code) => resolve({ ...output, code: code ?? 128 }));
  });
}

/** Returns the program's output, or throws with it. */
export async function mustRun(command: string, args: string[], options?: RunOptions): Promise<string> {
  const { stdout, stderr, code } = await run(command, args, options);
  if (code !== 0) throw new Error(`${command} ${args.join(' ')} exited with ${code}:\n${stdout}${stderr}`);
  return stdout;
}

export function flags(values: Record<string, string | number | boolean>): string[] {
  return Object.entries(values).map(([name, value]) => `--${name}=${value}`);
}

export function lastLines(text: string, count: number): string {
  return text.trimEnd().split('\n').slice(-count).join('\n');
}

/** Polls until `check` gives something truthy. An error counts as "not yet", and the last one explains a timeout. */
export async function waitFor<T>(
  what: string,
  check: () => T | Promise<T>,
  { timeout = 90_000, signal }: { timeout?: number; signal?: AbortSignal } = {},
): Promise<NonNullable<T>> {
  const start = performance.now();
  let cause: unknown;
  do {
    signal?.throwIfAborted();
    try {
      const value = await check();
      if (value) return value;
      cause = undefined;
    } catch (error) {
      cause = error;
    }
    // A long wait asks less often, since other files need the processor.
    await sleep(Math.min(Math.max(100, (performance.now() - start) / 20), 500));
  } while (performance.now() < start + timeout);
  throw new Error(`Waited ${timeout / 1000} s for ${what}`, { cause });
}

export interface Daemon {
  pid: number;
  log(): string;
  /** Like `waitFor`, but fails at once, with the log, if the process exits. */
  waitFor<T>(what: string, check: () => T | Promise<T>): Promise<NonNullable<T>>;
  stop(signal?: NodeJS.Signals): Promise<void>;
}

export function startDaemon(logFile: string, command: string, args: string[], env?: NodeJS.ProcessEnv): Daemon {
  const output = openSync(logFile, 'a');
  // It dies with this process, so a test file that crashes leaves no port taken for the next.
  const child = spawn('setpriv', ['--pdeathsig', 'KILL', command, ...args], {
    stdio: ['ignore', output, output],
    env: { ...process.env, ...env },
  });
  closeSync(output);
  const log = () => readFileSync(logFile, 'utf8');
  const alive = new AbortController();
  const exited = new Promise<void>((resolve) => {
    child.on('exit', (code, signal) => {
      alive.abort(new Error(`${command} exited with ${code ?? signal}. ${logFile} ends:\n${lastLines(log(), 20)}`));
      resolve();
    });
  });
  return {
    pid: child.pid as number,
    log,
    waitFor: (what, check) => waitFor(`${what} (see ${logFile})`, check, { signal: alive.signal }),
    stop(signal = 'SIGKILL') {
      child.kill(signal);
      return exited;
    },
  };
}
