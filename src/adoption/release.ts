import { setTimeout as sleep } from 'node:timers/promises';
import { UserError } from '../errors.ts';
import { ApiError, hasStatus } from '../kube/api.ts';
import { resourcePath } from '../kube/kinds.ts';
import { configurationsPath } from '../kube/objects.ts';
import { CONFIG_MAP, setKeys } from '../kube/records.ts';
import type { Raw } from '../kube/schema.ts';
import { failedWebhook } from '../kube/webhook-failure.ts';
import { rulesToCel } from '../mirror/cel.ts';
import { isParked } from '../mirror/parking.ts';
import { managedWebhooks } from '../mirror/source.ts';
import { changesFor, settingsName, sourceChanges } from './settings.ts';
import { carryOut, type Job, POLL_MS, readPairs, until } from './steps.ts';

const EXEMPTION = 'blackstart.io/release';
const MOST_ATTEMPTS = 8;

/** With strict mirrors and a dead proxy, the engine's own ConfigMap cannot be written. Mirrors always can. */
async function exemptSettings(job: Job): Promise<void> {
  const { api, engine } = job;
  const settings = { namespaces: [engine.namespace ?? ''], resources: ['configmaps'], names: [settingsName(engine)] };
  const condition = { name: EXEMPTION, expression: `!${rulesToCel([settings])}` };
  for (const { kind, mirror } of await readPairs(job)) {
    const webhooks = mirror?.webhooks?.map((entry) => ({
      ...entry,
      matchConditions: [...(entry.matchConditions ?? []).filter(({ name }) => name !== EXEMPTION), condition],
    }));
    if (mirror) await api.save(configurationsPath(kind), { ...mirror, webhooks });
  }
}

async function unpark(job: Job): Promise<boolean> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await carryOut(job, 'unpark', async () => changesFor(job.api, job.engine, await readPairs(job), false));
    } catch (error) {
      if (!(error instanceof ApiError && failedWebhook(error.message)) || attempt === MOST_ATTEMPTS) throw error;
      await exemptSettings(job).catch((failure: unknown) =>
        hasStatus(failure, 409) ? undefined : Promise.reject(failure),
      );
      await sleep(POLL_MS);
    }
  }
}

async function isRunning({ api, engine }: Job): Promise<boolean> {
  const deployment = await api.get<Raw<'deployments'>>(
    resourcePath('deployments', engine.namespace, engine.deployment),
  );
  return (deployment?.status?.readyReplicas ?? 0) > 0;
}

/** Time for a Kyverno whose pods are not reported ready to act on its ConfigMap all the same. */
const KYVERNO_GRACE_MS = 3000;

async function awaitUnparked(job: Job): Promise<void> {
  const start = performance.now();
  await until(
    job.timeoutMs,
    'The mirrors stay, so policy is enforced. Run this again, or pass --force to patch the sources too.',
    async () => {
      const pairs = await readPairs(job);
      const parked = pairs.find((pair) => managedWebhooks(pair).some(isParked));
      // A running Kyverno must do this itself: until it has read its ConfigMap, it would park them again.
      if (parked && performance.now() - start > KYVERNO_GRACE_MS && (job.force || !(await isRunning(job)))) {
        await carryOut({ ...job, force: true }, 'unpark', async () =>
          sourceChanges(job.api, await readPairs(job), false),
        );
      }
      return parked && `${parked.name} is still parked`;
    },
  );
}

/** Unpark first, remove the mirrors second. It needs neither the proxy nor the controller. */
export async function release(job: Job): Promise<void> {
  const { api, config, engine, say } = job;
  const bereft = (await readPairs(job)).find(({ source, mirror }) => mirror && !source);
  if (bereft && !job.force) {
    throw new UserError(
      `${bereft.name} does not exist, so its mirror alone enforces policy. Start the engine first, or pass --force to give that up.`,
    );
  }
  // From here on the controller keeps a mirror only while its source is parked.
  if (!job.dryRun)
    await setKeys(api, config.namespace, CONFIG_MAP.released, { [engine.name]: new Date().toISOString() });
  const unparked = await unpark(job);
  if (unparked) await awaitUnparked(job);
  if (!unparked && !job.dryRun) return;
  for (const { kind, mirror } of await readPairs(job)) {
    if (!mirror) continue;
    if (!job.dryRun) await api.delete(configurationsPath(kind, mirror.metadata.name));
    say(`${job.dryRun ? 'Would then remove' : 'Removed'} the mirror ${mirror.metadata.name}.`);
  }
  if (!job.dryRun) say(`Engine "${engine.name}" is released: the API server calls it directly.`);
}
