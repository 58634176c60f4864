import type { Configurations } from '../kube/configurations.ts';
import type { WebhookConfiguration, WebhookKind } from '../kube/objects.ts';
import { ENGINE_LABEL, SOURCE_ANNOTATION } from './names.ts';

export interface FoundMirror {
  kind: WebhookKind;
  object: WebhookConfiguration;
  engine: string;
  source?: WebhookConfiguration;
}

/** The mirrors that exist, whether or not the config still names their sources. */
export function mirrorsIn(configurations: Configurations): FoundMirror[] {
  return configurations.all.flatMap(({ kind, object }) => {
    const engine = object.metadata.labels?.[ENGINE_LABEL];
    const source = configurations.find(kind, object.metadata.annotations?.[SOURCE_ANNOTATION] ?? '');
    return engine ? [{ kind, object, engine, source }] : [];
  });
}
