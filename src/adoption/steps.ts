import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import type { Config, EngineConfig } from '../config/config.ts';
import { UserError } from '../errors.ts';
import { hasStatus, type KubeApi } from '../kube/api.ts';
import { Configurations } from '../kube/configurations.ts';
import { type Pair, pairsOf } from '../mirror/source.ts';
import type { Change } from './settings.ts';

export interface Job {
  api: KubeApi;
  config: Config;
  engine: EngineConfig;
  dryRun?: boolean;
  force?: boolean;
  timeoutMs: number;
  say(line: string): void;
}

export const POLL_MS = 250;

export async function readPairs({ api, engine }: Job): Promise<Pair[]> {
  return pairsOf(engine, (await Configurations.read(api)).find);
}

/** Waits until `obstacle` finds nothing, or fails with the last thing that it found, followed by `advice`. */
export async function until(
  timeoutMs: number,
  advice: string,
  obstacle: () => Promise<string | undefined>,
): Promise<void> {
  const deadline = performance.now() + timeoutMs;
  for (let found = await obstacle(); found !== undefined; found = await obstacle()) {
    if (performance.now() >= deadline) throw new UserError(`${found}. ${advice}`);
    await sleep(POLL_MS);
  }
}

/** Applies changes, working them out again after a conflict. False if they were only described. */
export async function carryOut(job: Job, verb: 'park' | 'unpark', plan: () => Promise<Change[]>): Promise<boolean> {
  const changes = await plan();
  if (!job.force && changes.some(({ owner }) => owner)) {
    for (const { what, owner, values } of changes) {
      job.say(`\n# ${owner ?? 'Another tool'} manages ${what}, and would undo a patch. To ${verb} it, commit:`);
      job.say(stringify(values).trimEnd());
    }
    job.say(
      `\nNothing was ${verb}ed. Once the values are applied, run this again to confirm, or pass --force to patch now.`,
    );
    return false;
  }
  for (const { what, apply } of changes) {
    try {
      if (!job.dryRun) await apply();
    } catch (error) {
      if (hasStatus(error, 409)) return carryOut(job, verb, plan);
      throw error;
    }
    job.say(`${job.dryRun ? 'Would change' : 'Changed'} ${what} to ${verb} the webhooks.`);
  }
  return !job.dryRun;
}
