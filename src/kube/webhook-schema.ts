import { z } from 'zod';
import { UserError } from '../errors.ts';
import type { Located } from './manifests.ts';
import { KIND_NAMES, WEBHOOK_KINDS, type WebhookConfiguration, type WebhookKind } from './objects.ts';

const strings = z.array(z.string());
const selector = z.looseObject({
  matchLabels: z.record(z.string(), z.string()).optional(),
  matchExpressions: z
    .array(z.looseObject({ key: z.string(), operator: z.string(), values: strings.optional() }))
    .optional(),
});
const configuration = z.looseObject({
  metadata: z.looseObject({ name: z.string() }),
  webhooks: z
    .array(
      z.looseObject({
        name: z.string(),
        clientConfig: z.looseObject({
          url: z.url().optional(),
          caBundle: z.string().optional(),
          service: z.looseObject({ namespace: z.string(), name: z.string(), path: z.string().optional() }).optional(),
        }),
        failurePolicy: z.enum(['Fail', 'Ignore']).optional(),
        timeoutSeconds: z.int().min(1).max(30).optional(),
        namespaceSelector: selector.optional(),
        objectSelector: selector.optional(),
        matchConditions: z.array(z.looseObject({ name: z.string(), expression: z.string() })).optional(),
        rules: z
          .array(z.looseObject({ operations: strings, apiGroups: strings, apiVersions: strings, resources: strings }))
          .optional(),
      }),
    )
    .optional(),
});

/** A webhook configuration from a file, checked as far as this program relies on it. Undefined for any other kind. */
export function readWebhookConfiguration({
  object,
  at,
}: Located): { kind: WebhookKind; object: WebhookConfiguration } | undefined {
  const kind = WEBHOOK_KINDS.find((each) => KIND_NAMES[each] === object.kind);
  if (!kind) return undefined;
  // Charts leave keys empty, which the API server reads as absent.
  const parsed = configuration.safeParse(
    JSON.parse(JSON.stringify(object, (_key, value: unknown) => value ?? undefined)),
  );
  const issue = parsed.error?.issues[0];
  if (issue) throw new UserError(`${at}: not a valid ${KIND_NAMES[kind]}: ${issue.path.join('.')}: ${issue.message}`);
  return { kind, object: parsed.data as WebhookConfiguration };
}
