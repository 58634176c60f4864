import { messageOf, warn } from '../errors.ts';
import { groupOf } from '../objects/kinds.ts';
import { isBuiltInGroup } from '../objects/scope.ts';
import { isRecord } from '../wire/json.ts';
import { textOrNothing } from './files.ts';
import { type Chart, type Contents, Exclusions, identityOf, searchFolder, statOf } from './folder.ts';
import { Kustomizations } from './kustomize.ts';
import {
  type Fields,
  type Located,
  parseAs,
  readManifestFile,
  readWebhookConfiguration,
  type SkipDocument,
} from './manifests.ts';
import { type Omission, type Reason, showsVariables, showsWebhooks, summarise } from './omissions.ts';
import { ManifestError } from './source.ts';

/** The file that an object is from. */
export interface Origin {
  path: string;
  identity: string;
  /** Absent for a file that was named on its own. */
  folder?: Contents;
  /** Those that kustomizations give its objects. Undefined leaves them where they are. */
  namespaces: readonly (string | undefined)[];
}

/** May throw to refuse an object. That ends the reading only if its file was named on its own. */
type Take = (located: Located, origin: Origin) => void;

/** What the input held besides its objects. */
export interface InputSurvey {
  omissions: Omission[];
  charts: Chart[];
  kustomizations: Kustomizations;
  /** The identity of each file that was found and each folder that was searched. */
  seen: Set<string>;
  exclusions: Exclusions;
}

export function isDumped({ metadata }: Fields): boolean {
  return isRecord(metadata) && Boolean(metadata.uid);
}

