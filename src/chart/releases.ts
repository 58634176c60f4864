import * as z from 'zod';
import { unique } from '../collections.ts';
import { readBare, type Written } from '../config/config.ts';
import { label } from '../config/values.ts';
import { CONFIG_KEY, CONFIG_MAP } from '../installation/records.ts';
import { onlyDocument, type Place } from '../manifests/place.ts';
import { nearest } from '../suggest.ts';
import { POD_DIRECTORY, readValues } from './values.ts';

/** The config of a chart that Flux or Argo CD installs. */
export interface Release extends Written {
  /** The object names no namespace to install in. */
  namespaceAssumed: boolean;
  /** About what may change the config and was not read. Each starts with `file:line`. */
  warnings: string[];
}

const RENDERED = 'To take it in, pass the rendered ConfigMap.';

function unread(place: Place, what: string): string {
  return `${place.at}: ${what}, so the installed config may differ. ${RENDERED}`;
}

/** A misspelt `values` would leave the chart's defaults to be checked in its place. */
function refuseMisspelt(place: Place, known: readonly string[]): void {
  for (const key of place.keys) {
    const meant = nearest(key, known, 2);
    if (meant && meant !== key) place.get(key).fail(`unknown key "${key}". Did you mean "${meant}"?`);
  }
}

function listAt(place: Place): Place[] {
  place.parse(z.array(z.unknown()).nullish());
  return place.items;
}

