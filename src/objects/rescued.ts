import { createHash } from 'node:crypto';
import { remembering } from '../collections.ts';
import type { Raw } from './schema.ts';

// What `blackstart rescue` leaves in a webhook configuration. It holds all that is needed to put the webhooks back.

type StoredConfiguration = Raw<'mutatingwebhookconfigurations'>;
type StoredWebhook = NonNullable<StoredConfiguration['webhooks']>[number];

/** The field manager of its writes. The chart's admission policy lets them change the entries. */
export const RESCUE_MANAGER = 'blackstart-rescue';
const RESCUED_KEY = 'blackstart.io/rescued';
const PARKING = ['Exists', 'DoesNotExist'].map((operator) => ({ key: RESCUED_KEY, operator }));
/** In place of parking. The webhook's entries still fail closed. */
const MUTED = { failurePolicy: 'Ignore', timeoutSeconds: 1 } as const;

/** `muted` is for a webhook whose selectors must stay as they are. */
export type Aside = 'parked' | 'muted';

/** Stands between an entry's prefixes and its webhook's name. `since` is when the rescue began, in milliseconds. */
export function rescueInfix(since: number, how: Aside): string {
  return `${RESCUE_MANAGER}-${Math.floor(since / 1000)}${how === 'muted' ? '-muted' : ''}.`;
}

/** A webhook's name as it stands in those of its entries, which must have room for their prefixes. */
export function nameInEntries(name: string): string {
  if (name.length <= 180) return name;
  return `${name.slice(0, 160).replace(/[-.]+$/, '')}.${createHash('sha256').update(name).digest('hex').slice(0, 16)}`;
}

/** Undefined unless it is the name of a rescue's entry. */
export function rescueParts(name: string): { since: number; isMuted: boolean; webhook: string } | undefined {
  const [, seconds, muted, webhook = ''] = /\.blackstart-rescue-(\d+)(-muted)?\.(.+)/.exec(name) ?? [];
  return seconds ? { since: Number(seconds) * 1000, isMuted: muted !== undefined, webhook } : undefined;
}

function entriesOf(webhook: StoredWebhook, entries: readonly StoredWebhook[]): StoredWebhook[] {
  const own = nameInEntries(webhook.name);
  return entries.filter(({ name }) => rescueParts(name)?.webhook === own);
}

/** The webhook as it stands beside its entries. */
export function setAside(webhook: StoredWebhook, how: Aside): StoredWebhook {
  if (how === 'muted') return { ...webhook, ...MUTED };
  const matchExpressions = [...(webhook.objectSelector?.matchExpressions ?? []), ...PARKING];
  return { ...webhook, objectSelector: { ...webhook.objectSelector, matchExpressions } };
}

function isParkedByRescue({ objectSelector }: StoredWebhook): boolean {
  return objectSelector?.matchExpressions?.some(({ key }) => key === RESCUED_KEY) ?? false;
}

function putBack(webhook: StoredWebhook, entries: readonly StoredWebhook[]): StoredWebhook {
  if (isParkedByRescue(webhook)) {
    const { matchExpressions = [], ...rest } = webhook.objectSelector ?? {};
    const kept = matchExpressions.filter(({ key }) => key !== RESCUED_KEY);
    return { ...webhook, objectSelector: kept.length > 0 ? { ...rest, matchExpressions: kept } : rest };
  }
  const ordinary = entriesOf(webhook, entries).find(
    ({ name }) => !name.startsWith('lifeline.') && rescueParts(name)?.isMuted,
  );
  // Its owner may have changed one of these meanwhile.
  const muted = (['failurePolicy', 'timeoutSeconds'] as const).filter((key) => webhook[key] === MUTED[key]);
  if (!ordinary || muted.length === 0) return webhook;
  return { ...webhook, ...Object.fromEntries(muted.map((key) => [key, ordinary[key]])) };
}

export function rescueEntriesIn({ webhooks = [] }: StoredConfiguration): StoredWebhook[] {
  return webhooks.filter(({ name }) => rescueParts(name));
}

/** The configuration as it was before a rescue, with whatever its owner has changed since. */
export const withoutRescue = remembering((stored: StoredConfiguration): StoredConfiguration => {
  const entries = rescueEntriesIn(stored);
  if (entries.length === 0 && !stored.webhooks?.some(isParkedByRescue)) return stored;
  const own = stored.webhooks?.filter((each) => !entries.includes(each));
  return { ...stored, webhooks: own?.map((each) => putBack(each, entries)) };
});

/** The names of the webhooks that a rescue has set aside, and that still have their entries. */
export function rescuedWebhooks(stored: StoredConfiguration): string[] {
  const entries = rescueEntriesIn(stored);
  return (stored.webhooks ?? [])
    .filter((each) => entriesOf(each, entries).length > 0 && putBack(each, entries) !== each)
    .map(({ name }) => name);
}

/** Each change takes two writes. Between them, the rescue manages fields that are their owner's. */
export function showsRescue(stored: StoredConfiguration): boolean {
  const manages = stored.metadata.managedFields?.some(({ manager }) => manager === RESCUE_MANAGER);
  return manages || withoutRescue(stored) !== stored;
}

/** When the earliest rescue began that has entries in these, in milliseconds. */
export function rescuedSince(all: readonly { object: StoredConfiguration }[]): number | undefined {
  const times = all.flatMap(
    ({ object }) => object.webhooks?.flatMap(({ name }) => rescueParts(name)?.since ?? []) ?? [],
  );
  return times.length > 0 ? Math.min(...times) : undefined;
}
