import { basename, dirname, join } from 'node:path';
import { identityOf, KUSTOMIZATION_NAMES, statOf } from './folder.ts';
import { type Kustomization, readKustomization } from './kustomization.ts';

/** A kustomization may leave a file's objects where they are, which is `undefined`. */
export type Namespaces = readonly (string | undefined)[];

function kustomizationsIn(folder: string): string[] {
  return KUSTOMIZATION_NAMES.map((name) => join(folder, name)).filter((path) => statOf(path)?.isFile());
}

/** How the kustomizations among some files build on each other, and what they make of the other files. */
export class Overlays {
  /** Those that no other builds on, which are the ones that get built. */
  readonly tops: Kustomization[];
  /** By the identity of their folders. */
  readonly #all = new Map<string, Kustomization>();
  readonly #roles = new Map<string, 'kustomization' | 'patch' | 'ingredient'>();
  readonly #namespaces = new Map<string, Set<string | undefined>>();

  constructor(files: readonly string[]) {
    for (const path of files) if (KUSTOMIZATION_NAMES.includes(basename(path))) this.#add(readKustomization(path));
    this.#addOwners(files);
    const { all } = this;
    for (const { ingredients, patches } of all) {
      for (const file of ingredients) this.#roles.set(file, 'ingredient');
      for (const file of patches) this.#roles.set(file, 'patch');
    }
    const listed = new Set(all.flatMap(({ resources, components }) => [...resources, ...components]));
    for (const file of listed) this.#roles.delete(file);
    for (const { path } of all) this.#roles.set(identityOf(path), 'kustomization');

    this.tops = [...this.#all].filter(([folder]) => !listed.has(folder)).map(([, each]) => each);
    // A cycle has no top.
    const reached = new Set(this.tops.flatMap((top) => this.treeOf(top)));
    this.tops.push(...all.filter((each) => !reached.has(each)));
    for (const top of this.tops) this.#spread(identityOf(dirname(top.path)), undefined);
  }

  get all(): Kustomization[] {
    return [...this.#all.values()];
  }

  #add(kustomization: Kustomization | undefined): void {
    if (kustomization) this.#all.set(identityOf(dirname(kustomization.path)), kustomization);
  }

  /** A patch may be given without its kustomization, which is then beside it or one folder up. */
  #addOwners(files: readonly string[]): void {
    const given = new Set(files.map(identityOf));
    for (const folder of new Set(files.flatMap((file) => [dirname(file), join(dirname(file), '..')]))) {
      if (this.#all.has(identityOf(folder))) continue;
      for (const owner of kustomizationsIn(folder).map(readKustomization))
        if (owner?.patches.some((patch) => given.has(patch))) this.#add(owner);
    }
  }

  /** The outermost `namespace` wins, even over one that an object names. */
  #spread(identity: string, outer: string | undefined): void {
    const seen = this.#namespaces.get(identity) ?? new Set();
    if (seen.has(outer)) return;
    this.#namespaces.set(identity, seen.add(outer));
    const layers = this.#reach(this.#all.get(identity), ({ components }) => components);
    const namespace = outer ?? layers[0]?.namespace ?? layers.findLast((layer) => layer.namespace)?.namespace;
    for (const { resources } of layers) for (const resource of resources) this.#spread(resource, namespace);
  }

  #reach(start: Kustomization | undefined, next: (from: Kustomization) => string[]): Kustomization[] {
    const reached = new Set(start ? [start] : []);
    for (const each of reached) for (const folder of next(each)) reached.add(this.#all.get(folder) ?? each);
    return [...reached];
  }

  /** A kustomization and its components, which all act on the same objects. */
  layersOf(kustomization: Kustomization): Kustomization[] {
    return this.#reach(kustomization, ({ components }) => components);
  }

  /** A kustomization and all that it builds on. */
  treeOf(kustomization: Kustomization): Kustomization[] {
    return this.#reach(kustomization, ({ resources, components }) => [...resources, ...components]);
  }

  /** All that a build reads objects from, other than the kustomizations here. */
  leavesOf(kustomization: Kustomization): string[] {
    return this.treeOf(kustomization)
      .flatMap(({ resources, components }) => [...resources, ...components])
      .filter((identity) => !this.#all.has(identity));
  }

  /** Undefined for a file that may hold manifests. */
  roleOf(identity: string): 'kustomization' | 'patch' | 'ingredient' | undefined {
    return this.#roles.get(identity);
  }

  /** Whether a build takes a file's objects as whole ones. */
  lists(identity: string): boolean {
    return this.#namespaces.has(identity);
  }

  /** Where the builds that list a file put its objects. */
  namespacesOf(identity: string): Namespaces {
    return [...(this.#namespaces.get(identity) ?? [undefined])];
  }
}
