import { groupBy, remembering, unique } from '../collections.ts';
import { isReplaced, REPLACED_KEY, withParking } from '../engines/parking.ts';
import type { Webhook, WebhookConfiguration } from '../objects/webhooks.ts';
import type { WebhookKind } from '../wire/route.ts';
import { ENGINE_LABEL, inPlaceParts, MANAGED_LABELS, mirrorName } from './names.ts';

// In place, a configuration holds its owner's webhooks and each engine's entries. The rest of the program reads it as a
// source and a mirror, whose annotation `blackstart.io/KEY` is stored as `ENGINE.blackstart.io/KEY`.

/** Asks the chart's admission policy to take the entries out. Anyone who may write the configuration can. */
export const RELEASE_ANNOTATION = 'blackstart.io/release';
const ENGINE_ANNOTATION = /^([^.]+)\.(blackstart\.io\/.*)$/;

export const isEntry = ({ name }: Pick<Webhook, 'name'>): boolean => inPlaceParts(name) !== undefined;
const engineOf = ({ name }: Webhook): string | undefined => inPlaceParts(name)?.engine;
const annotationsOf = ({ metadata }: WebhookConfiguration) => Object.entries(metadata.annotations ?? {});

/** A configuration as its owner knows it, but for the parking. */
export const sourceIn = remembering(
  (stored: WebhookConfiguration): WebhookConfiguration =>
    stored.webhooks?.some(isEntry) ? { ...stored, webhooks: stored.webhooks.filter((each) => !isEntry(each)) } : stored,
);

/** By engine. No object has these mirrors' name. */
export const mirrorsInside = remembering((stored: WebhookConfiguration): Map<string, WebhookConfiguration> => {
  const { webhooks = [] } = stored;
  const annotations = annotationsOf(stored).flatMap(([stated, value]) => {
    const [, engine, key = ''] = ENGINE_ANNOTATION.exec(stated) ?? [];
    return engine ? { engine, key, value } : [];
  });
  const engines = unique([
    ...annotations.map(({ engine }) => engine),
    ...webhooks.flatMap((each) => engineOf(each) ?? []),
  ]);
  const mirrorFor = (engine: string): WebhookConfiguration => ({
    metadata: {
      name: mirrorName(stored.metadata.name),
      labels: { [ENGINE_LABEL]: engine, ...MANAGED_LABELS },
      annotations: Object.fromEntries(
        annotations.flatMap((each) => (each.engine === engine ? [[each.key, each.value]] : [])),
      ),
    },
    webhooks: webhooks.filter((each) => engineOf(each) === engine),
  });
  return new Map(engines.map((engine) => [engine, mirrorFor(engine)]));
});

/**
 * Entries come last, since owners patch their webhooks by index. Only a mutating webhook that has none is a reason to
 * put some earlier: it must still be called after those that came before it.
 */
export function inOrder(
  kind: WebhookKind,
  originals: readonly Webhook[],
  entriesOf: (original: Webhook) => readonly Webhook[],
): Webhook[] {
  const waiting: Webhook[] = [];
  const placed = originals.flatMap((original) => {
    const own = entriesOf(original);
    waiting.push(...own);
    return kind === 'mutating' && own.length === 0 ? [...waiting.splice(0), original] : [original];
  });
  return [...placed, ...waiting];
}

/** What to write so that these are an engine's entries. The parking is left to the admission policy. */
export function withEntries(
  kind: WebhookKind,
  stored: WebhookConfiguration,
  engine: string,
  mirror: WebhookConfiguration | undefined,
): WebhookConfiguration {
  const others = (stored.webhooks ?? []).filter((each) => isEntry(each) && engineOf(each) !== engine);
  const annotations = Object.fromEntries([
    ...annotationsOf(stored).filter(([key]) => ENGINE_ANNOTATION.exec(key)?.[1] !== engine),
    ...Object.entries(mirror?.metadata.annotations ?? {})
      .filter(([key]) => key.startsWith('blackstart.io/'))
      .map(([key, value]) => [`${engine}.${key}`, value]),
  ]);
  const byOriginal = groupBy([...others, ...(mirror?.webhooks ?? [])], ({ name }) => inPlaceParts(name)?.webhook);
  const webhooks = inOrder(kind, sourceIn(stored).webhooks ?? [], ({ name }) => {
    const all = byOriginal.get(name) ?? [];
    // Two engines that claim one webhook would both call it.
    return all.filter((each) => engineOf(each) === engineOf(all[0] as Webhook));
  });
  return { ...stored, metadata: { ...stored.metadata, annotations }, webhooks };
}

/** Parking that the engine's values hold is theirs, and stays. */
function marked(webhook: Webhook, replaced: boolean): Webhook {
  if (isReplaced(webhook) === replaced) return webhook;
  const { matchExpressions = [], ...rest } = webhook.objectSelector ?? {};
  const all = [
    ...matchExpressions.filter(({ key }) => key !== REPLACED_KEY),
    ...(withParking({}, replaced).matchExpressions ?? []),
  ];
  return { ...webhook, objectSelector: all.length > 0 ? { ...rest, matchExpressions: all } : rest };
}

/** As the admission policy stores it: a webhook is parked exactly while it has entries. */
export function asStored(written: WebhookConfiguration): WebhookConfiguration {
  const replaced = new Set(written.webhooks?.map(({ name }) => inPlaceParts(name)?.webhook));
  return {
    ...written,
    webhooks: written.webhooks?.map((each) => (isEntry(each) ? each : marked(each, replaced.has(each.name)))),
  };
}

export function isParkedAsItShouldBe(configuration: WebhookConfiguration): boolean {
  return asStored(configuration).webhooks?.every((each, index) => each === configuration.webhooks?.[index]) ?? true;
}

/** The configuration as its owner wrote it. */
export function withoutEntries(stored: WebhookConfiguration): WebhookConfiguration {
  const kept = annotationsOf(stored).filter(([key]) => key !== RELEASE_ANNOTATION && !ENGINE_ANNOTATION.test(key));
  return asStored({ ...sourceIn(stored), metadata: { ...stored.metadata, annotations: Object.fromEntries(kept) } });
}
