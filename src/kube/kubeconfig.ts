import { dirname, resolve, sep } from 'node:path';
import * as z from 'zod';
import { UserError } from '../errors.ts';
import { readText } from '../manifests/files.ts';
import { parseManifests } from '../manifests/manifests.ts';
import { validate } from '../manifests/place.ts';
import { suggest } from '../suggest.ts';

/** Go reads null and the empty string as it does a field that is left out. */
function optional<Schema extends z.ZodType>(schema: Schema) {
  return z.preprocess((value) => (value === null || value === '' ? undefined : value), schema.optional());
}

const text = optional(z.string());
const texts = optional(z.array(z.string()));
/** kubectl reads YAML 1.1, in which `yes` and `off` are booleans. */
const flag = optional(z.union([z.boolean(), z.stringbool()], 'expected true or false'));
const named = optional(z.array(z.looseObject({ name: text })));

const FILE = z.object({ clusters: named, users: named, contexts: named, 'current-context': text });
const CONTEXT = z.object({ cluster: text, user: text });

const CLUSTER = z.object({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': flag,
  'tls-server-name': text,
  'proxy-url': text,
  'disable-compression': flag,
  extensions: named,
});

const EXEC = z
  .object({
    apiVersion: z.enum(['client.authentication.k8s.io/v1', 'client.authentication.k8s.io/v1beta1']),
    command: z.string().min(1),
    args: texts,
    env: optional(z.array(z.object({ name: z.string().min(1), value: text }))),
    installHint: text,
    provideClusterInfo: flag,
    interactiveMode: optional(z.enum(['Never', 'IfAvailable', 'Always'])),
  })
  .refine(
    (exec) => exec.interactiveMode || exec.apiVersion.endsWith('beta1'),
    'this apiVersion needs an interactiveMode: Never, IfAvailable or Always',
  );

const USER = z
  .object({
    'client-certificate': text,
    'client-certificate-data': text,
    'client-key': text,
    'client-key-data': text,
    token: text,
    tokenFile: text,
    username: text,
    password: text,
    'auth-provider': optional(z.looseObject({})),
    exec: optional(EXEC),
    as: text,
    'as-uid': text,
    'as-groups': texts,
    'as-user-extra': optional(z.record(z.string(), texts)),
  })
  .refine(
    (user) => user.as || !(user['as-uid'] || user['as-groups']?.length || Object.keys(user['as-user-extra'] ?? {})[0]),
    'as-uid, as-groups and as-user-extra need "as", the user to impersonate',
  )
  .refine((user) => !(user.token && user.username), 'it has both a token and a username. Remove one.')
  .refine((user) => !(user.exec && user['auth-provider']), 'it has both exec and auth-provider. Remove one.');

export type Cluster = z.infer<typeof CLUSTER>;
export type User = z.infer<typeof USER>;
export type Exec = z.infer<typeof EXEC>;

/** A cluster and who to be there. Its paths are absolute. */
export interface KubeContext {
  name: string;
  cluster: Cluster;
  user: User;
}

type File = z.infer<typeof FILE> & { path: string };

function parse<Value>(schema: z.ZodType<Value>, value: unknown, what: string): Value {
  const { data, error } = validate(schema, value ?? {});
  const issue = error?.issues[0];
  if (!issue) return data as Value;
  throw new UserError([`${what} is not valid`, issue.path.join('.'), issue.message].filter(Boolean).join(': '));
}

function read(path: string): File {
  const [first] = parseManifests(readText(path, 'the kubeconfig'), path);
  return { ...parse(FILE, first?.object, `the kubeconfig ${path}`), path };
}

/** The first file that has the name wins. Only that entry is checked, so a broken one for another cluster does no harm. */
function find<Entry>(files: File[], kind: 'cluster' | 'user' | 'context', name: string, schema: z.ZodType<Entry>) {
  for (const { path, [`${kind}s` as const]: entries } of files) {
    const found = entries?.find((entry) => entry.name === name);
    if (!found) continue;
    return {
      entry: parse(schema, found[kind], `${kind} "${name}" of the kubeconfig ${path}`),
      absolute: (relative: string | undefined) => relative && resolve(dirname(path), relative),
    };
  }
  const names = files.flatMap((file) => file[`${kind}s`] ?? []).flatMap((entry) => entry.name ?? []);
  throw new UserError(`the kubeconfig has no ${kind} "${name}". ${suggest(name, names)}`);
}

function clusterNamed(files: File[], name: string): Cluster {
  const { entry, absolute } = find(files, 'cluster', name, CLUSTER);
  return { ...entry, 'certificate-authority': absolute(entry['certificate-authority']) };
}

function userNamed(files: File[], name: string): User {
  const { entry, absolute } = find(files, 'user', name, USER);
  for (const key of ['client-certificate', 'client-key', 'tokenFile'] as const) entry[key] = absolute(entry[key]);
  // A bare name is looked for on the PATH.
  if (entry.exec?.command.includes(sep)) entry.exec.command = absolute(entry.exec.command) as string;
  return entry;
}

/** Not with the client library's parser, which drops tokenFile, extensions and most of impersonation. */
export function readContext(paths: readonly string[], chosen: string | undefined): KubeContext {
  const files = paths.map(read);
  const name = chosen ?? files.map((file) => file['current-context']).find(Boolean);
  if (!name) throw new UserError('the kubeconfig has no current context. Pass --context.');
  const { cluster, user } = find(files, 'context', name, CONTEXT).entry;
  if (!cluster) throw new UserError(`context "${name}" of the kubeconfig names no cluster`);
  return { name, cluster: clusterNamed(files, cluster), user: user ? userNamed(files, user) : {} };
}
