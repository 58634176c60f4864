import type { EngineConfig } from '../config/config.ts';
import { ENGINE_KINDS } from '../engines/kinds.ts';
import { isParked, isParkedByLabel, isReplaced, PARKED_KEY, unparkedValue, withParking } from '../engines/parking.ts';
import type { ParkingPlace } from '../engines/types.ts';
import { UserError } from '../errors.ts';
import type { KubeApi } from '../kube/api.ts';
import { saveForOwner } from '../kube/ownership.ts';
import { configurationsPath, KIND_NAMES, ownerOf } from '../objects/kinds.ts';
import type { Configurations } from '../objects/webhooks.ts';
import { strangersIn } from '../plan/fidelity.ts';
import { mirrorsInside } from '../plan/in-place.ts';
import { managedWebhooks, type Pair, pairsOf } from '../plan/source.ts';
import { WEBHOOK_KINDS } from '../wire/route.ts';

// Parking by a write of Blackstart's own, for sources whose entries are in a mirror.

/** The source configurations themselves. Unparking also takes in the webhooks that the config has set aside. */
export function sourcePlaces(pairs: readonly Pair[], parked: boolean): ParkingPlace[] {
  return pairs.flatMap((pair) => {
    const { source, kind, name, engine } = pair;
    if (!source || mirrorsInside(source).size > 0) return [];
    const selectors = parked ? managedWebhooks(pair) : (source.webhooks ?? []);
    const webhooks = selectors
      .filter(isParked)
      .map((each) => ({ name: each.name, objectSelector: unparkedValue(each.objectSelector) }));
    return {
      what: `${KIND_NAMES[kind]} ${name}`,
      collection: configurationsPath(kind),
      object: source,
      selectors,
      withParking: (wanted) => ({
        ...source,
        webhooks: source.webhooks?.map((each) =>
          selectors.includes(each) ? { ...each, objectSelector: withParking(each.objectSelector, wanted) } : each,
        ),
      }),
      values: ENGINE_KINDS[engine.type].selectorValues?.(kind, webhooks[0]?.objectSelector ?? {}) ?? { webhooks },
    };
  });
}

/** Where an engine is parked, or unparked. */
export async function parkingPlaces(
  api: KubeApi,
  engine: EngineConfig,
  pairs: readonly Pair[],
  parked: boolean,
): Promise<ParkingPlace[]> {
  const { settings } = ENGINE_KINDS[engine.type];
  if (!settings) return sourcePlaces(pairs, parked);
  const [inUse, place] = await Promise.all([settings.inUse(api, engine), settings.place(api, engine)]);
  if (inUse && parked && !place)
    throw new UserError(
      `ConfigMap ${engine.namespace}/${settings.nameOf(engine)} does not exist. Set the engine's settingsConfigMap to its name.`,
    );
  // Idle parking would take effect on the day that the engine heeds its settings again.
  return [...(inUse ? [] : sourcePlaces(pairs, parked)), ...(place && (inUse || !parked) ? [place] : [])];
}

/** The tool whose values hold a place's parking, and would put it back. */
export function declarerOf({ object, selectors }: ParkingPlace): string | undefined {
  if (!selectors.some(isParkedByLabel)) return undefined;
  const applied = object.metadata.annotations?.['kubectl.kubernetes.io/last-applied-configuration'];
  return ownerOf(object) ?? (applied?.includes(PARKED_KEY) ? 'kubectl' : undefined);
}

export function isAsWanted({ selectors }: ParkingPlace, parked: boolean): boolean {
  return selectors.every((each) => (parked ? isReplaced(each) : !isParked(each)));
}

export async function setParking(api: KubeApi, place: ParkingPlace, parked: boolean): Promise<void> {
  await saveForOwner(api, place.collection, place.withParking(parked));
}

/** An engine's ConfigMap parks every webhook of its default sources, whichever of them are mirrored. */
function leftOutOfMirrors(engine: EngineConfig, { find }: Configurations): string | undefined {
  const unlisted = WEBHOOK_KINDS.flatMap((kind) =>
    ENGINE_KINDS[engine.type].defaults[kind].filter(
      (name) => find(kind, name) && !engine.configurations[kind].includes(name),
    ),
  );
  const webhooks = pairsOf(engine, find).flatMap(({ source }) => source?.webhooks ?? []);
  return unlisted[0] ?? webhooks.find(({ name }) => engine.exceptWebhooks.includes(name))?.name;
}

/** Why parking would turn off a webhook that has no entries. */
export async function whyNotParkable(
  api: KubeApi,
  engine: EngineConfig,
  configurations: Configurations,
): Promise<string | undefined> {
  const [stranger] = pairsOf(engine, configurations.find).flatMap(strangersIn);
  if (stranger)
    return `webhook "${stranger.name}" does not call the Service of engine "${engine.name}", so it cannot be mirrored. Correct the engine's service, or list the webhook in its exceptWebhooks.`;
  const leftOut = leftOutOfMirrors(engine, configurations);
  if (!leftOut || !(await ENGINE_KINDS[engine.type].settings?.inUse(api, engine))) return undefined;
  return `engine "${engine.name}" would park ${leftOut} too, which the config leaves without a mirror. Remove the engine's configurations and exceptWebhooks.`;
}
