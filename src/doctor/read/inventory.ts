import { isDeepStrictEqual } from 'node:util';
import { UserError } from '../../errors.ts';
import type { Configuration } from '../../kube/configurations.ts';
import type { Origin } from '../../kube/input.ts';
import { groupOf, isNamespaced, KINDS } from '../../kube/kinds.ts';
import { type Located, parseAs, readWebhookConfiguration } from '../../kube/manifests.ts';
import { KIND_NAMES } from '../../kube/objects.ts';
import type { Omission } from '../../kube/omissions.ts';
import { CONFIG_KEY, CONFIG_MAP } from '../../kube/records.ts';
import type { Slim } from '../../kube/schema.ts';
import { isRecord } from '../../wire/json.ts';
import { idOf, RESOURCES, type Resource } from '../snapshot.ts';
import { Releases } from './releases.ts';

export interface Found {
  configuration: Configuration;
  at: string;
  origin: Origin;
}

const NAMED_FILE: Origin = { path: '', identity: '', namespaces: [undefined] };

/** Other projects reuse these kinds' names, such as Knative's Service and kustomize's own Kustomization. */
function resourceOf({ object, at }: Located): Resource | undefined {
  const { kind, apiVersion } = object;
  const resource = RESOURCES.find((each) => KINDS[each].kind === kind);
  if (!resource || (resource === 'kustomizations' && !apiVersion)) return undefined;
  if (typeof apiVersion !== 'string') throw new UserError(`${at}: this ${kind} has no apiVersion`);
  return groupOf(apiVersion) === groupOf(KINDS[resource].groupVersion) ? resource : undefined;
}

function slim(resource: Resource, { object, at }: Located): Slim<Resource> {
  // A chart's hook may have only a generateName.
  const metadata = isRecord(object.metadata) ? { name: object.metadata.generateName, ...object.metadata } : undefined;
  return parseAs(resource, { object: { ...object, metadata }, at });
}

/** The objects of some files. A later one replaces an earlier one, so that a change can be tried on top of a dump. */
export class Inventory {
  total = 0;
  readonly objects = new Map(RESOURCES.map((resource) => [resource, new Map<string, Slim<Resource>>()]));
  /** By `Kind name`. There are several where one folder has versions that differ. */
  readonly configurations = new Map<string, [Found, ...Found[]]>();
  /** The webhook configurations of each file, replaced or not. */
  readonly holdings = new Map<string, Configuration[]>();
  /** Blackstart's config, by namespace. */
  readonly configs = new Map<string, string>();
  readonly places = new Map<string, string>();
  readonly releases = new Releases();
  /** The files with objects whose namespace had to be assumed. */
  readonly homeless = new Set<string>();
  /** The namespace that a kustomization gives a Service, by the Service's id in its file. */
  readonly movedServices = new Map<string, string>();
  readonly replaced: Omission[] = [];
  readonly #origins = new Map<string, Origin>();
  readonly #namespace: string;

  constructor(namespace: string) {
    this.#namespace = namespace;
  }

  /** Keeps nothing of an object for which it throws. */
  add(located: Located, origin = NAMED_FILE): void {
    const { object, at } = located;
    if (!object.kind && (object.webhooks || object.items))
      throw new UserError(`${at}: this object has no kind. Is the file cut short?`);
    const configuration = readWebhookConfiguration(located);
    if (configuration) this.#addConfiguration({ configuration, at, origin });
    else if (object.webhooks && String(object.apiVersion).startsWith('admissionregistration.k8s.io/'))
      throw new UserError(`${at}: this has webhooks, so its kind must be ${Object.values(KIND_NAMES).join(' or ')}`);
    const resource = resourceOf(located);
    for (const namespace of origin.namespaces) {
      if (resource) this.#addObject(resource, located, origin, namespace);
      this.#addConfig(located, namespace);
      this.releases.note(located, namespace);
    }
    if (object.kind) this.total++;
  }

  #addConfiguration(found: Found): void {
    const { configuration, origin } = found;
    const { kind, metadata, webhooks } = configuration.object;
    const key = `${kind} ${metadata.name}`;
    const earlier = this.configurations.get(key);
    // The order of a folder's files means nothing.
    if (!origin.folder || earlier?.[0].origin.folder !== origin.folder) this.configurations.set(key, [found]);
    else if (!earlier.some((each) => isDeepStrictEqual(each.configuration.object.webhooks, webhooks)))
      earlier.push(found);
    if (!this.holdings.get(origin.identity)?.push(configuration)) this.holdings.set(origin.identity, [configuration]);
  }

  /** `imposed` is a kustomization's namespace, which also renames a Namespace. */
  #addObject(resource: Resource, located: Located, origin: Origin, imposed: string | undefined): void {
    const object = slim(resource, located);
    const { metadata } = object;
    if (imposed && resource === 'services') this.movedServices.set(idOf(object), imposed);
    if (imposed && resource === 'namespaces') metadata.name = imposed;
    if (isNamespaced(resource)) {
      if (!imposed && !metadata.namespace) this.homeless.add(origin.identity);
      metadata.namespace = imposed ?? (metadata.namespace || this.#namespace);
    }
    const id = idOf(object);
    const byId = this.objects.get(resource);
    if (resource !== 'pods' && resource !== 'events')
      this.#place(`${KINDS[resource].kind} ${id}`, located.at, origin, () => isDeepStrictEqual(byId?.get(id), object));
    byId?.set(id, object);
  }

  #place(key: string, at: string, origin: Origin, isSame: () => boolean): void {
    if (origin.folder && this.#origins.get(key)?.folder === origin.folder && !isSame())
      this.replaced.push({ path: `${key} of ${this.places.get(key)}`, reason: 'replaced' });
    if (origin.folder) this.#origins.set(key, origin);
    this.places.set(key, at);
  }

  #addConfig({ object: { kind, metadata, data }, at }: Located, imposed: string | undefined): void {
    if (kind !== 'ConfigMap' || !isRecord(metadata) || metadata.name !== CONFIG_MAP.config || !isRecord(data)) return;
    const text = data[CONFIG_KEY];
    if (typeof text !== 'string') return;
    const namespace = imposed ?? String(metadata.namespace ?? this.#namespace);
    this.configs.set(namespace, text);
    this.places.set(`${kind} ${namespace}/${metadata.name}`, at);
  }
}
