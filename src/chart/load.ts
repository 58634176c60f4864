import { type Config, readBare } from '../config/config.ts';
import { configSchema } from '../config/schema.ts';
import { warn } from '../errors.ts';
import { nameOf, readArgument } from '../manifests/files.ts';
import { onlyDocument, type Place, placesIn } from '../manifests/place.ts';
import { nearest } from '../suggest.ts';
import { type Holder, holderIn, type Release } from './releases.ts';
import { readValues, VALUE_KEYS } from './values.ts';

/** A config, from whichever file a team keeps it in. */
export interface LoadedConfig extends Release {
  /** In every form but `bare`, the paths in the config are inside the pod. */
  form: 'bare' | 'values' | Holder['kind'];
}

/** No top-level key belongs to two forms. They are counted, so that a stray or misspelt one is reported as that. */
function formOf(documents: readonly Place[]): 'bare' | 'values' | 'objects' {
  const keys = documents.flatMap((each) => each.keys);
  if (keys.includes('kind') && !keys.includes('engines')) return 'objects';
  const known = [...VALUE_KEYS, ...Object.keys(configSchema.shape)];
  const meant = keys.flatMap((key) => nearest(key, known, 2) ?? []);
  const values = meant.filter((key) => VALUE_KEYS.includes(key)).length;
  return values > 0 && 2 * values >= meant.length ? 'values' : 'bare';
}

/** `namespace` is where the chart is taken to be installed, if the text does not say. */
export function parseAnyForm(text: string, file: string, namespace = 'blackstart'): LoadedConfig {
  const plain = placesIn(text, file, 'yaml-1.2');
  const form = formOf(plain);
  if (form === 'bare') return { ...readBare(plain, file), form, namespaceAssumed: false, warnings: [] };
  const documents = placesIn(text, file, 'kubectl');
  const values = form === 'values' && onlyDocument(documents, 'A values file');
  if (values) return { ...readValues(values, namespace), form, namespaceAssumed: true, warnings: [] };
  const holder = holderIn(documents);
  return { ...holder.read(namespace), form: holder.kind };
}

/** Prints the warnings itself, so that no command can pass over what was not read. */
export async function loadAnyForm(file: string, namespace?: string): Promise<LoadedConfig> {
  const loaded = parseAnyForm(await readArgument(file, 'the config file'), nameOf(file), namespace);
  for (const warning of loaded.warnings) warn(warning);
  return loaded;
}

/** For commands that a person runs. `serve` and `controller` take a bare config only. */
export async function loadConfig(file: string, namespace?: string): Promise<Config> {
  return (await loadAnyForm(file, namespace)).config;
}
