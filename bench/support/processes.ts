import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';

/** The unit of /proc/PID/stat. */
const TICK_MICROSECONDS = 10_000;

/**
 * Of all its threads, the garbage collector's too. The scheduler's clock is exact but forgets a thread or child that has
 * ended, so the coarse total that keeps them counts where it is larger.
 */
export function cpuMicroseconds({ pid }: { pid?: number }): number {
  const sum = (texts: string[]): number => texts.reduce((total, text) => total + Number.parseInt(text, 10), 0);
  const read = (file: string): string => readFileSync(`/proc/${pid}/${file}`, 'utf8');
  const nanoseconds = sum(readdirSync(`/proc/${pid}/task`).map((task) => read(`task/${task}/schedstat`)));
  const ticks = sum(read('stat').replace(/.*\) /, '').split(' ').slice(11, 15));
  return Math.max(nanoseconds / 1000, ticks * TICK_MICROSECONDS);
}

/** In millions of bytes. `VmHWM` is the peak. */
export function residentMb({ pid }: { pid?: number }, field: 'VmRSS' | 'VmHWM' = 'VmRSS'): number {
  const kib = new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1];
  return (Number(kib) * 1024) / 1e6;
}

export function isRunning(child: ChildProcess): boolean {
  return child.exitCode === null && child.signalCode === null;
}

export async function kill(child: ChildProcess): Promise<void> {
  if (!isRunning(child)) return;
  child.kill('SIGKILL');
  await once(child, 'exit');
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
