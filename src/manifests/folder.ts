import { readdirSync, realpathSync, type Stats, statSync } from 'node:fs';
import { dirname, join, resolve, sep } from 'node:path';
import ignore from 'ignore';
import { codeOf, messageOf, orNothing } from '../errors.ts';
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
  return orNothing(() => realpathSync.native(path)) ?? resolve(path);
}

export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

/** Undefined for whatever cannot be reached. */
export function statOf(path: string): Stats | undefined {
  return orNothing(() => statSync(path));
}

/** The patterns of `--exclude`, which are read as the lines of a .gitignore. */
export class Exclusions {
  readonly #all;
  readonly #unmatched;
  readonly #left = new Set<string>();

  constructor(patterns: readonly string[]) {
    // Shells complete a path to `./name`, which git would never match.
    const fromTop = (line: string): string => line.replace(/^(!?)\.\//, '$1/');
    const matcher = (...lines: string[]) =>
      ignore({ ignorecase: false, allowRelativePaths: true }).add(lines.map(fromTop));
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

interface FolderEntry {
  path: string;
  name: string;
  relative: string;
  chart?: Chart;
}

function unreadable({ path }: FolderEntry, error: unknown): Omission {
  // What is there but may not be opened can hold anything.
  const hidden = codeOf(error) === 'EACCES' && { at: `${path}:1`, webhook: true };
  return { path, reason: 'unreadable', detail: PLAIN_WORDS[codeOf(error) ?? ''] ?? messageOf(error), ...hidden };
}

function addFile(entry: FolderEntry, { files, templates, omissions }: Contents): void {
  const { path, name, chart } = entry;
  const isManifest = MANIFEST.test(name) || KUSTOMIZATION_NAMES.includes(name);
  const list = chart?.files ?? (isManifest ? files : TEMPLATE.test(name) ? templates : undefined);
  try {
    // Reading a FIFO or a device might never end.
    if (statSync(path).isFile()) list?.push(path);
    else if (list) omissions.push(unreadable(entry, 'not a regular file'));
  } catch (error) {
    omissions.push(unreadable(entry, error));
  }
}

/** Sorts a folder's files by their names alone. Nothing in the folder makes it throw. */
export function searchFolder(root: string, exclusions: Exclusions): Contents {
  const contents: Contents = { files: [], templates: [], charts: [], folders: new Set(), omissions: [] };
  const { charts, folders, omissions } = contents;
  /** Followed last, so that a folder goes by its own name where it has one. */
  const links: FolderEntry[] = [];

  function passOver({ path, name, chart }: FolderEntry, isFolder = false): void {
    if (!chart && (isFolder || MANIFEST.test(name))) omissions.push({ path, reason: 'unsearched' });
  }

  function visit(entry: FolderEntry, isLink: boolean): void {
    const { path, name } = entry;
    const isFolder = statOf(path)?.isDirectory();
    const relative = isFolder ? `${entry.relative}/` : entry.relative;
    if (exclusions.excludes(path, relative)) omissions.push({ path, reason: 'excluded' });
    else if (name.startsWith('.') || name === 'node_modules') passOver(entry, isFolder);
    else if (!isFolder) addFile(entry, contents);
    else if (isLink) links.push({ ...entry, relative });
    else search({ ...entry, relative });
  }

  function search(folder: FolderEntry): void {
    if (folders.has(identityOf(folder.path))) return;
    try {
      const entries = readdirSync(folder.path, { withFileTypes: true }).sort((a, b) => (a.name < b.name ? -1 : 1));
      folders.add(identityOf(folder.path));
      const isChart = !folder.chart && entries.some(({ name }) => name === 'Chart.yaml');
      if (isChart) charts.push({ path: folder.path, files: [] });
      const chart = isChart ? charts.at(-1) : folder.chart;
      for (const each of entries.filter(({ name }) => name !== '.git')) {
        const { name } = each;
        visit({ path: join(folder.path, name), name, relative: folder.relative + name, chart }, each.isSymbolicLink());
      }
    } catch (error) {
      omissions.push(unreadable(folder, error));
    }
  }

  search({ path: root, name: '', relative: '' });
  for (const link of links)
    if (isWithin(identityOf(dirname(link.path)), identityOf(link.path)))
      omissions.push(unreadable(link, { code: 'ELOOP' }));
    else if (!exclusions.hasLeftOut(identityOf(link.path))) search(link);
  return contents;
}
