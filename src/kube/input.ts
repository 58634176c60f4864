import { warn } from '../config/load.ts';
import { messageOf } from '../errors.ts';
import { isRecord } from '../wire/json.ts';
import { type Chart, type Contents, Exclusions, identityOf, searchFolder, statOf } from './folder.ts';
import { type Located, parseAs, readManifestFile, readWebhookConfiguration } from './manifests.ts';
import { type Omission, type Reason, summarise } from './omissions.ts';
import { type Namespaces, Overlays } from './overlays.ts';
import { salvage, textOrNothing } from './salvage.ts';
import { holdsVariables, holdsWebhooks, isDumped, isPatch, isWebhookKind, showsWebhooks } from './signs.ts';

/** The file that an object is from. */
export interface Origin {
  path: string;
  identity: string;
  /** Absent for a file that was named on its own. */
  folder?: Contents;
  namespaces: Namespaces;
}

/** May throw to refuse an object. That ends the reading only if its file was named on its own. */
export type Take = (located: Located, origin: Origin) => void;

/** What the input held besides its objects. */
export interface Survey {
  omissions: Omission[];
  charts: Chart[];
  overlays: Overlays;
  /** The identity of each file that was found and each folder that was searched. */
  seen: Set<string>;
  exclusions: Exclusions;
}

function keyOf({ kind, metadata }: Located['object']): string {
  return `${kind}/${isRecord(metadata) ? metadata.name : ''}`;
}

/** What every whole object of a kind has, and a patch for it mostly lacks. */
function coreOf({ kind, webhooks, spec }: Located['object']): unknown[] | undefined {
  if (isWebhookKind(kind)) return [webhooks ?? []].flat();
  const { selector, ports, clusterIP, externalName } = isRecord(spec) ? spec : ({} as Located['object']);
  if (kind === 'Service') return [ports, clusterIP, externalName].filter(Boolean);
  return ['Deployment', 'DaemonSet', 'StatefulSet'].includes(kind as string) ? [selector].filter(Boolean) : undefined;
}

function isHollow(object: Located['object']): boolean {
  return coreOf(object)?.length === 0 && !isDumped(object) && !isPatch(object);
}

function whyNoManifest(object: Located['object']): Reason | undefined {
  if (isRecord(object.sops) && object.sops.mac) return 'encrypted';
  if (typeof object.kind === 'string' && (object.apiVersion || object.metadata)) return undefined;
  return holdsVariables([object.kind]) ? 'template' : 'foreign';
}

class Reading {
  readonly omissions: Omission[] = [];
  readonly #take: Take;
  readonly #overlays: Overlays;
  readonly #fruitful = new Set<string>();
  /** The keys of the objects that are evidently whole. */
  readonly #filled = new Set<string>();

  constructor(take: Take, overlays: Overlays) {
    this.#take = take;
    this.#overlays = overlays;
  }

  #omit({ object, at }: Located, { path }: Origin, reason: Reason, detail?: string): void {
    this.omissions.push({ path, at, reason, detail, webhook: holdsWebhooks(object) });
  }

  #accept(located: Located, origin: Origin): void {
    const { object } = located;
    if (isPatch(object)) this.#omit(located, origin, 'fragment');
    else {
      this.#take(located, origin);
      this.#fruitful.add(origin.path);
      if (coreOf(object)?.length) this.#filled.add(keyOf(object));
    }
  }

  #offer(located: Located, origin: Origin): void {
    try {
      this.#accept(located, origin);
    } catch (error) {
      if (holdsVariables(located.object)) this.#omit(located, origin, 'template');
      else this.#omit(located, origin, 'invalid', messageOf(error).replace(`${located.at}: `, ''));
    }
  }

  /** Undefined for a file that is kustomize's own. */
  #originOf(path: string, folder?: Contents): Origin | undefined {
    const identity = path === '-' ? path : identityOf(path);
    const role = this.#overlays.roleOf(identity);
    if (role && role !== 'kustomization') this.omissions.push({ path, reason: role });
    return role ? undefined : { path, identity, folder, namespaces: this.#overlays.namespacesOf(identity) };
  }

  async file(path: string): Promise<void> {
    const origin = this.#originOf(path);
    if (origin) for (const located of await readManifestFile(path)) this.#accept(located, origin);
  }

  async folder(folder: Contents): Promise<void> {
    // Only the whole folder tells whether a hollow object is a patch for another.
    const hollow: [Located, Origin][] = [];
    const sort = (located: Located, origin: Origin): void => {
      const reason = whyNoManifest(located.object);
      if (reason) this.#omit(located, origin, reason);
      else if (isHollow(located.object) && !this.#overlays.lists(origin.identity)) hollow.push([located, origin]);
      else this.#offer(located, origin);
    };
    for (const origin of folder.files.flatMap((path) => this.#originOf(path, folder) ?? []))
      for (const omission of await salvage(origin.path, (located) => sort(located, origin)))
        this.omissions.push(omission);
    for (const [located, origin] of hollow)
      if (this.#filled.has(keyOf(located.object))) this.omissions.push({ path: origin.path, reason: 'fragment' });
      else this.#offer(located, origin);

    for (const omission of folder.omissions) this.omissions.push(omission);
    for (const { path } of folder.charts) this.omissions.push({ path, reason: 'chart' });
    for (const path of folder.templates)
      this.omissions.push({ path, at: `${path}:1`, reason: 'template', webhook: showsWebhooks(textOrNothing(path)) });
  }

  finish(): Omission[] {
    return this.omissions.map((omission) => ({ ...omission, partly: this.#fruitful.has(omission.path) }));
  }
}

/** Each path is a file, a folder to search, or `-` for standard input. No object is held once `take` has had it. */
export async function readInput(
  paths: readonly string[],
  take: Take,
  exclude: readonly string[] = [],
): Promise<Survey> {
  const exclusions = new Exclusions(exclude);
  const sources = paths.map((path) =>
    path !== '-' && statOf(path)?.isDirectory() ? searchFolder(path, exclusions) : path,
  );
  const folders = sources.filter((source) => typeof source !== 'string');
  const files = sources.flatMap((source) => (typeof source === 'string' ? source : source.files));
  const overlays = new Overlays(files.filter((file) => file !== '-'));
  const reading = new Reading(take, overlays);
  for (const source of sources) {
    if (typeof source !== 'string') await reading.folder(source);
    // A kustomization that is named on its own is an error too, if it is broken.
    else if (overlays.roleOf(identityOf(source)) === 'kustomization') Array.from(await readManifestFile(source));
    else await reading.file(source);
  }
  const unmatched = exclusions.unmatched.map((each): Omission => ({ path: `--exclude ${each}`, reason: 'unmatched' }));
  return {
    omissions: [...reading.finish(), ...unmatched],
    charts: folders.flatMap(({ charts }) => charts),
    overlays,
    seen: new Set([...files.map(identityOf), ...folders.flatMap((each) => [...each.folders])]),
    exclusions,
  };
}

/** Warns of what it skips. */
export async function readManifests(paths: readonly string[]): Promise<Located[]> {
  const manifests: Located[] = [];
  const { omissions } = await readInput(paths, (located, { folder }) => {
    if (folder) readWebhookConfiguration(located);
    if (folder && located.object.kind === 'Namespace') parseAs('namespaces', located);
    manifests.push(located);
  });
  for (const { what, reason } of summarise(omissions)) warn(`skipped ${what}: ${reason}`);
  return manifests;
}
