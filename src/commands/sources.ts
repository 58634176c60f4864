import type { Config, EngineConfig } from '../config/config.ts';
import { engineNamed } from '../config/load.ts';
import { UserError } from '../errors.ts';
import { readManifests } from '../kube/input.ts';
import { parseAs, readWebhookConfiguration } from '../kube/manifests.ts';
import type { WebhookConfiguration, WebhookKind } from '../kube/objects.ts';
import { callsEngine, isMirror, type Pair } from '../mirror/source.ts';
import { printable } from '../text.ts';

function engineOf(config: Config, kind: WebhookKind, source: WebhookConfiguration): EngineConfig | undefined {
  return (
    config.engines.find((each) => each.configurations[kind].includes(source.metadata.name)) ??
    config.engines.find(
      (each) => each.service && source.webhooks?.some((hook) => hook.clientConfig.service && callsEngine(each, hook)),
    ) ??
    (config.engines.length === 1 ? config.engines[0] : undefined)
  );
}

export interface Sources {
  pairs: Pair[];
  /** The names of the Namespaces in the same files. */
  namespaces: string[];
}

/** Reads source webhook configurations from files, and gives each to its engine or to the one that is `named`. */
export async function readSources(
  paths: string[],
  config: Config,
  named?: string,
  advice = 'Pass --engine.',
): Promise<Sources> {
  const manifests = await readManifests(paths);
  const pairs = manifests
    .flatMap((each) => readWebhookConfiguration(each) ?? [])
    .filter(({ object }) => !isMirror(object))
    .map(({ kind, object: source }): Pair => {
      const { name } = source.metadata;
      const engine = named ? engineNamed(config, named) : engineOf(config, kind, source);
      if (!engine) throw new UserError(`cannot tell which engine "${printable(name)}" belongs to. ${advice}`);
      return { engine, kind, name, source };
    });
  if (pairs.length === 0) throw new UserError(`found no webhook configuration in ${paths.join(', ')}`);
  const namespaces = manifests
    .filter(({ object }) => object.kind === 'Namespace' && object.apiVersion === 'v1')
    .map((each) => parseAs('namespaces', each).metadata.name);
  return { pairs, namespaces };
}
