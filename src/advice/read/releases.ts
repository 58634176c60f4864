import { posix, sep } from 'node:path';
import { isWithin } from '../../manifests/folder.ts';
import { isDumped } from '../../manifests/input.ts';
import type { Located } from '../../manifests/manifests.ts';
import type { Unread } from '../../model/snapshot.ts';
import { groupOf } from '../../objects/kinds.ts';
import { isRecord } from '../../wire/json.ts';
import { unreadOf } from '../finding.ts';

/** An object that has a controller install others. */
interface Installer {
  name: string;
  at: string;
  /** What its objects are labelled with. */
  label: string;
  /** The folder of each source in its repository, or undefined for a source that is none. */
  paths: (string | undefined)[];
  /** For the objects of those folders that name none. */
  namespace?: string;
  patchesWebhooks: boolean;
}

function recordsIn(...lists: unknown[]): Record<string, unknown>[] {
  return lists.flat<unknown[]>().filter(isRecord);
}

function valueAt(value: unknown, path: string): unknown {
  return path.split('.').reduce((each, key) => (isRecord(each) ? each[key] : undefined), value);
}

function textAt(value: unknown, path: string): string | undefined {
  const found = valueAt(value, path);
  return typeof found === 'string' ? found : undefined;
}

function ofArgo(spec: unknown): Pick<Installer, 'paths' | 'namespace'> {
  // A source with only a ref lends its values files to another.
  const sources = recordsIn(valueAt(spec, 'source'), valueAt(spec, 'sources')).filter((each) => each.path || !each.ref);
  const paths = sources.map((source) => textAt(source, 'path'));
  return { paths: paths.length > 0 ? paths : [undefined], namespace: textAt(spec, 'destination.namespace') };
}

const SOURCES: Record<string, (spec: unknown) => Pick<Installer, 'paths' | 'namespace'>> = {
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

const ASK_THE_CLUSTER = 'Run `blackstart doctor` on the cluster, or on a dump of it.';

/** What Flux, Argo CD and k3s would install, and whether the input shows it. */
export class Installers {
  readonly #all: Installer[] = [];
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
      this.#all.push({ name: title, at, label, patchesWebhooks: patchesWebhooks(spec), ...sourcesOf(spec) });
    }
  }

  /** Only what Helm has rendered or a cluster holds counts, since people put these labels on their own objects too. */
  #noteContent(object: Located['object']): void {
    const [labels] = recordsIn(valueAt(object, 'metadata.labels'));
    if (!labels || !(isDumped(object) || labels['app.kubernetes.io/managed-by'] === 'Helm')) return;
    for (const key of ['app.kubernetes.io/instance', 'helm.toolkit.fluxcd.io/name', 'kustomize.toolkit.fluxcd.io/name'])
      if (typeof labels[key] === 'string') this.#shown.add(labels[key]);
  }

  /** `withoutNamespace` are the files with objects whose namespace had to be assumed. */
  unread(seen: ReadonlySet<string>, withoutNamespace: readonly string[]): Unread[] {
    // A repository's root is not known, so a path stands for each searched folder that ends in it.
    const foldersOf = (path = '.'): string[] => {
      const ending = posix.join('/', path, '.').replaceAll('/', sep);
      return ending === sep ? [] : [...seen].filter((folder) => folder.endsWith(ending));
    };
    const isAbsent = ({ label, paths }: Installer): boolean =>
      !this.#shown.has(label) && paths.some((path) => foldersOf(path).length === 0);
    const places = ({ namespace, paths }: Installer): boolean =>
      Boolean(namespace) &&
      paths.flatMap(foldersOf).some((folder) => withoutNamespace.some((file) => isWithin(file, folder)));
    return [
      ...unreadOf(
        'Flux, Argo CD or k3s installs charts or folders that are not in the input',
        this.#all.filter(isAbsent),
        `${ASK_THE_CLUSTER} Or render each, a chart with \`helm template\` and its release's name, and add it with -f.`,
      ),
      ...unreadOf(
        'Flux or Argo CD patches a webhook configuration, or gives objects their namespace',
        this.#all.filter((each) => each.patchesWebhooks || places(each)),
        `${ASK_THE_CLUSTER} Or examine what \`flux build kustomization\` or \`argocd app manifests\` prints.`,
      ),
    ];
  }
}