/** `path` is in the syntax of `helm --set`. The config that is written here is then known not to be the installed one. */
function refuseOverride(path: Place, inline: string): void {
  if (/^config($|[.[])/.test(path.text))
    path.fail(`this sets ${path.text} from outside ${inline}. Move it there, or pass the rendered ConfigMap.`);
}

function installed(values: Place, namespaces: Place[], fallback: string, warnings: string[]): Release {
  const namespace = namespaces.find(({ value }) => value)?.parse(label);
  return { ...readValues(values, namespace ?? fallback), namespaceAssumed: !namespace, warnings };
}

function variablesIn(place: Place): Place[] {
  if (/(?<!\$)\$\{/.test(place.text)) return [place];
  return [...place.items, ...place.keys.map((key) => place.get(key))].flatMap(variablesIn);
}

/** Flux lays `values` over `valuesFrom`, and both over the chart's own files. */
export function readHelmRelease(object: Place, namespace: string): Release {
  const spec = object.get('spec');
  const chart = spec.get('chart', 'spec');
  refuseMisspelt(spec, ['values', 'valuesFrom', 'targetNamespace']);
  const stray = [object, spec.get('chart'), chart].find(({ keys }) => keys.includes('values'));
  stray?.get('values').fail('Flux does not read values here. Move them to spec.values.');
  const references = listAt(spec.get('valuesFrom'));
  for (const reference of references) refuseOverride(reference.get('targetPath'), 'spec.values');
  const patches = listAt(spec.get('postRenderers')).filter(({ value }) =>
    /ConfigMap|config\.yaml/.test(JSON.stringify(value)),
  );
  const preserve = spec.get('upgrade', 'preserveValues');
  const warnings = [
    ...[...listAt(chart.get('valuesFiles')), chart.get('valuesFile')]
      .filter(({ text }) => text)
      .map((file) => unread(file, `${file.text} of valuesFiles was not read`)),
    ...references
      .filter((reference) => !reference.get('targetPath').value)
      .map((each) => unread(each, `${each.get('kind').text} ${each.get('name').text} of valuesFrom was not read`)),
    ...patches.map((patch) => unread(patch, 'this entry of postRenderers was not applied')),
    ...(preserve.value ? [unread(preserve, 'preserveValues keeps values of earlier releases')] : []),
    ...variablesIn(spec.get('values', 'config')).map((each) => unread(each, `${each.text} was not substituted`)),
  ];
  const namespaces = [spec.get('targetNamespace'), object.get('metadata', 'namespace')];
  return installed(spec.get('values'), namespaces, namespace, warnings);
}

/** Argo CD ignores `source` once there are `sources`. */
export function sourcesOf(application: Place): Place[] {
  const several = application.get('spec', 'sources').items;
  return several.length > 0 ? several : [application.get('spec', 'source')];
}

/** Argo CD lays `parameters` over the inline values, and those over `valueFiles`. It takes `valuesObject` or `values`. */
export function readApplication(object: Place, source: Place, namespace: string): Release {
  const helm = source.get('helm');
  refuseMisspelt(source, ['helm']);
  helm.parse(z.looseObject({ values: z.string().nullish() }).nullish());
  refuseMisspelt(helm, ['values', 'valuesObject', 'valueFiles', 'parameters', 'fileParameters', 'namespace']);
  const stray = source.keys.find((key) => key === 'values' || key === 'valuesObject');
  if (stray) source.get(stray).fail(`Argo CD does not read ${stray} here. Move it under helm.`);
  for (const key of ['parameters', 'fileParameters'])
    for (const parameter of listAt(helm.get(key))) refuseOverride(parameter.get('name'), 'valuesObject');
  const warnings = listAt(helm.get('valueFiles')).map((file) =>
    unread(file, `${file.text} of valueFiles was not read`),
  );
  const [table, text] = [helm.get('valuesObject'), helm.get('values')];
  const hasTable = table.value !== undefined && table.value !== null;
  if (hasTable && text.text)
    warnings.push(`${text.at}: Argo CD ignores values beside valuesObject. Move them into valuesObject.`);
  const values = hasTable ? table : (onlyDocument(text.inner('kubectl'), 'A set of values') ?? table);
  const namespaces = [helm.get('namespace'), object.get('spec', 'destination', 'namespace')];
  return installed(values, namespaces, namespace, warnings);
}

const KINDS = ['ConfigMap', 'HelmRelease', 'Application'] as const;

interface KindedPlace {
  kind: string;
  place: Place;
}

/** A Kubernetes object that may hold the config. */
export interface Holder {
  kind: (typeof KINDS)[number];
  place: Place;
  /** The signs that it is Blackstart's and not another program's, the surest first. */
  signs: [byChart: boolean, byName: boolean, byContent: boolean];
  /** `namespace` is for a release that names none. */
  read(namespace: string): Release;
}

const NAME = 'blackstart';
/** A chart's name, folder, archive or OCI repository. */
const CHART = /(^|\/)blackstart(-chart|-v?\d.*\.tgz)?\/?$/;

const isNamed = (...names: Place[]): boolean => names.some(({ text }) => text === NAME);
const namesChart = (...names: Place[]): boolean => names.some(({ text }) => CHART.test(text));
const hasOurKeys = (values: Place): boolean =>
  values.get('config').keys.some((key) => key === 'engines' || key === 'presets');

/** The hook's copy, and a ConfigMap that kustomize has renamed, count only where the chart's own is absent. */
function configMap(place: Place, alone: boolean): Holder[] {
  const file = place.get('data', CONFIG_KEY);
  const name = place.get('metadata', 'name').text;
  if (file.value === undefined) return [];
  const read = (): Release => {
    const documents = file.inner('yaml-1.2');
    if (documents.length === 0) file.fail(`${CONFIG_KEY} must be the text of a config, as after "${CONFIG_KEY}: |"`);
    return { ...readBare(documents, file.at, POD_DIRECTORY), namespaceAssumed: false, warnings: [] };
  };
  const isCopy = name.includes(`${NAME}-check`);
  const signs: Holder['signs'] = [name === CONFIG_MAP.config, name.includes(NAME) && !isCopy, alone || isCopy];
  return [{ kind: 'ConfigMap', place, signs, read }];
}

function helmRelease(place: Place): Holder {
  const spec = place.get('spec');
  return {
    kind: 'HelmRelease',
    place,
    signs: [
      namesChart(spec.get('chart', 'spec', 'chart'), spec.get('chartRef', 'name')),
      isNamed(place.get('metadata', 'name'), spec.get('releaseName')),
      hasOurKeys(spec.get('values')),
    ],
    read: (namespace) => readHelmRelease(place, namespace),
  };
}

function application(object: Place, source: Place): Holder[] {
  const [helm, chart, path] = [source.get('helm'), source.get('chart'), source.get('path')];
  const isImage = source.get('repoURL').text.startsWith('oci://');
  // Any other folder may hold plain manifests or a wrapping chart with values of its own, whatever it is called.
  if (!(helm.value || chart.value || isImage || /deploy\/helm\/blackstart\/?$/.test(path.text))) return [];
  const signs: Holder['signs'] = [
    namesChart(chart, path) || (isImage && namesChart(source.get('repoURL'))),
    isNamed(object.get('metadata', 'name'), helm.get('releaseName')),
    hasOurKeys(helm.get('valuesObject')) || /^\s*(engines|presets):/m.test(helm.get('values').text),
  ];
  return [{ kind: 'Application', place: source, signs, read: (home) => readApplication(object, source, home) }];
}

/** The items of a typed list, as the API server returns it, have no kind of their own. */
function objectsIn(place: Place, implied = ''): KindedPlace[] {
  const kind = place.get('kind').text || implied;
  if (!kind.endsWith('List')) return [{ kind, place }];
  return place.get('items').items.flatMap((item) => objectsIn(item, kind.slice(0, -'List'.length)));
}

function refuseAll(objects: readonly KindedPlace[], start: Place): never {
  for (const { kind, place } of objects) {
    const meant = nearest(kind, KINDS, 2);
    if (meant && meant !== kind) place.get('kind').fail(`unknown kind "${kind}". Did you mean "${meant}"?`);
  }
  const kinds = unique(objects.flatMap(({ kind }) => kind || [])).join(', ') || 'no object';
  return start.fail(
    `found no config. It takes a ConfigMap ${CONFIG_MAP.config} with the key ${CONFIG_KEY}, or a HelmRelease or Application of the chart ${NAME}. This file has: ${kinds}.`,
  );
}

/** The one object among these documents that holds Blackstart's config. */
export function holderIn(documents: readonly Place[]): Holder {
  const objects = documents.flatMap((each) => objectsIn(each));
  const holders = objects.flatMap(({ kind, place }) => {
    if (kind === 'ConfigMap') return configMap(place, objects.length === 1);
    if (kind === 'HelmRelease') return helmRelease(place);
    return kind === 'Application' ? sourcesOf(place).flatMap((source) => application(place, source)) : [];
  });
  const [first, second] =
    [0, 1, 2].map((sign) => holders.filter(({ signs }) => signs[sign])).find(({ length }) => length > 0) ?? [];
  if (!first) return refuseAll(objects, documents[0] as Place);
  second?.place.fail(
    `this ${second.kind} holds a config, and so does the ${first.kind} at ${first.place.at}. Pass one at a time.`,
  );
  first.place.refuseRepeatedKeys();
  return first;
}
