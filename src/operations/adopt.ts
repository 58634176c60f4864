import type { Config } from '../config/config.ts';
import { ENGINE_KINDS } from '../engines/kinds.ts';
import type { ParkingHazard } from '../engines/types.ts';
import { UserError } from '../errors.ts';
import { testReach } from '../installation/reach.ts';
import { CONFIG_MAP, setKeys } from '../installation/records.ts';
import type { Configurations } from '../objects/webhooks.ts';
import { assess, type SourceStatus } from '../plan/assess.ts';
import { REACH_CONFIGURATION } from '../plan/names.ts';
import { allPairs, callsEngine, managedWebhooks, pairsOf } from '../plan/source.ts';
import { WEBHOOK_KINDS } from '../wire/route.ts';
import { awaitValues, carryOut, changesFor, type Job, printValues, readPairs, until } from './parking.ts';
import { handBack } from './release.ts';

/** An engine's ConfigMap parks every webhook of its default sources, whichever of them are mirrored. */
function leftOutOfMirrors({ engine }: Job, { find }: Configurations): string | undefined {
  const unlisted = WEBHOOK_KINDS.flatMap((kind) =>
    ENGINE_KINDS[engine.type].defaults[kind].filter(
      (name) => find(kind, name) && !engine.configurations[kind].includes(name),
    ),
  );
  const webhooks = pairsOf(engine, find).flatMap(({ source }) => source?.webhooks ?? []);
  return unlisted[0] ?? webhooks.find(({ name }) => engine.exceptWebhooks.includes(name))?.name;
}

async function refuseUnmirrorable(job: Job): Promise<void> {
  const { api, engine } = job;
  const configurations = await api.configurations();
  const pairs = pairsOf(engine, configurations.find);
  if (!pairs.some(({ source }) => source)) {
    const names = pairs.map(({ name }) => name).join(', ') || 'the config lists none';
    throw new UserError(
      `engine "${engine.name}" has no webhook configuration in this cluster (${names}). Is it running?`,
    );
  }
  const stranger = pairs.flatMap(managedWebhooks).find((webhook) => !callsEngine(engine, webhook));
  if (stranger) {
    throw new UserError(
      `webhook "${stranger.name}" does not call the Service of engine "${engine.name}", so it cannot be mirrored. Correct the engine's service, or list the webhook in its exceptWebhooks.`,
    );
  }
  const leftOut = leftOutOfMirrors(job, configurations);
  if (leftOut && (await ENGINE_KINDS[engine.type].settings?.inUse(api, engine))) {
    throw new UserError(
      `engine "${engine.name}" would park ${leftOut} too, which the config leaves without a mirror. Remove the engine's configurations and exceptWebhooks.`,
    );
  }
}

async function parkingHazard(job: Job): Promise<ParkingHazard | undefined> {
  const { api, engine } = job;
  return ENGINE_KINDS[engine.type].parkingHazard?.(api, engine, (await readPairs(job)).flatMap(managedWebhooks));
}

async function awaitSafeParking(job: Job): Promise<void> {
  let hazard: ParkingHazard | undefined;
  const advice = 'Nothing was parked. Check that its pod runs, and run this again.';
  await until(job.waitMs ?? job.timeoutMs, advice, async () => {
    hazard = await parkingHazard(job);
    return hazard?.cure ? undefined : hazard?.cause;
  });
  if (!hazard?.cure) return;
  printValues(job, hazard.cure.heading, hazard.cure);
  if (await awaitValues(job, async () => (await parkingHazard(job))?.cause)) return;
  throw new UserError(`${hazard.cause}. Nothing was parked. Once the values above are rolled out, run this again.`);
}

function statusesOf({ engine }: Job, config: Config, { find }: Configurations): SourceStatus[] {
  return assess(allPairs(config, find), config).filter((status) => status.engine === engine.name);
}

async function whyNotMirrored(job: Job, config: Config): Promise<string | undefined> {
  const configurations = await job.api.configurations();
  // Without a controller there is no test webhook, and mirrors come from `blackstart mirror`.
  const test = configurations.find('mutating', REACH_CONFIGURATION);
  const reach = test && (await testReach(job.api, config.namespace, test, job.engine.name));
  if (reach && !reach.healthy) return reach.cause;
  const behind = statusesOf(job, config, configurations).find(
    ({ exists, mirrored, problems }) => exists && (!mirrored || problems.stale),
  );
  return behind && `${behind.name} has no current mirror`;
}

async function sourceProblems(job: Job, config: Config): Promise<string[]> {
  const statuses = statusesOf(job, config, await job.api.configurations());
  if (!statuses.some(({ mirrored }) => mirrored) && !statuses.some(({ exists }) => exists))
    return [`none of the webhook configurations of engine "${job.engine.name}" exists`];
  return statuses.flatMap(({ name, exists, mirrored, problems }) => {
    const found = Object.values(problems).map((problem) => `${name}: ${problem}`);
    return found.length === 0 && exists && !mirrored ? [`${name} has no mirror`] : found;
  });
}

/** Empty if the engine is adopted. Only reads. */
export async function whyNotAdopted(job: Job, config: Config): Promise<string[]> {
  const problems = await sourceProblems(job, config);
  if (problems.length > 0) return problems;
  // An engine with no policies has no webhook to show whether it is parked.
  const due = await changesFor(job, true);
  return [...due.map(({ what }) => `${what} is not parked`), (await parkingHazard(job))?.cause ?? []].flat();
}

/** Mirror first, park second. Stopped at any point, it leaves requests validated once or twice, but never not at all. */
export async function adopt(job: Job, config: Config): Promise<void> {
  const { api, engine, say } = job;
  await refuseUnmirrorable(job);
  await awaitSafeParking(job);
  if (job.dryRun) {
    const obstacle = await whyNotMirrored(job, config);
    say(obstacle ? `Would first wait, because ${obstacle}.` : 'The mirrors are current.');
  } else {
    await setKeys(api, config.namespace, CONFIG_MAP.released, { [engine.name]: null });
    await handBack(job);
    await until(job.timeoutMs, 'Nothing was parked. `blackstart status` says more.', () => whyNotMirrored(job, config));
    say('The mirrors are current.');
  }
  if (!(await carryOut(job, 'park', () => changesFor(job, true)))) return;
  const advice = 'Check that the engine and the controller are running, and run this again.';
  await until(job.timeoutMs, advice, async () => (await sourceProblems(job, config))[0]);
  say(`Engine "${engine.name}" is adopted: its webhooks are parked, and their mirrors take the requests.`);
}
