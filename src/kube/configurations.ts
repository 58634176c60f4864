import type { KubeApi } from './api.ts';
import { configurationsPath, WEBHOOK_KINDS, type WebhookConfiguration, type WebhookKind } from './objects.ts';

export interface Configuration {
  kind: WebhookKind;
  object: WebhookConfiguration;
}

export async function listConfigurations(api: KubeApi, kind: WebhookKind): Promise<Configuration[]> {
  return (await api.listAll<WebhookConfiguration>(configurationsPath(kind))).map((object) => ({ kind, object }));
}

/** Every webhook configuration of a cluster. */
export class Configurations {
  readonly all: readonly Configuration[];
  readonly #byName: Map<string, WebhookConfiguration>;

  constructor(all: readonly Configuration[]) {
    this.all = all;
    this.#byName = new Map(all.toReversed().map(({ kind, object }) => [`${kind}/${object.metadata.name}`, object]));
  }

  static async read(api: KubeApi): Promise<Configurations> {
    const all: Configuration[] = [];
    for (const kind of WEBHOOK_KINDS) all.push(...(await listConfigurations(api, kind)));
    return new Configurations(all);
  }

  readonly find = (kind: WebhookKind, name: string): WebhookConfiguration | undefined =>
    this.#byName.get(`${kind}/${name}`);
}
