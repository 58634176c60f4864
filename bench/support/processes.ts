import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';

/** The unit of /proc/PID/stat. */
const TICK_MICROSECONDS = 10_000;

/** In microseconds. The scheduler's clock is exact, but forgets a thread or child that has ended. The ticks keep them. */
function cpuClocks(pid?: number): { exact: number; coarse: number } {
  const sum = (texts: string[]): number => texts.reduce((total, text) => total + Number.parseInt(text, 10), 0);
  const read = (file: string): string => readFileSync(`/proc/${pid}/${file}`, 'utf8');
  const nanoseconds = sum(readdirSync(`/proc/${pid}/task`).map((task) => read(`task/${task}/schedstat`)));
  const ticks = sum(read('stat').replace(/.*\) /, '').split(' ').slice(11, 15));
  return { exact: nanoseconds / 1000, coarse: ticks * TICK_MICROSECONDS };
}

/** The microseconds of CPU that all its threads, the garbage collector's too, have had so far, and from now on. */
export function meterCpu({ pid }: { pid?: number }): { soFar: number; since(): number } {
  const start = cpuClocks(pid);
  return {
    soFar: Math.max(start.exact, start.coarse),
    since() {
      const now = cpuClocks(pid);
      const [exact, coarse] = [now.exact - start.exact, now.coarse - start.coarse];
      // User and system time are each rounded down, so a greater difference means that a thread has ended.
      return coarse - exact > 2 * TICK_MICROSECONDS ? coarse : exact;
    },
  };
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
