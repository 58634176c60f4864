import { existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { size } from '../../src/config/values.ts';
import { CHART } from '../support/rig.ts';

const values = parse(readFileSync(join(CHART, 'values.yaml'), 'utf8'));
export const LIMIT_BYTES = size.parse(values.proxy.resources.limits.memory);
const DYING_MS = 5000;

/**
 * A command to put before another, which then runs in a child of this process's cgroup with the chart's memory limit.
 * Undefined without the right to make one.
 */
export function underChartLimit(): string[] | undefined {
  const own = readFileSync('/proc/self/cgroup', 'utf8');
  const v1 = /^\d+:memory:(.*)$/m.exec(own)?.[1];
  const parent =
    v1 === undefined ? join('/sys/fs/cgroup', /^0::(.*)$/m.exec(own)?.[1] ?? '') : join('/sys/fs/cgroup/memory', v1);
  const folder = join(parent, `blackstart-soak-${process.pid}`);
  const limit = join(folder, v1 === undefined ? 'memory.max' : 'memory.limit_in_bytes');
  try {
    mkdirSync(folder);
  } catch {
    return undefined;
  }
  const members = join(folder, 'cgroup.procs');
  process.on('exit', () => {
    // After a signal the proxy has only just been killed, and a cgroup cannot be removed until it is empty.
    const deadline = performance.now() + DYING_MS;
    while (readFileSync(members, 'utf8') !== '' && performance.now() < deadline);
    rmdirSync(folder);
  });
  if (!existsSync(limit)) return undefined;
  writeFileSync(limit, `${LIMIT_BYTES}`);
  return ['sh', '-c', 'echo $$ >"$0" && exec "$@"', members];
}
