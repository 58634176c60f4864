import { resolve } from 'node:path';
import { type Allowance, ruleOf } from '../verdict/allowance.ts';
import { ownNamespaceRules } from '../verdict/own-namespace.ts';
import { keepingClosed } from '../verdict/preset-parts.ts';
import { presetRules } from '../verdict/presets.ts';
import type { Rule } from '../verdict/rule.ts';
import { ENGINE_DEFAULTS } from './engine-types.ts';
import type { ConfigFile } from './schema.ts';

type EngineEntry = ConfigFile['engines'][number];
export type Canary = NonNullable<EngineEntry['canary']>;

export interface ServiceRef {
  namespace: string;
  name: string;
  port: number;
}

/** Has either `url` or `service`. */
export interface EngineConfig extends Omit<EngineEntry, 'service' | 'configurations'> {
  service?: ServiceRef;
  /** Where the engine runs, if that is known. */
  namespace?: string;
  configurations: { validating: string[]; mutating: string[] };
  exceptWebhooks: string[];
  apiGroups: string[];
  route: NonNullable<ConfigFile['mirrors']['route']>;
}

/** The file with defaults filled in, paths made absolute, and presets expanded ahead of the user's rules. */
export interface Config extends Omit<ConfigFile, 'engines' | 'rules'> {
  engines: EngineConfig[];
  rules: Rule[];
}

type Locate = (path: string | undefined) => string | undefined;

function resolveEngine(entry: EngineEntry, { mirrors }: ConfigFile, locate: Locate): EngineConfig {
  const defaults = ENGINE_DEFAULTS[entry.type];
  const service = { port: 443, ...defaults.service, ...entry.service };
  const listed = entry.configurations ?? defaults;
  return {
    ...entry,
    service: entry.url ? undefined : (service as ServiceRef),
    namespace: service.namespace,
    deployment: entry.deployment ?? defaults.deployment,
    configurations: { validating: listed.validating ?? [], mutating: listed.mutating ?? [] },
    exceptWebhooks: entry.exceptWebhooks ?? defaults.exceptWebhooks,
    apiGroups: entry.apiGroups ?? defaults.apiGroups,
    probePath: entry.probePath ?? defaults.probePath,
    // A canary guards only what goes through the proxy.
    route: mirrors.route ?? (entry.canary ? 'all' : 'covered'),
    caFile: locate(entry.caFile),
    certFile: locate(entry.certFile),
    keyFile: locate(entry.keyFile),
  };
}

/** In the order in which they are written. The name of a preset's rule or an allowance has a slash, which theirs cannot. */
export function ownRules({ rules }: Config): Rule[] {
  return rules.filter(({ name }) => !name.includes('/'));
}

/** Allowances follow the rules, so that one is named only where it made the difference. */
export function withAllowances(config: Config, allowances: readonly Allowance[], now: number): Config {
  if (!config.allow.enabled || allowances.length === 0) return config;
  return { ...config, rules: [...config.rules, ...allowances.map((each) => ruleOf(each, now))] };
}

/** A proxy whose engines all have a bare URL may be in no cluster, and then has no namespace to keep open. */
function builtInRules({ namespace }: ConfigFile, engines: readonly EngineConfig[]): Rule[] {
  const inCluster = engines.some(({ service, configurations }) => service || Object.values(configurations).flat()[0]);
  return inCluster ? ownNamespaceRules(namespace) : [];
}

export function resolveConfig(file: ConfigFile, directory: string): Config {
  const locate: Locate = (path) => path && resolve(directory, path);
  const engines = file.engines.map((entry) => resolveEngine(entry, file, locate));
  const presets = [...new Set(file.presets)].flatMap((name) => {
    const rules = presetRules(name, { namespace: file.namespace, engines });
    return name === 'core' ? rules : keepingClosed(rules, file.closedNamespaces);
  });
  return {
    ...file,
    tls: file.tls && {
      certFile: resolve(directory, file.tls.certFile),
      keyFile: resolve(directory, file.tls.keyFile),
      clientCaFile: locate(file.tls.clientCaFile),
    },
    kubernetes: { ...file.kubernetes, kubeconfig: locate(file.kubernetes.kubeconfig) },
    engines,
    rules: [...presets, ...builtInRules(file, engines), ...file.rules],
  };
}
