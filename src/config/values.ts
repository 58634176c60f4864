import * as z from 'zod';
import { DURATION, parseDuration } from '../durations.ts';
import { BUILT_IN } from '../objects/scope.ts';
import { suggest } from '../suggest.ts';
import { parseResource } from '../verdict/rule.ts';
import { OPERATIONS } from '../wire/review.ts';

/** An object that refuses unknown keys, naming the nearest known one. */
export function section<Fields extends z.ZodRawShape>(fields: Fields): z.ZodObject<Fields, z.core.$strict> {
  return z.strictObject(fields, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `unknown key "${issue.keys[0]}". ${suggest(issue.keys[0] ?? '', Object.keys(fields))}`
        : undefined,
  });
}

export function choice<const Names extends readonly [string, ...string[]]>(what: string, names: Names) {
  return z.enum(names, {
    error: ({ input }) => `unknown ${what} ${JSON.stringify(input)}. ${suggest(String(input), names)}`,
  });
}

/** Takes one value where a list is expected. The JSON Schema generator finds these by their mark. */
export function list<Item extends z.ZodType>(item: Item, fewest = 0) {
  const items = z
    .array(item)
    .min(fewest, 'this list is empty, so it would match nothing. Add a value or remove the key.');
  const asList = (value: unknown): unknown => (value === undefined || Array.isArray(value) ? value : [value]);
  return z.preprocess(asList, items.meta({ takesOne: true }));
}

export const text = z.string().min(1, 'must not be empty');

export const label = z
  .string()
  .regex(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/, 'must be at most 63 lower-case letters, digits and inner hyphens');

export const namespacePattern = z
  .string()
  .regex(
    /^[a-z0-9*]([-a-z0-9*]{0,61}[a-z0-9*])?$/,
    'must be one namespace name, in lower case, where * matches anything',
  );

export const operation = z.preprocess(
  (value) => (typeof value === 'string' ? value.toUpperCase() : value),
  choice('operation', OPERATIONS).meta({ anyCase: true }),
);

export const port = z.int().min(0).max(65535);

export const urlPath = z.string().regex(/^\/[!-~]*$/, 'must be a URL path that starts with /');

export const httpsUrl = z
  .string()
  .regex(/^https:\/\/[^\s?#@]+$/, 'must be an https:// URL with no query or credentials')
  .refine((value) => URL.canParse(value), 'is not a valid URL');

function durationMatching(pattern: RegExp, error: string) {
  return z
    .string({ error })
    .regex(pattern, error)
    .transform((value) => parseDuration(value) ?? Number.POSITIVE_INFINITY)
    .refine((ms) => ms > 0, 'must be longer than zero');
}
export const duration = durationMatching(DURATION, 'must be a duration with a unit, such as 500ms, 10s, 30m or 2h');
export const durationOrUnlimited = durationMatching(
  new RegExp(`${DURATION.source}|^unlimited$`),
  'must be a duration with a unit, such as 10s, 30m or 2h, or "unlimited"',
);

/** A time without a zone would mean something else on each machine. */
export const timestamp = z.iso
  .datetime({ offset: true, error: 'must be a time with seconds and a zone, such as 2030-01-31T18:00:00Z' })
  .transform((value) => Date.parse(value));

const SIZE_ERROR = 'must be a size with a unit, such as 512Ki or 32Mi';
export const size = z
  .string({ error: SIZE_ERROR })
  .regex(/^[1-9]\d* ?[KMG]iB?$/, SIZE_ERROR)
  .transform((value) => Number.parseInt(value, 10) * 1024 ** ('KMG'.indexOf(value.replace(/[^KMG]/g, '')) + 1));

const CORE_RESOURCES = Object.values(BUILT_IN[''] ?? {}).flatMap((names) => names.split(/\s+/));
const COMMON_RESOURCES = `deployments.apps replicasets.apps daemonsets.apps statefulsets.apps controllerrevisions.apps
  jobs.batch cronjobs.batch leases.coordination.k8s.io endpointslices.discovery.k8s.io ingresses.networking.k8s.io
  networkpolicies.networking.k8s.io roles.rbac.authorization.k8s.io rolebindings.rbac.authorization.k8s.io
  clusterroles.rbac.authorization.k8s.io clusterrolebindings.rbac.authorization.k8s.io`.split(/\s+/);

/** `deployments` without its group would match nothing, and nobody would notice until the next cold start. */
function resourceProblem(value: string): string | undefined {
  const { group, resource, subresource } = parseResource(value);
  if (/^v\d/.test(subresource)) return `"${value}" looks like an API version. Write resource[.group][/subresource].`;
  if (group !== '' || resource.includes('*') || CORE_RESOURCES.includes(resource)) return undefined;
  const grouped = COMMON_RESOURCES.find((known) => known.startsWith(resource));
  const hint = grouped ? `Did you mean "${grouped}"?` : suggest(resource, CORE_RESOURCES);
  return `"${resource}" is not in the core API group, and any other resource is written resource.group. ${hint}`;
}

export const resource = z
  .string()
  .regex(/^[-a-z0-9*]+(\.[-a-z0-9*]+)*(\/[-a-z0-9*]+)?$/, {
    error: 'must be resource[.group][/subresource] in lower case and plural, such as pods or deployments.apps',
    abort: true,
  })
  .superRefine((value, context) => {
    const message = resourceProblem(value);
    if (message) context.addIssue({ code: 'custom', message });
  });
