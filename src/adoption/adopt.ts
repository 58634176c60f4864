import type { Config } from '../config/config.ts';
import { ENGINE_DEFAULTS } from '../config/engine-types.ts';
import { testReach } from '../controller/reach.ts';
import { UserError } from '../errors.ts';
import { Configurations } from '../kube/configurations.ts';
import { WEBHOOK_KINDS } from '../kube/objects.ts';
import { CONFIG_MAP, setKeys } from '../kube/records.ts';
import { assess, type SourceStatus } from '../mirror/assess.ts';
import { REACH_CONFIGURATION } from '../mirror/names.ts';
import { allPairs, callsEngine, managedWebhooks, pairsOf } from '../mirror/source.ts';
import { handBack } from './exemption.ts';
import { generatedPolicyHazard, protectGeneratedPolicies } from './gatekeeper.ts';
import { changesFor, parksThroughSettings } from './settings.ts';
import { carryOut, type Job, readPairs, until } from './steps.ts';

/** Kyverno's ConfigMap parks every webhook of both its resource configurations, whichever of them are mirrored. */
function leftOutOfMirrors({ engine }: Job, { find }: Configurations): string | undefined {
  const unlisted = WEBHOOK_KINDS.flatMap((kind) =>
    ENGINE_DEFAULTS.kyverno[kind].filter((name) => find(kind, name) && !engine.configurations[kind].includes(name)),
  );
  const webhooks = pairsOf(engine, find).flatMap(({ source }) => source?.webhooks ?? []);
  return unlisted[0] ?? webhooks.find(({ name }) => engine.exceptWebhooks.includes(name))?.name;
}

async function refuseUnmirrorable(job: Job): Promise<void> {
  const { api, engine } = job;
  const configurations = await Configurations.read(api);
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
  if (leftOut && (await parksThroughSettings(api, engine))) {
    throw new UserError(
      `Kyverno would park ${leftOut} too, which the config leaves without a mirror. Remove the engine's configurations and exceptWebhooks.`,
    );
  }
}

function statusesOf({ engine }: Job, config: Config, { find }: Configurations): SourceStatus[] {
  return assess(allPairs(config, find), config).filter((status) => status.engine === engine.name);
}

async function whyNotMirrored(job: Job, config: Config): Promise<string | undefined> {
  const configurations = await Configurations.read(job.api);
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
  const statuses = statusesOf(job, config, await Configurations.read(job.api));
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
  // A Kyverno with no policies has no webhook to show whether it is parked.
  const due = await changesFor(job.api, job.engine, await readPairs(job), true);
  return [...due.map(({ what }) => `${what} is not parked`), (await generatedPolicyHazard(job))?.cause ?? []].flat();
}

/** Mirror first, park second. Stopped at any point, it leaves requests validated once or twice, but never not at all. */
export async function adopt(job: Job, config: Config): Promise<void> {
  const { api, engine, say } = job;
  await refuseUnmirrorable(job);
  await protectGeneratedPolicies(job);
  if (job.dryRun) {
    const obstacle = await whyNotMirrored(job, config);
    say(obstacle ? `Would first wait, because ${obstacle}.` : 'The mirrors are current.');
  } else {
    await setKeys(api, config.namespace, CONFIG_MAP.released, { [engine.name]: null });
    await handBack(job);
    await until(job.timeoutMs, 'Nothing was parked. `blackstart status` says more.', () => whyNotMirrored(job, config));
    say('The mirrors are current.');
  }
  if (!(await carryOut(job, 'park', async () => changesFor(api, engine, await readPairs(job), true)))) return;
  await until(
    job.timeoutMs,
    'Check that the engine and the controller are running, and run this again.',
    async () => (await sourceProblems(job, config))[0],
  );
  say(`Engine "${engine.name}" is adopted: its webhooks are parked, and their mirrors take the requests.`);
}
