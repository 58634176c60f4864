import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { inHarness } from '../support/harness.ts';
import type { Rig } from '../support/rig.ts';
import type { Replies } from './main.ts';
import type { Variant } from './variants.ts';

/** A variant's cluster, which main.ts runs in a sandbox of its own. */
export interface Sandbox {
  variant: Variant;
  /** Resolves with the version of Node in the sandbox. */
  installed(): Promise<string>;
  ask<Command extends keyof Replies>(command: Command): Promise<Replies[Command]>;
  stop(): Promise<unknown>;
}

export function startSandbox(rig: Rig, variant: Variant): Sandbox {
  const child = rig.spawn(
    ...inHarness('restart/main.ts', [JSON.stringify(variant)], { bootsNodes: true }),
    'pipe',
    'pipe',
  );
  const exited = new Promise((resolve) => child.once('exit', resolve));
  // A cluster that has ended is reported by the reply that it fails to give.
  child.stdin?.on('error', () => {});
  const lines = createInterface({ input: child.stdout as Readable })[Symbol.asyncIterator]();
  const reply = async () => {
    const { done, value } = await lines.next();
    if (done) throw new Error(`the cluster for ${JSON.stringify(variant)} ended early`);
    return JSON.parse(value);
  };
  return {
    variant,
    installed: reply,
    ask(command) {
      child.stdin?.write(`${command}\n`);
      return reply();
    },
    stop() {
      child.stdin?.end();
      return exited;
    },
  };
}
