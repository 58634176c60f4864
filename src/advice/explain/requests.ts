import { resource as resourceSchema } from '../../config/values.ts';
import { UserError, warn } from '../../errors.ts';
import { readManifests } from '../../manifests/input.ts';
import type { Located } from '../../manifests/manifests.ts';
import { groupOf } from '../../objects/kinds.ts';
import { type Definition, definitionIn, pluralOf, scopeOf } from '../../objects/scope.ts';
import { suggest } from '../../suggest.ts';
import { present, printable } from '../../text.ts';
import { parseResource } from '../../verdict/rule.ts';
import { isRecord } from '../../wire/json.ts';
import { type Attributes, InvalidReview, OPERATIONS, readReview, resourceName } from '../../wire/review.ts';
import { type Manifest, reviewOfManifest } from '../../wire/synthetic.ts';

/** The flags of `explain`, which are also the keys of a request in `test`. */
export interface RequestFields {
  resource?: string;
  namespace?: string;
  name?: string;
  operation?: string;
  user?: string;
  group?: string[];
}

function fromDocument({ object, at }: Located, defined: readonly Definition[]): Attributes {
  if (typeof object.kind !== 'string' || typeof object.apiVersion !== 'string') {
    throw new UserError(`${at}: this is neither an AdmissionReview nor a manifest: it needs apiVersion and kind`);
  }
  const isReview = object.kind === 'AdmissionReview';
  const metadata = isRecord(object.metadata) ? object.metadata : {};
  const manifest = { ...object, metadata } as unknown as Manifest;
  const resource = pluralOf(groupOf(object.apiVersion), object.kind, defined);
  try {
    return readReview(
      Buffer.from(isReview ? JSON.stringify(object) : reviewOfManifest(manifest, { uid: '-', user: '', resource })),
    );
  } catch (error) {
    throw error instanceof InvalidReview ? new UserError(`${at}: ${error.message}`) : error;
  }
}

/** Flags override what the file says, but for the namespace, which depends on the scope. */
function withFlags(base: Attributes | undefined, options: RequestFields): Attributes {
  const checked = options.resource === undefined ? undefined : resourceSchema.safeParse(options.resource);
  if (checked?.error) throw new UserError(`--resource: ${checked.error.issues[0]?.message}`);
  const target = checked ? parseResource(checked.data) : base;
  if (!target)
    throw new UserError('give a review or a manifest, or describe the request with --resource and --namespace');
  const operation = options.operation?.toUpperCase() ?? base?.operation ?? 'CREATE';
  if (!OPERATIONS.some((known) => known === operation)) {
    throw new UserError(`unknown operation "${printable(operation)}". ${suggest(operation, OPERATIONS)}`);
  }
  const { group, resource, subresource } = target;
  const { name = base?.name ?? '', user = base?.user ?? '', group: groups = base?.groups ?? [] } = options;
  return { operation, group, resource, subresource, namespace: base?.namespace ?? '', name, user, groups };
}

/**
 * As with kubectl, a cluster-scoped object ignores any namespace, and another with none goes to `default`.
 * Gives the namespace, and what the user should know of how it was chosen.
 */
function namespaceOf(request: Attributes, given: string | undefined, defined: Definition[], empty: string): string[] {
  const scope = scopeOf(request.group, request.resource, defined);
  if (scope === 'Cluster' || (!scope && given === '')) return [''];
  const namespace = given || request.namespace || 'default';
  const resource = printable(resourceName({ ...request, subresource: '' }));
  const ignored = `${empty} is ignored for ${resource}, which are namespaced. Name a namespace, or leave it out.`;
  const assumed = `the scope of ${resource} is not known, so the request is taken to be in the namespace default. Name its namespace, give ${empty} if it is cluster-scoped, or add its CustomResourceDefinition to the input.`;
  return present(namespace, given === '' ? ignored : !(scope || given || request.namespace) && assumed);
}

/** `empty` is how the user writes an empty namespace. Prints what it had to assume. */
export async function readRequests(
  file: string | undefined,
  fields: RequestFields,
  empty = 'namespace: ""',
): Promise<Attributes[]> {
  const documents = file ? await readManifests([file]) : [undefined];
  if (documents.length === 0) throw new UserError(`${file} holds no review or manifest`);
  const defined = documents.flatMap((each) => (each && definitionIn(each.object)) ?? []);
  const notes = new Set<string>();
  const requests = documents.map((document) => {
    const base = document && fromDocument(document, defined);
    const request = withFlags(base, fields);
    const isReviewed =
      document?.object.kind === 'AdmissionReview' &&
      base?.group === request.group &&
      base.resource === request.resource;
    // The API server wrote the review, and it knows the scope.
    if (isReviewed && fields.namespace === undefined) return request;
    const [namespace = '', note] = namespaceOf(request, fields.namespace, defined, empty);
    if (note) notes.add(note);
    return { ...request, namespace };
  });
  for (const note of notes) warn(note);
  return requests;
}
