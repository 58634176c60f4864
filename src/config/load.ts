import { isMap, isScalar } from 'yaml';
import { UserError } from '../errors.ts';
import { printable } from '../text.ts';
import { HELM_YAML, readValues, VALUE_KEYS } from './chart.ts';
import type { Config, EngineConfig } from './config.ts';
import { nameOf, readArgument } from './files.ts';
import { type Holder, holderIn } from './holders.ts';
import { readBare } from './parse.ts';
import type { Release } from './releases.ts';
import { configSchema } from './schema.ts';
import { nearest, suggest } from './suggest.ts';
import { type Place, YamlText } from './yaml.ts';

export { parseConfig } from './parse.ts';

/** A config, from whichever file a team keeps it in. */
export interface Kept extends Release {
  /** In every form but `bare`, the paths in the config are inside the pod. */
  form: 'bare' | 'values' | Holder['kind'];
}

/** No top-level key belongs to two forms. They are counted, so that a stray or misspelt one is reported as that. */
function formOf({ documents }: YamlText): 'bare' | 'values' | 'objects' {
  const pairs = documents.flatMap(({ contents }) => (isMap(contents) ? contents.items : []));
  const keys = pairs.flatMap(({ key }) => (isScalar(key) ? `${key}` : []));
  if (keys.includes('kind') && !keys.includes('engines')) return 'objects';
  const known = [...VALUE_KEYS, ...Object.keys(configSchema.shape)];
  const meant = keys.flatMap((key) => nearest(key, known, 2) ?? []);
  const values = meant.filter((key) => VALUE_KEYS.includes(key)).length;
  return values > 0 && 2 * values >= meant.length ? 'values' : 'bare';
}

/** `namespace` is where the chart is taken to be installed, if the text does not say. */
export function parseKept(text: string, file: string, namespace = 'blackstart'): Kept {
  const plain = new YamlText(text, file);
  const form = formOf(plain);
  if (form === 'bare') return { ...readBare(plain), form, namespaceAssumed: false, warnings: [] };
  const helm = new YamlText(text, file, HELM_YAML);
  if (form === 'values')
    return {
      ...readValues(helm.only('A values file') as Place, namespace),
      form,
      namespaceAssumed: true,
      warnings: [],
    };
  const holder = holderIn(helm.all());
  return { ...holder.read(namespace), form: holder.kind };
}

export function warn(message: string): void {
  process.stderr.write(`blackstart: warning: ${printable(message, 1000)}\n`);
}

/** Prints the warnings itself, so that no command can pass over what was not read. */
export async function loadKept(file: string, namespace?: string): Promise<Kept> {
  const kept = parseKept(await readArgument(file, 'the config file'), nameOf(file), namespace);
  for (const warning of kept.warnings) warn(warning);
  return kept;
}

/** For commands that a person runs. `serve` and `controller` take a bare config only. */
export async function loadConfig(file: string, namespace?: string): Promise<Config> {
  return (await loadKept(file, namespace)).config;
}

export function engineNamed(config: Config, name: string): EngineConfig {
  const engine = config.engines.find((each) => each.name === name);
  if (engine) return engine;
  const names = config.engines.map((each) => each.name);
  throw new UserError(`the config has no engine "${name}". ${suggest(name, names)}`);
}
