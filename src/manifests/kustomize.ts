import { dirname, join, resolve } from 'node:path';
import { unique } from '../collections.ts';
import { readText, textOrNothing } from './files.ts';
import { identityOf, KUSTOMIZATION_NAMES, statOf } from './folder.ts';
import { type Fields, parseManifests } from './manifests.ts';

/** As much as can be told without building it. Its paths, other than its own, are identities. */
export interface Kustomization {
  path: string;
  broken: boolean;
  namespace?: string;
  /** The files and folders that it builds on, its components last. */
  includes: string[];
  components: string[];
  /** The other files that it names, such as patches. None of them is a manifest. */
  inputs: string[];
  /** It takes objects from a URL or a chart. */
  pulls: boolean;
  helm: boolean;
  /** The text of all by which it patches, transforms or renames objects. */
  changes: string;
}

function stringsIn(value: unknown): string[] {
  if (typeof value === 'object') return Object.values(value ?? {}).flatMap(stringsIn);
  return typeof value === 'string' && value ? [value] : [];
}

function describe(path: string, fields: Fields, broken = false): Kustomization {
  const { resources, bases, components, namespace, ...rest } = fields;
  const locate = (entry: string): string => identityOf(resolve(identityOf(dirname(path)), entry));
  const isRemote = (entry: string): boolean =>
    /^[\w+]+:|^\w+@|^[\w-]+(\.[\w-]+)+\//.test(entry) && !statOf(locate(entry));
  const local = (...lists: unknown[]) => stringsIn(lists).flatMap((entry) => (isRemote(entry) ? [] : locate(entry)));
  const withFiles = (value: unknown): string =>
    stringsIn(value)
      .map((entry) => `${entry}\n${textOrNothing(locate(entry))}`)
      .join('\n');
  const changing = Object.entries(rest).filter(([key]) =>
    /^(patches.*|replacements|transformers|name(Prefix|Suffix))$/.test(key),
  );
  const helm =
    stringsIn([rest.helmCharts, rest.helmChartInflationGenerator]).length > 0 ||
    withFiles(rest.generators).includes('HelmChartInflationGenerator');
  return {
    path,
    broken,
    namespace: stringsIn(namespace)[0],
    includes: local(resources, bases, components),
    components: local(components),
    // A generator may give a file a key, as in `key=path`.
    inputs: stringsIn(rest)
      .map((entry) => locate(entry.replace(/^[^=]*=/, '')))
      .filter((file) => statOf(file)?.isFile()),
    pulls: helm || stringsIn([resources, bases, components]).some(isRemote),
    helm,
    changes: withFiles(changing.map(([, value]) => value)),
  };
}

/** Undefined if the file holds something else under that name, such as Flux's Kustomization. */
function readKustomization(path: string): Kustomization | undefined {
  try {
    const { object = {} } = parseManifests(readText(path, 'the kustomization'), path)[0] ?? {};
    return String(object.apiVersion ?? 'kustomize.config.').startsWith('kustomize.config.')
      ? describe(path, object)
      : undefined;
  } catch {
    return describe(path, {}, true);
  }
}

/** How the kustomizations among some files build on each other, and what they make of the other files. */
export class Kustomizations {
  /** By the identity of their folders. */
  readonly all = new Map<string, Kustomization>();
  /** Those that no other builds on, which are the ones that get built. */
  readonly tops: Kustomization[];
  readonly roles = new Map<string, 'kustomization' | 'patch'>();
  /** Where the builds that list a file put its objects. Undefined leaves them where they are. */
  readonly namespaces = new Map<string, Set<string | undefined>>();

  constructor(files: readonly string[]) {
    const given = new Set(files.map(identityOf));
    // A patch may be given without its kustomization, which is then beside it or one folder up.
    const folders = unique(files.flatMap((file) => [dirname(file), join(dirname(file), '..')]));
    for (const path of folders.flatMap((folder) => KUSTOMIZATION_NAMES.map((name) => join(folder, name)))) {
      const [folder, each] = [identityOf(dirname(path)), statOf(path)?.isFile() && readKustomization(path)];
      if (each && !this.all.has(folder) && [identityOf(path), ...each.inputs].some((file) => given.has(file)))
        this.all.set(folder, each);
    }
    const all = [...this.all.values()];
    const listed = new Set(all.flatMap(({ includes }) => includes));
    for (const file of all.flatMap(({ inputs }) => inputs)) if (!listed.has(file)) this.roles.set(file, 'patch');
    for (const { path } of all) this.roles.set(identityOf(path), 'kustomization');
    const roots = [...this.all].filter(([folder]) => !listed.has(folder)).map(([, each]) => each);
    // A cycle has no top.
    const reached = new Set(roots.flatMap((top) => this.treeOf(top)));
    this.tops = [...roots, ...all.filter((each) => !reached.has(each))];
    for (const top of this.tops) this.#spread(identityOf(dirname(top.path)), undefined);
  }

  /** A kustomization and all that it builds on. */
  treeOf(top: Kustomization): Kustomization[] {
    const reached = new Set([top]);
    for (const each of reached) for (const folder of each.includes) reached.add(this.all.get(folder) ?? each);
    return [...reached];
  }

  /** The outermost `namespace` wins, even over one that an object names. A component's applies to all beside it. */
  #spread(identity: string, outer: string | undefined): void {
    const seen = this.namespaces.get(identity) ?? new Set();
    if (seen.has(outer)) return;
    this.namespaces.set(identity, seen.add(outer));
    const { namespace, includes = [], components = [] } = this.all.get(identity) ?? {};
    const inner = outer ?? namespace ?? components.map((each) => this.all.get(each)?.namespace).findLast(Boolean);
    for (const each of includes) this.#spread(each, inner);
  }
}
