import { execFileSync } from 'node:child_process';

const ownLinks = /^(lo|lan|node-\d+)$/;

function ip(...args: string[]): { ifname?: string }[] {
  return JSON.parse(execFileSync('ip', ['-json', ...args], { encoding: 'utf8' }) || '[]');
}

function findWayOut(): string | undefined {
  if (!process.env.BLACKSTART_RUN) return 'this process was not started by test/cluster/run.sh';
  if (['-4', '-6'].some((family) => ip(family, 'route', 'show', 'default').length > 0)) {
    return 'this one has a default route';
  }
  const foreign = ip('link', 'show', 'up').find(({ ifname }) => ifname && !ownLinks.test(ifname));
  return foreign && `this one has the interface ${foreign.ifname}`;
}

/** Returns the folder of this run. A cluster dials private addresses and rewrites the firewall, so it needs a sandbox. */
export function requireSandbox(): string {
  const wayOut = findWayOut();
  if (wayOut) {
    throw new Error(
      `Test clusters only start in a network namespace with no way out, but ${wayOut}. ` +
        'Run `npm run test:cluster -- [FILE]`.',
    );
  }
  return process.env.BLACKSTART_RUN as string;
}

/** Vitest's global set-up. */
export function setup(): void {
  requireSandbox();
}
