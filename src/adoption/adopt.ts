import { testReach } from '../controller/reach.ts';
import { UserError } from '../errors.ts';
import { Configurations } from '../kube/configurations.ts';
import { CONFIG_MAP, setKeys } from '../kube/records.ts';
import { assess, mirrorIsCurrent } from '../mirror/assess.ts';
import { REACH_CONFIGURATION } from '../mirror/names.ts';
import { callsEngine, managedWebhooks, type Pair, pairsOf } from '../mirror/source.ts';
import { changesFor } from './settings.ts';
import { carryOut, type Job, readPairs, until } from './steps.ts';

function refuseUnmirrorable({ engine }: Job, pairs: Pair[]): void {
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
}

async function whyNotMirrored({ api, config, engine }: Job): Promise<string | undefined> {
  const { find } = await Configurations.read(api);
  // Without a controller there is no test webhook, and mirrors come from `blackstart mirror`.
  const test = find('mutating', REACH_CONFIGURATION);
  const reach = test && (await testReach(api, config.namespace, test, engine.name));
  if (reach && !reach.healthy) return reach.cause;
  const behind = pairsOf(engine, find).find((pair) => pair.source && !mirrorIsCurrent(pair));
  return behind && `${behind.name} has no current mirror`;
}

/** Mirror first, park second. Stopped at any point, it leaves requests checked once or twice, but never not at all. */
export async function adopt(job: Job): Promise<void> {
  const { api, config, engine, say } = job;
  refuseUnmirrorable(job, await readPairs(job));
  if (job.dryRun) {
    const obstacle = await whyNotMirrored(job);
    say(obstacle ? `Would first wait, because ${obstacle}.` : 'The mirrors are current.');
  } else {
    await setKeys(api, config.namespace, CONFIG_MAP.released, { [engine.name]: null });
    await until(job.timeoutMs, 'Nothing was parked. `blackstart status` says more.', () => whyNotMirrored(job));
    say('The mirrors are current.');
  }
  if (!(await carryOut(job, 'park', async () => changesFor(api, engine, await readPairs(job), true)))) return;
  await until(
    job.timeoutMs,
    'Policy is enforced meanwhile. Check that the engine is running, and run this again.',
    async () => {
      const found = (await readPairs(job)).map(assess).find(({ problems }) => problems.unparked ?? problems.unmirrored);
      return found && `${found.name} is ${found.problems.unmirrored ?? found.problems.unparked}`;
    },
  );
  say(`Engine "${engine.name}" is adopted: its webhooks are parked, and requests go through the proxy.`);
}
