// Files run side by side on few cores. One that holds the product to a time limit must not be kept waiting by the others.
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

let hasPrecedence = false;

function set(file: string, value: number): void {
  if (existsSync(file)) writeFileSync(file, `${value}`);
}

/** Gives this sandbox, and the nodes that it boots from now on, about four times the usual share of the processor. */
export function takePrecedence(): void {
  hasPrecedence = true;
  set('/proc/self/autogroup', -6);
}

/** A node is in a cgroup, which its sandbox's share does not reach. */
export function passPrecedenceOn(cgroup: string): void {
  if (!hasPrecedence) return;
  set(join(cgroup, 'cpu.shares'), 4096);
  set(join(cgroup, 'cpu.weight'), 400);
}
