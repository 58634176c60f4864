import { randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import type { EngineConfig } from '../config/config.ts';
import { messageOf } from '../errors.ts';
import type { KubeApi } from '../kube/api.ts';
import { eventAbout } from '../objects/events.ts';
import { KIND_NAMES, resourcePath } from '../objects/kinds.ts';
import { unparkedWebhooks } from '../plan/assess.ts';
import { hasFailedOver, hasStandbyEntry } from '../plan/names.ts';
import { keyOfPair, managedWebhooks, type Pair } from '../plan/source.ts';
import { printable } from '../text.ts';
import { withoutSecrets } from '../wire/secret.ts';

/** By an Event's reason. */
const MESSAGES = {
  Protected: 'A restart cannot deadlock on these webhooks',
  Unprotected: 'These webhooks are called as they were written, and can block a restart',
  FailedOver: 'The API server calls the engine itself, and only lifeline rules apply',
};
export type Protection = keyof typeof MESSAGES;

/** Undefined while a source has no webhook that could block anything. */
export function protectionOf(pair: Pair): Protection | undefined {
  const { mirror } = pair;
  if (!managedWebhooks(pair).some(({ rules }) => rules?.length)) return undefined;
  if (!mirror || hasStandbyEntry(mirror) || unparkedWebhooks(pair).length > 0) return 'Unprotected';
  return hasFailedOver(mirror) ? 'FailedOver' : 'Protected';
}

/** The controller's Events. It outlasts a term, so that a change at the end of one, or between two, is still told. */
export class Events {
  readonly #api: KubeApi;
  readonly #log: Logger;
  readonly #last = new Map<string, Protection>();

  constructor(api: KubeApi, log: Logger) {
    this.#api = api;
    this.#log = log;
  }

  /** Nothing waits for it: an Event passes admission, which may be just what is broken. */
  record(about: Parameters<typeof eventAbout>[0], says: Parameters<typeof eventAbout>[2]): void {
    const event = eventAbout(about, `blackstart-${randomUUID()}`, { ...says, message: printable(says.message, 1000) });
    // That is where Events about objects with no namespace go.
    this.#api.save(resourcePath('events', about.namespace ?? 'default'), event).catch((error: unknown) => {
      const cause = withoutSecrets(messageOf(error));
      this.#log.warn({ objectName: about.name, reason: says.reason, cause }, 'could not record an Event');
    });
  }

  announce(pair: Pair, reason: Protection, cause?: string): void {
    const { kind, name, source, engine } = pair;
    const about = {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: KIND_NAMES[kind],
      name,
      uid: source?.metadata.uid,
    };
    const message = `Engine "${engine.name}": ${MESSAGES[reason]}.${cause ? ` The cause: ${withoutSecrets(cause)}` : ''}`;
    this.#last.set(keyOfPair(pair), reason);
    this.record(about, { type: reason === 'Protected' ? 'Normal' : 'Warning', reason, message });
  }

  /** Of the sources that this replica has seen before. */
  announceChanges(
    pairs: readonly Pair[],
    causeOf: (engine: EngineConfig, reason: Protection) => string | undefined,
  ): void {
    for (const pair of pairs) {
      const key = keyOfPair(pair);
      const [before, now] = [this.#last.get(key), protectionOf(pair)];
      if (!before) this.#last.set(key, now ?? 'Unprotected');
      else if (now && now !== before) this.announce(pair, now, causeOf(pair.engine, now));
    }
  }
}
