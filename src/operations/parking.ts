import { stringify } from 'yaml';
import type { EngineConfig } from '../config/config.ts';
import { ENGINE_KINDS } from '../engines/kinds.ts';
import { asValue, isParked, withParking } from '../engines/parking.ts';
import type { Change, Setting } from '../engines/types.ts';
import { UserError } from '../errors.ts';
import type { KubeApi } from '../kube/api.ts';
import { hasStatus } from '../kube/errors.ts';
import { configurationsPath, KIND_NAMES, ownerOf } from '../objects/kinds.ts';
import { managedWebhooks, type Pair, pairsOf } from '../plan/source.ts';
import { waitWhile } from '../retry.ts';

/** Changes to the source configurations themselves. */
export function sourceChanges(api: KubeApi, pairs: readonly Pair[], parked: boolean): Change[] {
  return pairs.flatMap((pair) => {
    const { source, kind, name, engine } = pair;
    const due = (parked ? managedWebhooks(pair) : (source?.webhooks ?? [])).filter((each) => isParked(each) !== parked);
    if (!source || due.length === 0) return [];
    const webhooks = source.webhooks?.map((each) =>
      due.includes(each) ? { ...each, objectSelector: withParking(each.objectSelector, parked) } : each,
    );
    const selectors = due.map((each) => ({
      name: each.name,
      objectSelector: asValue(withParking(each.objectSelector, parked)),
    }));
    const values = ENGINE_KINDS[engine.type].selectorValues?.(kind, selectors[0]?.objectSelector ?? {}) ?? {
      webhooks: selectors,
    };
    const apply = () => api.save(configurationsPath(kind), { ...source, webhooks });
    return [{ what: `${KIND_NAMES[kind]} ${name}`, owner: ownerOf(source), values, apply }];
  });
}

/** What must be written for the engine to be parked, or unparked. */
export async function changesFor(job: Job, parked: boolean): Promise<Change[]> {
  const { api, engine } = job;
  const { settings } = ENGINE_KINDS[engine.type];
  if (settings && (await settings.inUse(api, engine))) return settings.changes(api, engine, parked);
  // An idle parking expression would take effect on the day that the engine heeds its settings again.
  const idle = settings && !parked ? await settings.changes(api, engine, false) : [];
  return [...sourceChanges(api, await readPairs(job), parked), ...idle];
}

export interface Job {
  api: KubeApi;
  /** The proxy's, which may be gone. */
  namespace: string;
  engine: EngineConfig;
  dryRun?: boolean;
  force?: boolean;
  timeoutMs: number;
  /** How long to wait for printed values to be applied. Undefined to stop once they are printed. */
  waitMs?: number;
  say(line: string): void;
  /** Every setting that was changed, or is left to be. */
  settings: (Setting & { applied: boolean })[];
}

export const POLL_MS = 250;
/** A commit takes minutes to arrive. */
const VALUES_POLL_MS = 1000;

export async function readPairs({ api, engine }: Job): Promise<Pair[]> {
  return pairsOf(engine, (await api.configurations()).find);
}

type FindObstacle = () => Promise<string | undefined>;

/** Waits until `obstacle` finds nothing, or fails with the last thing that it found, followed by `advice`. */
export async function until(
  timeoutMs: number,
  advice: string,
  obstacle: FindObstacle,
  pollMs = POLL_MS,
): Promise<void> {
  const found = await waitWhile(obstacle, timeoutMs, pollMs);
  if (found !== undefined) throw new UserError(`${found}. ${advice}`);
}

export function printValues(job: Job, heading: string, setting: Setting, applied = false): void {
  const { what, owner, values, command } = setting;
  job.say(`\n# ${heading}`);
  job.say(stringify(values).trimEnd());
  if (command) job.say(`# Or run: ${command}`);
  job.settings.push({ what, owner, values, command, applied });
}

/** False at once, unless the job is to wait. A long wait outlasts an API server that is away for a while. */
export async function awaitValues(job: Job, obstacle: FindObstacle): Promise<boolean> {
  if (job.waitMs === undefined || job.dryRun) return false;
  job.say('\nWaiting for the values to be applied.');
  const patient: FindObstacle = () =>
    obstacle().catch((error: unknown) =>
      hasStatus(error, 0, 429, 500, 502, 503, 504) ? error.message : Promise.reject(error),
    );
  await until(job.waitMs, 'Apply the values, and run this again.', patient, VALUES_POLL_MS);
  for (const setting of job.settings) setting.applied = true;
  return true;
}

type Verb = 'park' | 'unpark';

async function leaveToOwners(job: Job, verb: Verb, changes: Change[], plan: () => Promise<Change[]>): Promise<boolean> {
  for (const change of changes) {
    const { what, owner = 'Another tool' } = change;
    printValues(job, `${owner} manages ${what}, and would undo a patch. To ${verb} it, commit:`, change);
  }
  const unapplied: FindObstacle = async () => (await plan()).map(({ what }) => `${what} is not ${verb}ed yet`)[0];
  if (await awaitValues(job, unapplied)) return true;
  job.say(
    `\nNothing was ${verb}ed. Once the values are applied, run this again to confirm, or pass --force to patch now.`,
  );
  return false;
}

function reportChanged(job: Job, verb: Verb, setting: Setting): void {
  const { what, owner } = setting;
  job.say(`${job.dryRun ? 'Would change' : 'Changed'} ${what} to ${verb} the webhooks.`);
  const stake = verb === 'unpark' ? ', which would turn policy off' : '';
  const heading = `${owner} can undo that${stake}. Commit this too (Helm 4 may need --force-conflicts):`;
  if (owner) printValues(job, heading, setting, !job.dryRun);
  else job.settings.push({ ...setting, applied: !job.dryRun });
}

/** Applies changes, working them out again after a conflict. False if they were only described. */
export async function carryOut(job: Job, verb: Verb, plan: () => Promise<Change[]>): Promise<boolean> {
  const changes = await plan();
  if (!job.force && changes.some(({ owner }) => owner)) return leaveToOwners(job, verb, changes, plan);
  for (const { apply, ...setting } of changes) {
    try {
      if (!job.dryRun) await apply();
    } catch (error) {
      if (hasStatus(error, 409)) return carryOut(job, verb, plan);
      throw error;
    }
    reportChanged(job, verb, setting);
  }
  return !job.dryRun;
}
