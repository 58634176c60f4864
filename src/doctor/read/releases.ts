import { posix, sep } from 'node:path';
import { isWithin } from '../../kube/folder.ts';
import { groupOf } from '../../kube/kinds.ts';
import { recordsIn } from '../../kube/kustomization.ts';
import type { Located } from '../../kube/manifests.ts';
import { someOf } from '../../kube/omissions.ts';
import { isDumped } from '../../kube/signs.ts';
import { isRecord } from '../../wire/json.ts';
import type { Unread } from '../snapshot.ts';

/** An object that has a controller install others. */
interface Release {
  title: string;
  at: string;
  /** What its objects are labelled with. */
  name: string;
  /** The folder of each source in its repository, or undefined for a source that is none. */
  paths: (string | undefined)[];
  /** For the objects of those folders that name none. */
  namespace?: string;
  patchesWebhooks: boolean;
}

function valueAt(value: unknown, path: string): unknown {
  return path.split('.').reduce((each, key) => (isRecord(each) ? each[key] : undefined), value);
}

function textAt(value: unknown, path: string): string | undefined {
  const found = valueAt(value, path);
  return typeof found === 'string' ? found : undefined;
}

function ofArgo(spec: unknown): Pick<Release, 'paths' | 'namespace'> {
  // A source with only a ref lends its values files to another.
  const sources = recordsIn(valueAt(spec, 'source'), valueAt(spec, 'sources')).filter((each) => each.path || !each.ref);
  const paths = sources.map((source) => textAt(source, 'path'));
  return { paths: paths.length > 0 ? paths : [undefined], namespace: textAt(spec, 'destination.namespace') };
}

const SOURCES: Record<string, (spec: unknown) => Pick<Release, 'paths' | 'namespace'>> = {
  'helm.toolkit.fluxcd.io/HelmRelease': (spec) => ({
    paths: [
      textAt(spec, 'chart.spec.sourceRef.kind') === 'GitRepository' ? textAt(spec, 'chart.spec.chart') : undefined,
    ],
  }),
  'kustomize.toolkit.fluxcd.io/Kustomization': (spec) => ({
    paths: valueAt(spec, 'sourceRef') ? [textAt(spec, 'path')] : [],
    namespace: textAt(spec, 'targetNamespace'),
  }),
  'helm.cattle.io/HelmChart': () => ({ paths: [undefined] }),
  'argoproj.io/Application': ofArgo,
  'argoproj.io/ApplicationSet': (spec) => ofArgo(valueAt(spec, 'template.spec')),
};

/** For text that cannot be parsed. */
export function showsRelease(text: string): boolean {
  return /^kind: *["']?(HelmRelease|HelmChart|Application|ApplicationSet)\b/m.test(text);
}

function patchesWebhooks(spec: unknown): boolean {
  return recordsIn(valueAt(spec, 'patches'), valueAt(spec, 'source.kustomize.patches')).some((each) =>
    (textAt(each, 'target.kind') ?? textAt(each, 'patch'))?.includes('WebhookConfiguration'),
  );
}

/** A repository's root is not known, so a path stands for each searched folder that ends in it. */
function foldersFinder(seen: ReadonlySet<string>): (path: string | undefined) => string[] {
  return (path = '.') => {
    const ending = posix.join('/', path, '.').replaceAll('/', sep);
    return ending === sep ? [] : [...seen].filter((folder) => folder.endsWith(ending));
  };
}

function unreadOf(releases: readonly Release[], what: string, fix: string): Unread[] {
  return releases
    .slice(0, 1)
    .map(({ at }) => ({ what: `${what}: ${someOf(releases.map(({ title }) => title))}`, fix, at }));
}

const ASK_THE_CLUSTER = 'Run `blackstart doctor` on the cluster, or on a dump of it.';

/** What Flux, Argo CD and k3s would install, and whether the input shows it. */
export class Releases {
  readonly #all: Release[] = [];
  readonly #shown = new Set<string | undefined>();

  note({ object, at }: Located, namespace?: string): void {
    const { kind, apiVersion, metadata, spec } = object;
    const sourcesOf = typeof apiVersion === 'string' ? SOURCES[`${groupOf(apiVersion)}/${kind}`] : undefined;
    if (!sourcesOf) this.#noteContent(object);
    else if (!isDumped(object)) {
      const name = textAt(metadata, 'name') ?? '';
      const home = namespace ?? textAt(metadata, 'namespace');
      const title = `${kind} ${home ? `${home}/` : ''}${name}`;
      const label = textAt(spec, 'releaseName') ?? name;
      this.#all.push({ title, at, name: label, patchesWebhooks: patchesWebhooks(spec), ...sourcesOf(spec) });
    }
  }

  /** Only what Helm has rendered or a cluster holds counts, since people put these labels on their own objects too. */
  #noteContent(object: Located['object']): void {
    const [labels] = recordsIn(valueAt(object, 'metadata.labels'));
    if (!labels || !(isDumped(object) || labels['app.kubernetes.io/managed-by'] === 'Helm')) return;
    for (const key of ['app.kubernetes.io/instance', 'helm.toolkit.fluxcd.io/name', 'kustomize.toolkit.fluxcd.io/name'])
      if (typeof labels[key] === 'string') this.#shown.add(labels[key]);
  }

  /** `homeless` are the files with objects whose namespace had to be assumed. */
  unread(seen: ReadonlySet<string>, homeless: readonly string[]): Unread[] {
    const foldersOf = foldersFinder(seen);
    const isAbsent = ({ name, paths }: Release): boolean =>
      !this.#shown.has(name) && paths.some((path) => foldersOf(path).length === 0);
    const places = ({ namespace, paths }: Release): boolean =>
      Boolean(namespace) && paths.flatMap(foldersOf).some((folder) => homeless.some((file) => isWithin(file, folder)));
    return [
      ...unreadOf(
        this.#all.filter(isAbsent),
        'Flux, Argo CD or k3s installs charts or folders that are not in the input',
        `${ASK_THE_CLUSTER} Or render each, a chart with \`helm template\` and its release's name, and add it with -f.`,
      ),
      ...unreadOf(
        this.#all.filter((each) => each.patchesWebhooks || places(each)),
        'Flux or Argo CD patches a webhook configuration, or gives objects their namespace',
        `${ASK_THE_CLUSTER} Or examine what \`flux build kustomization\` or \`argocd app manifests\` prints.`,
      ),
    ];
  }
}
