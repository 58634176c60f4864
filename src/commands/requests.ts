import type { Config } from '../config/config.ts';
import { engineNamed, warn } from '../config/load.ts';
import { suggest } from '../config/suggest.ts';
import { resource as resourceSchema } from '../config/values.ts';
import { UserError } from '../errors.ts';
import { readManifests } from '../kube/input.ts';
import { groupOf } from '../kube/kinds.ts';
import type { Located } from '../kube/manifests.ts';
import { type Definition, definitionIn, pluralOf, scopeOf } from '../kube/scope.ts';
import { explain } from '../mirror/coverage.ts';
import type { Pair } from '../mirror/source.ts';
import { type Way, waysOf } from '../mirror/way.ts';
import { printable } from '../text.ts';
import { DIRECT_STATES, type Explanation } from '../verdict/explain.ts';
import { RuleSet } from '../verdict/match.ts';
import { parseResource } from '../verdict/rule.ts';
import { isRecord } from '../wire/json.ts';
import { type Attributes, InvalidReview, OPERATIONS, readReview, resourceName } from '../wire/review.ts';
import { type Manifest, reviewOfManifest } from '../wire/synthetic.ts';

/** The flags of `explain`, which are also the keys of a request in `test`. */
export interface RequestFields {
  resource?: string;
  namespace?: string;
  name?: string;
  operation?: string;
  user?: string;
  group?: string[];
}

/** What becomes of a request on one of its ways to one engine. */
export interface Result extends Way {
  request: Attributes;
  engine: string;
  states: readonly Explanation[];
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
  return {
    operation,
    group,
    resource,
    subresource,
    namespace: base?.namespace ?? '',
    name: options.name ?? base?.name ?? '',
    user: options.user ?? base?.user ?? '',
    groups: options.group ?? base?.groups ?? [],
  };
}

interface Placed {
  namespace: string;
  /** What the user should know of how it was chosen. */
  note?: string;
}

/** As with kubectl, a cluster-scoped object ignores any namespace, and another with none goes to `default`. */
function place(request: Attributes, given: string | undefined, defined: readonly Definition[], empty: string): Placed {
  const scope = scopeOf(request.group, request.resource, defined);
  if (scope === 'Cluster' || (!scope && given === '')) return { namespace: '' };
  const namespace = given || request.namespace || 'default';
  const resource = printable(resourceName({ ...request, subresource: '' }));
  if (given === '')
    return {
      namespace,
      note: `${empty} is ignored for ${resource}, which are namespaced. Name a namespace, or leave it out.`,
    };
  if (scope || given || request.namespace) return { namespace };
  return {
    namespace,
    note: `the scope of ${resource} is not known, so the request is taken to be in the namespace default. Name its namespace, give ${empty} if it is cluster-scoped, or add its CustomResourceDefinition to the input.`,
  };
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
    const { namespace, note } = place(request, fields.namespace, defined, empty);
    if (note) notes.add(note);
    return { ...request, namespace };
  });
  for (const note of notes) warn(note);
  return requests;
}

/** For every engine, unless one is `named`. */
export function resultsOf(config: Config, requests: Attributes[], named?: string, pairs?: readonly Pair[]): Result[] {
  const engines = named ? [engineNamed(config, named)] : config.engines;
  const mirrors = { strict: config.mirrors.strict, namespace: config.namespace };
  return requests.flatMap((request) =>
    engines.flatMap(({ name }) =>
      waysOf(config, name, request, pairs).map((way) => ({
        request,
        engine: name,
        ...way,
        states: way.route === 'direct' ? DIRECT_STATES : explain(new RuleSet(config.rules, name), request, mirrors),
      })),
    ),
  );
}

export function requestInWords({ request, engine }: Pick<Result, 'request' | 'engine'>): string {
  const object = [request.namespace, request.name || '*'].filter(Boolean).join('/');
  const user = request.user || 'any user';
  return printable(`${request.operation} ${resourceName(request)} ${object} by ${user}, engine ${engine}:`, 800);
}

const ROUTE_WORDS = {
  proxy: 'Through the proxy',
  direct: 'Straight to the engine',
  either: 'Through the proxy as shown, or straight to the engine',
};

export function routeInWords({ route, why, webhooks }: Way): string {
  const whose = webhooks?.length ? `, for ${webhooks.join(', ')}` : '';
  const advice = route === 'either' && !webhooks ? ' Pass --sources to see which.' : '';
  const unmet = webhooks?.length === 0 ? ' None of the given webhooks matches it.' : '';
  return printable(`${ROUTE_WORDS[route]}${whose}: ${why}.${advice}${unmet}`, 1000);
}
