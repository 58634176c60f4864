import type { ReviewRoute, WebhookKind } from '../wire/route.ts';

/** How the proxy treats a review, given that the API server may have sent it to the engine's own webhook as well. */
export type ReviewMode =
  /** Nothing else checks it. */
  | 'enforce'
  /** Nothing else checks it, except that a source that is parked by label still mutates an object that has it. */
  | 'enforce-unless-labelled'
  /** The source validates it. The engine is asked too, in case the source was parked a moment ago. */
  | 'overlap'
  /** Its path says that the source validates it, but the proxy cannot see the source. So an admission is a fail-open. */
  | 'overlap-unseen'
  /** The source does all that is due, and a second mutation would change the object. */
  | 'stand-by';

export interface SourceWebhook {
  kind: WebhookKind;
  path: string;
  parked: boolean;
  /** Whether it is still called for an object with the parking label. */
  meetsLabelled: boolean;
}

/** How long the API server may go on using a mirror's live entries after they were replaced. */
export const LIVE_ENTRIES_LINGER_MS = 2000;

/** An engine's sources, as a proxy that is in touch with the API server sees them. */
export class SeenSources {
  /** Until when a live route agrees with the mirrors that were seen. After that it shows that this view is behind. */
  readonly liveUntil: number;
  readonly #all: readonly SourceWebhook[];
  readonly #byPath = new Map<string, SourceWebhook[]>();

  constructor(webhooks: readonly SourceWebhook[], liveUntil: number) {
    this.liveUntil = liveUntil;
    this.#all = webhooks;
    for (const webhook of webhooks) this.#byPath.set(webhook.path, [...this.at(webhook.path), webhook]);
  }

  at(path: string): readonly SourceWebhook[] {
    return this.#byPath.get(path) ?? [];
  }

  ofKind(kind: WebhookKind): readonly SourceWebhook[] {
    return this.#all.filter((webhook) => webhook.kind === kind);
  }
}

const isParked = ({ parked }: SourceWebhook): boolean => parked;
const mutates = ({ kind }: SourceWebhook): boolean => kind === 'mutating';
const mutatesLabelled = (webhook: SourceWebhook): boolean => mutates(webhook) && webhook.meetsLabelled;

function onLiveRoute(path: string, seen: SeenSources | undefined, now: number): ReviewMode {
  const webhooks = seen?.at(path);
  if (!seen || !webhooks?.length) return 'enforce';
  if (webhooks.every(isParked)) return webhooks.every(mutatesLabelled) ? 'enforce-unless-labelled' : 'enforce';
  if (webhooks.some(isParked) || now > seen.liveUntil) return 'enforce';
  return webhooks.every(mutates) ? 'stand-by' : 'overlap';
}

function onStandbyRoute(path: string, kind: WebhookKind, seen: SeenSources | undefined): ReviewMode {
  const own = seen?.at(path).filter((webhook) => webhook.kind === kind) ?? [];
  // Kyverno's paths change with its policies, and a mirror is behind while no controller runs.
  const webhooks = own.length > 0 ? own : (seen?.ofKind(kind) ?? []);
  if (webhooks.length > 0 && webhooks.every(isParked))
    return webhooks.every(mutatesLabelled) ? 'enforce-unless-labelled' : 'enforce';
  if (kind === 'mutating') return 'stand-by';
  if (webhooks.length === 0 || webhooks.some(isParked)) return 'overlap-unseen';
  // At a path that it has retired, Kyverno denies everything.
  return own.length > 0 ? 'overlap' : 'stand-by';
}

/** The proxy's own view of the source decides. Without one, the route says what the controller last knew. */
export function modeOf({ path, standby }: ReviewRoute, seen: SeenSources | undefined, now: number): ReviewMode {
  const query = path.indexOf('?');
  const bare = query < 0 ? path : path.slice(0, query);
  return standby ? onStandbyRoute(bare, standby, seen) : onLiveRoute(bare, seen, now);
}
