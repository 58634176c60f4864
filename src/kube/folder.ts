import { readdirSync, realpathSync, type Stats, statSync } from 'node:fs';
import { dirname, join, resolve, sep } from 'node:path';
import ignore from 'ignore';
import { codeOf, messageOf } from '../errors.ts';
import type { Omission } from './omissions.ts';

export const KUSTOMIZATION_NAMES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
const MANIFEST = /\.(ya?ml|json)$/i;
const TEMPLATE = /\.((ya?ml|json)\.(j2|jinja2?|tpl|tmpl|gotmpl|tftpl|template|erb|in|envsubst)|jsonnet)$/i;

const PLAIN_WORDS: Record<string, string> = {
  ENOENT: 'a link to nothing',
  ELOOP: 'a link that loops',
  EACCES: 'permission denied',
};

/** The same for every spelling of a path, and for every link to it. */
export function identityOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return resolve(path);
  }
}

export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

/** Undefined for whatever cannot be reached. */
export function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}

/** The patterns of `--exclude`, which are read as the lines of a .gitignore. */
export class Exclusions {
  readonly #all;
  readonly #unmatched;
  readonly #left = new Set<string>();

  constructor(patterns: readonly string[]) {
    // Shells complete a path to `./name`, which git would never match.
    const matcher = (...lines: string[]): ignore.Ignore =>
      ignore({ ignorecase: false, allowRelativePaths: true }).add(
        lines.map((line) => line.replace(/^(!?)\.\//, '$1/')),
      );
    this.#all = matcher(...patterns);
    this.#unmatched = new Map(patterns.map((pattern) => [pattern, matcher(pattern.replace(/^!/, ''))]));
  }

  /** `relative` is the path from the searched folder, and ends in a slash for a folder. */
  excludes(path: string, relative: string): boolean {
    for (const [pattern, matcher] of this.#unmatched) if (matcher.ignores(relative)) this.#unmatched.delete(pattern);
    const excluded = this.#all.ignores(relative);
    if (excluded) this.#left.add(identityOf(path));
    return excluded;
  }

  /** Whether a search has left this out, or a folder above it. */
  hasLeftOut(identity: string): boolean {
    return this.#left.has(identity) || (dirname(identity) !== identity && this.hasLeftOut(dirname(identity)));
  }

  get unmatched(): string[] {
    return [...this.#unmatched.keys()];
  }
}

export interface Chart {
  path: string;
  /** Those of its subcharts too. */
  files: string[];
}

export interface Contents {
  /** What may hold manifests, by its name, and kustomizations. */
  files: string[];
  templates: string[];
  charts: Chart[];
  /** The identity of each folder that was searched. */
  folders: Set<string>;
  omissions: Omission[];
}

interface Entry {
  path: string;
  name: string;
  relative: string;
  chart?: Chart;
}

class Search {
  readonly contents: Contents = { files: [], templates: [], charts: [], folders: new Set(), omissions: [] };
  readonly #exclusions: Exclusions;
  /** Followed last, so that a folder goes by its own name where it has one. */
  readonly #links: Entry[] = [];

  constructor(root: string, exclusions: Exclusions) {
    this.#exclusions = exclusions;
    this.#enter({ path: root, name: '', relative: '' });
    for (const link of this.#links)
      if (isWithin(identityOf(dirname(link.path)), identityOf(link.path))) this.#fail(link, { code: 'ELOOP' });
      else if (!exclusions.hasLeftOut(identityOf(link.path))) this.#enter(link);
  }

  #fail({ path }: Entry, error: unknown): void {
    const detail = PLAIN_WORDS[codeOf(error) ?? ''] ?? messageOf(error);
    // What is there but may not be opened can hold anything.
    const hidden = codeOf(error) === 'EACCES' && { at: `${path}:1`, webhook: true };
    this.contents.omissions.push({ path, reason: 'unreadable', detail, ...hidden });
  }

  #enter(folder: Entry): void {
    const identity = identityOf(folder.path);
    if (this.contents.folders.has(identity)) return;
    try {
      const entries = readdirSync(folder.path, { withFileTypes: true }).sort((a, b) => (a.name < b.name ? -1 : 1));
      this.contents.folders.add(identity);
      let { chart } = folder;
      if (!chart && entries.some(({ name }) => name === 'Chart.yaml')) {
        chart = { path: folder.path, files: [] };
        this.contents.charts.push(chart);
      }
      for (const each of entries) {
        const { name } = each;
        const entry = { path: join(folder.path, name), name, relative: folder.relative + name, chart };
        if (name !== '.git') this.#visit(entry, each.isSymbolicLink());
      }
    } catch (error) {
      this.#fail(folder, error);
    }
  }

  #visit(entry: Entry, isLink: boolean): void {
    const { path, name, chart } = entry;
    const isFolder = statOf(path)?.isDirectory();
    const relative = isFolder ? `${entry.relative}/` : entry.relative;
    if (this.#exclusions.excludes(path, relative)) this.contents.omissions.push({ path, reason: 'excluded' });
    else if (name.startsWith('.') || name === 'node_modules') {
      if (!chart && (isFolder || MANIFEST.test(name))) this.contents.omissions.push({ path, reason: 'unsearched' });
    } else if (!isFolder) this.#take(entry);
    else if (isLink) this.#links.push({ ...entry, relative });
    else this.#enter({ ...entry, relative });
  }

  #listFor({ name, chart }: Entry): string[] | undefined {
    if (chart) return chart.files;
    if (MANIFEST.test(name) || KUSTOMIZATION_NAMES.includes(name)) return this.contents.files;
    return TEMPLATE.test(name) ? this.contents.templates : undefined;
  }

  #take(entry: Entry): void {
    const list = this.#listFor(entry);
    try {
      // Reading a FIFO or a device might never end.
      if (statSync(entry.path).isFile()) list?.push(entry.path);
      else if (list) this.#fail(entry, 'not a regular file');
    } catch (error) {
      this.#fail(entry, error);
    }
  }
}

/** Sorts a folder's files by their names alone. Nothing in the folder makes it throw. */
export function searchFolder(root: string, exclusions: Exclusions): Contents {
  return new Search(root, exclusions).contents;
}
