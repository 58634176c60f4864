import { unique } from '../collections.ts';
import { compareText } from '../text.ts';
import { isRecord } from '../wire/json.ts';
import { WEBHOOK_KINDS, type WebhookKind } from '../wire/route.ts';
import { KIND_NAMES } from './kinds.ts';
import { showsRescue, withoutRescue } from './rescued.ts';
import type { Raw } from './schema.ts';

export type WebhookConfiguration = Raw<`${WebhookKind}webhookconfigurations`>;
export type Webhook = NonNullable<WebhookConfiguration['webhooks']>[number];
export type WebhookRule = NonNullable<Webhook['rules']>[number];
export type Selector = NonNullable<Webhook['objectSelector']>;
export type Requirement = NonNullable<Selector['matchExpressions']>[number];

export interface Configuration {
  kind: WebhookKind;
  object: WebhookConfiguration;
}

/** Every webhook configuration of a cluster, as it is without a rescue. So the controller finds nothing to undo in one. */
export class Configurations {
  readonly all: readonly Configuration[];
  readonly stored: readonly Configuration[];
  /** Those in which a rescue has left something, as they are stored. */
  readonly rescued: readonly Configuration[];
  readonly #byName: Map<string, WebhookConfiguration>;

  constructor(stored: readonly Configuration[]) {
    this.rescued = stored.filter(({ object }) => showsRescue(object));
    const all = stored.map((each) =>
      this.rescued.includes(each) ? { kind: each.kind, object: withoutRescue(each.object) } : each,
    );
    this.all = all;
    this.stored = stored;
    this.#byName = new Map(all.toReversed().map(({ kind, object }) => [`${kind}/${object.metadata.name}`, object]));
  }

  static of(objects: (kind: WebhookKind) => readonly WebhookConfiguration[]): Configurations {
    return new Configurations(WEBHOOK_KINDS.flatMap((kind) => objects(kind).map((object) => ({ kind, object }))));
  }

  readonly find = (kind: WebhookKind, name: string): WebhookConfiguration | undefined =>
    this.#byName.get(`${kind}/${name}`);
}

/** The path that a webhook calls. */
export function pathOf({ clientConfig }: Webhook): string {
  return (clientConfig.url ? new URL(clientConfig.url).pathname : clientConfig.service?.path) || '/';
}

export function titleOf({ kind, object }: Configuration): string {
  return `${KIND_NAMES[kind]} ${object.metadata.name}`;
}

function isEmpty(value: unknown): boolean {
  return value === null || value === undefined || (typeof value === 'object' && Object.values(value).every(isEmpty));
}

/** JSON with sorted keys and no empty members, which the API server would drop. */
export function canonical(value: unknown): string {
  return JSON.stringify(value, (_key, each: unknown) =>
    isRecord(each)
      ? Object.fromEntries(
          Object.entries(each)
            .filter(([, member]) => !isEmpty(member))
            .sort(([a], [b]) => compareText(a, b)),
        )
      : each,
  );
}

export const EVERYTHING: WebhookRule = { apiGroups: ['*'], apiVersions: ['*'], resources: ['*/*'], operations: ['*'] };

export type Labels = Record<string, string>;

export function requirementsOf(selector: Selector | undefined): Requirement[] {
  const equalities = Object.entries(selector?.matchLabels ?? {}).map(([key, value]) => ({
    key,
    operator: 'In',
    values: [value],
  }));
  return [...equalities, ...(selector?.matchExpressions ?? [])];
}

/** `value` is undefined for a label that is absent. */
export function satisfies({ operator, values = [] }: Requirement, value: string | undefined): boolean {
  if (operator === 'Exists' || operator === 'DoesNotExist') return (value !== undefined) === (operator === 'Exists');
  return (value !== undefined && values.includes(value)) === (operator === 'In');
}

export function labelIn(labels: Labels, key: string): string | undefined {
  return Object.hasOwn(labels, key) ? labels[key] : undefined;
}

export function selectorMatches(selector: Selector | undefined, labels: Labels = {}): boolean {
  return requirementsOf(selector).every((each) => satisfies(each, labelIn(labels, each.key)));
}

export const NAMESPACE_NAME_LABEL = 'kubernetes.io/metadata.name';

export function named(operator: 'In' | 'NotIn', namespaces: readonly string[]): Requirement {
  return { key: NAMESPACE_NAME_LABEL, operator, values: unique(namespaces).sort() };
}
