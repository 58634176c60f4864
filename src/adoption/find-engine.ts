import type { Config, EngineConfig } from '../config/config.ts';
import { ENGINE_DEFAULTS, ENGINE_TYPES } from '../config/engine-types.ts';
import { suggest } from '../config/suggest.ts';
import { UserError } from '../errors.ts';
import type { KubeApi } from '../kube/api.ts';
import type { Configurations } from '../kube/configurations.ts';
import { WEBHOOK_KINDS } from '../kube/objects.ts';
import { type Trace, tracesIn, typeOfSource } from '../mirror/traces.ts';
import { findParkedSettings } from './settings.ts';

function withSources(listed: EngineConfig['configurations'], traces: Trace[]): EngineConfig['configurations'] {
  const [mutating = [], validating = []] = WEBHOOK_KINDS.map((kind) => [
    ...new Set([...listed[kind], ...traces.filter((each) => each.kind === kind).map(({ name }) => name)]),
  ]);
  return { mutating, validating };
}

/** Leaves `service` out if no source shows it, so that nobody takes a guessed address's absence for an uninstall. */
async function infer(api: KubeApi, name: string, traces: Trace[], { find }: Configurations): Promise<EngineConfig> {
  const type =
    traces.map((each) => typeOfSource(each.name)).find(Boolean) ??
    ENGINE_TYPES.find((each) => each === name) ??
    'generic';
  const defaults = ENGINE_DEFAULTS[type];
  const configurations = withSources(defaults, traces);
  const [called] = WEBHOOK_KINDS.flatMap((kind) => configurations[kind].map((each) => find(kind, each)))
    .flatMap((source) => source?.webhooks ?? [])
    .flatMap(({ clientConfig }) => clientConfig.service ?? []);
  const namespace = (called ?? defaults.service)?.namespace;
  return {
    name,
    type,
    namespace,
    service: called && { namespace: called.namespace, name: called.name, port: called.port ?? 443 },
    deployment: defaults.deployment,
    configurations,
    exceptWebhooks: [],
    apiGroups: [],
    route: 'covered',
    settingsConfigMap: type === 'kyverno' && namespace ? await findParkedSettings(api, namespace) : undefined,
  };
}

/**
 * The engine to release: what the config says of it, if there still is one, and whatever else the cluster holds under its
 * name. `configured` is false if all was inferred.
 */
export async function findEngine(
  api: KubeApi,
  name: string,
  configurations: Configurations,
  config: Config | undefined,
): Promise<{ engine: EngineConfig; configured: boolean }> {
  const all = tracesIn(configurations);
  const traces = all.filter(({ engine }) => engine === name);
  const known = config?.engines.find((each) => each.name === name);
  if (known)
    return { engine: { ...known, configurations: withSources(known.configurations, traces) }, configured: true };
  const names = [...new Set([...(config?.engines ?? []).map((each) => each.name), ...all.map(({ engine }) => engine)])];
  if (traces.length === 0 && names.length > 0 && (config || !(name in ENGINE_DEFAULTS)))
    throw new UserError(`found no engine "${name}". ${suggest(name, names)}`);
  const engine = await infer(api, name, traces, configurations);
  // A type's name also stands for its usual sources, which may belong to an engine with another name.
  const other = all.find((each) => each.engine !== name && engine.configurations[each.kind].includes(each.name));
  if (other) throw new UserError(`${other.name} belongs to engine "${other.engine}". Release that.`);
  return { engine, configured: false };
}
