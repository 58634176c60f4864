import { dirname, isAbsolute, join } from 'node:path';
import { readText } from '../config/files.ts';
import { isRecord } from '../wire/json.ts';
import { identityOf, isWithin, statOf } from './folder.ts';
import { parseManifests } from './manifests.ts';
import { textOrNothing } from './salvage.ts';

/** A patch, a replacement or a transformer. */
export interface Change {
  text: string;
  /** Absent if the text names its own target. */
  target?: Record<string, unknown>;
}

/** Its paths, other than its own, are identities. */
export interface Kustomization {
  path: string;
  /** It could not be parsed, so all else is empty. */
  broken: boolean;
  namespace?: string;
  renames: boolean;
  /** Files and folders. */
  resources: string[];
  components: string[];
  remote: boolean;
  helm: boolean;
  /** Names a file outside its folder, which Flux allows and kubectl does only with a flag. */
  reachesOut: boolean;
  changes: Change[];
  patches: string[];
  /** The other files that it reads, none of which is a manifest. */
  ingredients: string[];
}

type Fields = Record<string, unknown>;

export function recordsIn(...lists: unknown[]): Fields[] {
  return lists.flat<unknown[]>().filter(isRecord);
}

function stringsIn(...lists: unknown[]): string[] {
  return lists.flat(2).filter((each): each is string => typeof each === 'string' && each !== '');
}

/** Several fields take either a path or the text itself. */
function isInline(entry: string): boolean {
  return /\n|: /.test(entry);
}

function ingredientsOf(fields: Fields): string[] {
  const generators = recordsIn(fields.configMapGenerator, fields.secretGenerator);
  return stringsIn(
    fields.configurations,
    fields.crds,
    fields.transformers,
    fields.generators,
    fields.validators,
    generators.flatMap(({ files }) => stringsIn(files).map((entry) => entry.replace(/^[^=]*=/, ''))),
    generators.flatMap(({ envs, env }) => [envs, env]),
    recordsIn(fields.openapi, fields.replacements).map(({ path }) => path),
    recordsIn(fields.helmCharts).flatMap((chart) => [chart.valuesFile, chart.additionalValuesFiles]),
  ).filter((entry) => !isInline(entry));
}

/** Empty for text that cannot be parsed. */
export function fieldsIn(text: string): Fields[] {
  try {
    return parseManifests(text, '').map(({ object }) => object);
  } catch {
    return [];
  }
}

function changesOf(fields: Fields, textOf: (entry: string) => string): Change[] {
  const replacements = recordsIn(fields.replacements).flatMap((each) =>
    typeof each.path === 'string' ? fieldsIn(textOf(each.path)) : [each],
  );
  return [
    ...stringsIn(fields.patchesStrategicMerge, fields.patches).map((entry) => ({ text: textOf(entry) })),
    ...recordsIn(fields.patches, fields.patchesJson6902).map(({ path, patch, target }) => ({
      text: [...stringsIn(patch), ...stringsIn(path).map(textOf)].join('\n'),
      target: recordsIn(target)[0],
    })),
    ...recordsIn(replacements.flatMap(({ targets }) => targets)).map(({ select, fieldPaths }) => ({
      text: stringsIn(fieldPaths).join('\n'),
      target: recordsIn(select)[0] ?? {},
    })),
    // A transformer may change any object.
    ...stringsIn(fields.transformers).map((entry) => ({ text: textOf(entry), target: {} })),
  ];
}

function describe(path: string, fields: Fields, broken: boolean): Kustomization {
  const folder = identityOf(dirname(path));
  const locate = (entry: string): string => identityOf(isAbsolute(entry) ? entry : join(folder, entry));
  const textOf = (entry: string): string => (isInline(entry) ? entry : textOrNothing(locate(entry)));
  const isRemote = (entry: string): boolean =>
    /^[\w+]+:|^\w+@|^[\w-]+(\.[\w-]+)+\//.test(entry) && !statOf(locate(entry));
  const local = (...lists: unknown[]): string[] =>
    stringsIn(...lists)
      .filter((entry) => !isInline(entry) && !isRemote(entry))
      .map(locate);
  const resources = local(fields.resources, fields.bases);
  const patchPaths = recordsIn(fields.patches, fields.patchesJson6902).map((patch) => patch.path);
  const patches = local(fields.patchesStrategicMerge, fields.patches, patchPaths);
  const ingredients = ingredientsOf(fields).map(locate);
  return {
    path,
    broken,
    namespace: stringsIn(fields.namespace)[0],
    renames: stringsIn(fields.namePrefix, fields.nameSuffix).length > 0,
    resources,
    components: local(fields.components),
    remote: stringsIn(fields.resources, fields.bases, fields.components).some(isRemote),
    helm:
      recordsIn(fields.helmCharts, fields.helmChartInflationGenerator).length > 0 ||
      stringsIn(fields.generators).some((entry) => textOf(entry).includes('HelmChartInflationGenerator')),
    reachesOut: [...resources, ...patches, ...ingredients].some(
      (each) => !isWithin(each, folder) && statOf(each)?.isFile(),
    ),
    changes: changesOf(fields, textOf),
    patches,
    ingredients,
  };
}

/** Undefined if the file holds something else under that name, such as Flux's Kustomization. */
export function readKustomization(path: string): Kustomization | undefined {
  try {
    const [first] = parseManifests(readText(path, 'the kustomization'), path);
    const { apiVersion } = first?.object ?? {};
    if (typeof apiVersion === 'string' && !apiVersion.startsWith('kustomize.config.k8s.io/')) return undefined;
    return describe(path, first?.object ?? {}, false);
  } catch {
    return describe(path, {}, true);
  }
}
