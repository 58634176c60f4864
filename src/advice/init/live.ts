import type { EngineConfig } from '../../config/config.ts';
import { ENGINE_KINDS } from '../../engines/kinds.ts';
import type { Advice } from '../../engines/types.ts';
import { UserError } from '../../errors.ts';
import { parkingPlaces, sourcePlaces } from '../../installation/parking.ts';
import type { KubeApi } from '../../kube/api.ts';
import { analyse } from '../../model/analysis.ts';
import type { Snapshot } from '../../model/snapshot.ts';
import { ignoreRuleFor, showsDrift } from '../../plan/gitops.ts';
import { managedWebhooks, pairsOf } from '../../plan/source.ts';
import { inParallel } from '../../retry.ts';
import { clean } from '../../text.ts';
import { bootPodFindings, podTrial, tryBootPod } from '../pod-trial.ts';
import { linesOf } from './exemption.ts';
import type { Plan } from './plan.ts';

const note = (heading: string, advice: Advice): string[] => [clean(heading), ...advice.flatMap(linesOf)];

/** No rule helps these, so they are worth knowing before anything is installed. */
async function deniedBootPods(api: KubeApi, seen: Snapshot, before: Snapshot): Promise<string[]> {
  const trial = await podTrial(api, seen);
  const components = analyse(before).graph.components.all.filter(({ guessed }) => !guessed);
  const notes = new Map<string, string[]>();
  await inParallel(components, async ({ title, workload }) => {
    const findings = workload ? bootPodFindings(title, workload, await tryBootPod(api, trial, workload)) : [];
    for (const { severity, summary, evidence, fix } of findings)
      if (severity === 'error') notes.set(title, note(`First: ${summary}.`, [...evidence, fix]));
  });
  return components.flatMap(({ title }) => notes.get(title) ?? []);
}

async function engineNotes(api: KubeApi, engine: EngineConfig, { configurations, inPlace = false }: Snapshot) {
  const pairs = pairsOf(engine, configurations.find);
  const hazard = await ENGINE_KINDS[engine.type].parkingHazard?.(api, engine, pairs.flatMap(managedWebhooks));
  const step = hazard?.cure
    ? note(`First: engine "${engine.name}" is left alone while ${hazard.cause}.`, [
        hazard.cure.heading,
        { values: hazard.cure.values },
      ])
    : [];
  const places = inPlace ? sourcePlaces(pairs, true) : await parkingPlaces(api, engine, pairs, true);
  const drift = places.flatMap(({ what, object }) => {
    const ignore = ignoreRuleFor(object);
    if (!ignore || !showsDrift(ignore, inPlace)) return [];
    const effect = inPlace ? 'may show it as out of sync' : 'may take its parking for drift, and undo it';
    return note(`${ignore.tool} manages ${what}, and ${effect}.`, [
      `Add this to its ${ignore.where}. It turns nothing off:`,
      { values: ignore.rule },
    ]);
  });
  return [...step, ...drift];
}

/** What only a live cluster tells of an install: which pods policy denies, and what the engines and their owners need. */
export async function liveNotes(api: KubeApi, seen: Snapshot, { before, after }: Plan): Promise<string[]> {
  const engines = (after.config?.engines ?? []).map((engine) =>
    engineNotes(api, engine, before).catch((error: unknown) =>
      error instanceof UserError
        ? [clean(`Cannot tell whether engine "${engine.name}" needs a step of its own: ${error.message}`)]
        : Promise.reject(error),
    ),
  );
  return [...(await deniedBootPods(api, seen, before)), ...(await Promise.all(engines)).flat()];
}
