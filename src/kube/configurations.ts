import type { KubeApi } from './api.ts';
import { configurationsPath, WEBHOOK_KINDS, type WebhookConfiguration, type WebhookKind } from './objects.ts';

/** Every webhook configuration of a cluster. */
export class Configurations {
  readonly #byKind: Record<WebhookKind, readonly WebhookConfiguration[]>;

  constructor(byKind: Record<WebhookKind, readonly WebhookConfiguration[]>) {
    this.#byKind = byKind;
  }

  static async read(api: KubeApi): Promise<Configurations> {
    const list = (kind: WebhookKind) => api.listAll<WebhookConfiguration>(configurationsPath(kind));
    return new Configurations({ mutating: await list('mutating'), validating: await list('validating') });
  }

  get all(): { kind: WebhookKind; object: WebhookConfiguration }[] {
    return WEBHOOK_KINDS.flatMap((kind) => this.#byKind[kind].map((object) => ({ kind, object })));
  }

  readonly find = (kind: WebhookKind, name: string): WebhookConfiguration | undefined =>
    this.#byKind[kind].find(({ metadata }) => metadata.name === name);
}