/** Whether it holds a directive of strategic merge patches. Other kinds may carry patches, as a HelmRelease does. */
function isPatch(object: Fields): boolean {
  const isBuiltIn = isBuiltInGroup(groupOf(String(object.apiVersion))) && object.kind !== 'CustomResourceDefinition';
  if (!isBuiltIn || isDumped(object)) return '$patch' in object;
  return /[{,]"\$(patch"|retainKeys"|setElementOrder\/|deleteFromPrimitiveList\/)/.test(JSON.stringify(object));
}

/** Whether it has what every whole object of its kind has, and a patch mostly lacks. Undefined for other kinds. */
function isWhole({ kind, webhooks, spec }: Fields): boolean | undefined {
  if (String(kind).endsWith('WebhookConfiguration')) return [webhooks ?? []].flat().length > 0;
  const { selector, ports, clusterIP, externalName } = isRecord(spec) ? spec : ({} as Fields);
  if (kind === 'Service') return Boolean(ports || clusterIP || externalName);
  return ['Deployment', 'DaemonSet', 'StatefulSet'].includes(kind as string) ? Boolean(selector) : undefined;
}

function whyNoManifest(object: Fields): Reason | undefined {
  if (isRecord(object.sops) && object.sops.mac) return 'encrypted';
  if (typeof object.kind === 'string' && (object.apiVersion || object.metadata)) return undefined;
  return showsVariables(object.kind) ? 'template' : 'foreign';
}

function unparsed(path: string, { at, reason: detail }: ManifestError, text: string): Omission {
  const webhook = showsWebhooks(text);
  if (showsVariables(text)) return { path, at, webhook, reason: 'template' };
  return webhook || /\bapiVersion\b/.test(text)
    ? { path, at, webhook, reason: 'malformed', detail }
    : { path, at, reason: 'foreign' };
}

const keyOf = ({ kind, metadata }: Fields): string => `${kind}/${isRecord(metadata) ? metadata.name : ''}`;
const reasonOf = (error: unknown): string => (error instanceof ManifestError ? error.reason : messageOf(error));

/** Gets each document that is not taken, such as a chart's values. */
type PassOver = (located: Located) => void;

class InputReader {
  readonly omissions: Omission[] = [];
  /** The files of which some object was taken. */
  readonly used = new Set<string>();
  readonly #wholeObjects = new Set<string>();
  readonly #take: Take;
  readonly #passOver: PassOver;
  readonly #kustomizations: Kustomizations;

  constructor(take: Take, passOver: PassOver, kustomizations: Kustomizations) {
    this.#take = take;
    this.#passOver = passOver;
    this.#kustomizations = kustomizations;
  }

  async file(path: string): Promise<void> {
    const origin = this.#originOf(path);
    // A kustomization that is named on its own must be valid too.
    if (!origin && this.#kustomizations.roles.get(identityOf(path)) === 'patch') return;
    for (const located of await readManifestFile(path)) if (origin) this.#accept(located, origin);
  }

  async folder(folder: Contents): Promise<void> {
    // Only the whole folder tells whether an incomplete object is a patch for another.
    const incomplete: [Located, Origin][] = [];
    for (const origin of folder.files.flatMap((path) => this.#originOf(path, folder) ?? []))
      await this.#search(origin, (located) => incomplete.push([located, origin]));
    for (const [located, origin] of incomplete)
      if (this.#wholeObjects.has(keyOf(located.object))) this.omissions.push({ path: origin.path, reason: 'fragment' });
      else this.#offer(located, origin);
    for (const omission of folder.omissions) this.omissions.push(omission);
    for (const { path } of folder.charts) this.omissions.push({ path, reason: 'chart' });
    for (const path of folder.templates)
      this.omissions.push({ path, at: `${path}:1`, reason: 'template', webhook: showsWebhooks(textOrNothing(path)) });
  }

  async #search(origin: Origin, defer: (located: Located) => void): Promise<void> {
    const { path, identity } = origin;
    const skip: SkipDocument = (error, text) => this.omissions.push(unparsed(path, error, text));
    try {
      for (const located of await readManifestFile(path, skip)) {
        const { object } = located;
        const reason = whyNoManifest(object);
        if (reason) this.#omit(located, origin, reason);
        else if (isWhole(object) !== false || isDumped(object) || this.#kustomizations.namespaces.has(identity))
          this.#offer(located, origin);
        else defer(located);
      }
    } catch (error) {
      // A file that cannot be opened, or is past a limit, may hold anything.
      this.omissions.push({ path, reason: 'unreadable', detail: reasonOf(error), at: `${path}:1`, webhook: true });
    }
  }

  #omit(located: Located, { path }: Origin, reason: Reason, detail?: string): void {
    this.#passOver(located);
    const { object, at } = located;
    const { kind, webhooks, items } = object;
    const webhook = showsWebhooks(`kind: ${kind}\n${JSON.stringify({ webhooks, items })}`);
    this.omissions.push({ path, at, reason, detail, webhook });
  }

  #accept(located: Located, origin: Origin): void {
    if (isPatch(located.object)) this.#omit(located, origin, 'fragment');
    else {
      this.#take(located, origin);
      this.used.add(origin.path);
      if (isWhole(located.object)) this.#wholeObjects.add(keyOf(located.object));
    }
  }

  #offer(located: Located, origin: Origin): void {
    try {
      this.#accept(located, origin);
    } catch (error) {
      if (showsVariables(located.object)) this.#omit(located, origin, 'template');
      else this.#omit(located, origin, 'invalid', reasonOf(error));
    }
  }

  /** Undefined for a file that is kustomize's own. */
  #originOf(path: string, folder?: Contents): Origin | undefined {
    const identity = path === '-' ? path : identityOf(path);
    const { roles, namespaces } = this.#kustomizations;
    if (roles.get(identity) === 'patch') this.omissions.push({ path, reason: 'patch' });
    return roles.has(identity)
      ? undefined
      : { path, identity, folder, namespaces: [...(namespaces.get(identity) ?? [undefined])] };
  }
}

/** Each path is a file, a folder to search, or `-` for standard input. No object is held once `take` has had it. */
export async function readInput(
  paths: readonly string[],
  take: Take,
  exclude: string[] = [],
  passOver: PassOver = () => undefined,
): Promise<InputSurvey> {
  const exclusions = new Exclusions(exclude);
  const sources = paths.map((path) =>
    path !== '-' && statOf(path)?.isDirectory() ? searchFolder(path, exclusions) : path,
  );
  const folders = sources.filter((source) => typeof source !== 'string');
  const files = sources.flatMap((source) => (typeof source === 'string' ? source : source.files));
  const kustomizations = new Kustomizations(files.filter((file) => file !== '-'));
  const reader = new InputReader(take, passOver, kustomizations);
  for (const source of sources) await (typeof source === 'string' ? reader.file(source) : reader.folder(source));
  const unmatched = exclusions.unmatched.map((each): Omission => ({ path: `--exclude ${each}`, reason: 'unmatched' }));
  return {
    omissions: [...reader.omissions.map((each) => ({ ...each, partly: reader.used.has(each.path) })), ...unmatched],
    charts: folders.flatMap(({ charts }) => charts),
    kustomizations,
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
