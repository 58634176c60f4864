import type { V1MutatingWebhook, V1ObjectMeta } from '@kubernetes/client-node';

/** Objects are handled as raw JSON, so that fields newer than the client library survive. Times are strings. */
export interface Metadata extends Omit<V1ObjectMeta, 'creationTimestamp' | 'deletionTimestamp'> {
  name: string;
  creationTimestamp?: string;
  deletionTimestamp?: string;
}

export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: Metadata;
}

/** A ConfigMap, or a Secret with its values in base64. */
export interface DataObject extends KubeObject {
  type?: string;
  data?: Record<string, string>;
}

/** A validating webhook is a mutating one without reinvocationPolicy. */
export type Webhook = V1MutatingWebhook;

export interface WebhookConfiguration extends KubeObject {
  webhooks?: Webhook[];
}

export const WEBHOOK_KINDS = ['mutating', 'validating'] as const;
export type WebhookKind = (typeof WEBHOOK_KINDS)[number];

export const KIND_NAMES = {
  mutating: 'MutatingWebhookConfiguration',
  validating: 'ValidatingWebhookConfiguration',
} as const satisfies Record<WebhookKind, string>;

export function apiPath(groupVersion: string, resource: string, namespace?: string, name?: string): string {
  const root = groupVersion.includes('/') ? 'apis' : 'api';
  const scope = namespace ? `/namespaces/${namespace}` : '';
  return `/${root}/${groupVersion}${scope}/${resource}${name ? `/${encodeURIComponent(name)}` : ''}`;
}

export function configurationsPath(kind: WebhookKind, name?: string): string {
  return apiPath('admissionregistration.k8s.io/v1', `${kind}webhookconfigurations`, undefined, name);
}

export function fromBase64(value: string | undefined): string {
  return Buffer.from(value ?? '', 'base64').toString();
}

export function toBase64(value: string): string {
  return Buffer.from(value).toString('base64');
}
