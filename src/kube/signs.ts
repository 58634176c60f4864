import { isRecord } from '../wire/json.ts';
import { KIND_NAMES } from './objects.ts';

export function isWebhookKind(kind: unknown): boolean {
  return kind === KIND_NAMES.mutating || kind === KIND_NAMES.validating;
}

/**
 * For text that cannot be parsed. An indented kind alone may be a mere reference, as in Argo CD's ignoreDifferences, and
 * SOPS may hide the kind but never the keys.
 */
export function showsWebhooks(text: string): boolean {
  if (/^["']?kind["']? *:.{0,200}WebhookConfiguration/m.test(text)) return true;
  return (
    /\bwebhooks["']? *:/.test(text) && /\bclientConfig["']? *:|\bkind["']? *:.{0,200}WebhookConfiguration/.test(text)
  );
}

/** Visits each value once, since aliases can make an object hold itself. */
function someEntry(root: unknown, test: (key: string, value: unknown) => boolean): boolean {
  const values = new Set([root]);
  for (const each of values)
    for (const [key, value] of Object.entries(each ?? {})) {
      if (test(key, value)) return true;
      if (typeof value === 'object') values.add(value);
    }
  return false;
}

export function holdsWebhooks({ kind, webhooks, items }: Record<string, unknown>): boolean {
  return isWebhookKind(kind) || someEntry([webhooks, items], (key) => key === 'clientConfig');
}

/** Of envsubst and Flux, kustomize's vars, and Go's and Jinja's templates. */
export function showsVariables(text: string): boolean {
  return /\$\{\w|\$\([A-Z_]+\)|\{\{|\{%/.test(text);
}

/** YAML reads an unquoted `{{ x }}` as a map whose key is a map. A CA has no bearing on what a webhook matches. */
export function holdsVariables(value: unknown): boolean {
  return someEntry(
    value,
    (key, each) =>
      key === '[object Object]' || (key !== 'caBundle' && typeof each === 'string' && showsVariables(each)),
  );
}

export function isDumped({ metadata }: Record<string, unknown>): boolean {
  return isRecord(metadata) && Boolean(metadata.uid);
}

/** Holds a directive of strategic merge patches. */
export function isPatch(object: Record<string, unknown>): boolean {
  const directive = /^\$(patch$|retainKeys$|setElementOrder\/|deleteFromPrimitiveList\/)/;
  // Other kinds may carry patches for others to apply, as a HelmRelease does.
  const builtIn = /^([a-z]+\/|[a-z.]+\.k8s\.io\/)?v\d/.test(String(object.apiVersion));
  if (!builtIn || object.kind === 'CustomResourceDefinition') return '$patch' in object;
  return !isDumped(object) && someEntry(object, (key) => directive.test(key));
}
