import * as z from 'zod';
import { rulesIn } from '../../admission/outcome.ts';
import { groupBy } from '../../collections.ts';
import type { Config } from '../../config/config.ts';
import { type Period, timeText } from '../../durations.ts';
import { optional, text } from '../../objects/fields.ts';
import type { Configurations } from '../../objects/webhooks.ts';
import { LIFELINE_PREFIX } from '../../plan/names.ts';
import { webhookOwners } from '../../plan/owners.ts';
import { IGNORE_RULE } from '../../verdict/decide.ts';
import { type Attributes, resourceName } from '../../wire/review.ts';
import { LIFELINE_RULE, unlistedAs } from '../store/admission.ts';
import { type Line, lineOf } from './line.ts';

const time = z.string().transform(Date.parse).pipe(z.number());
const user = optional(z.object({ username: text, groups: optional(z.array(z.string())) }));

export const auditEventSchema = z.object({
  auditID: z.string(),
  stage: z.string(),
  verb: z.string(),
  requestURI: text,
  user,
  impersonatedUser: user,
  objectRef: optional(z.object({ apiGroup: text, resource: text, subresource: text, namespace: text, name: text })),
  responseStatus: optional(z.object({ code: optional(z.number()) })),
  // Only above the level Metadata, and of any shape: a patch can be a list.
  requestObject: optional(z.object({ dryRun: optional(z.array(z.string())) })).catch(undefined),
  responseObject: optional(z.object({ metadata: z.object({ name: text }) })).catch(undefined),
  requestReceivedTimestamp: time,
  stageTimestamp: time,
  annotations: optional(z.record(z.string(), z.string())),
});
export type AuditEvent = z.output<typeof auditEventSchema>;

/** A request that one engine did not check. It was admitted at some time in the span. */
export interface AuditedWrite extends Period {
  line: Line;
  unlisted?: string;
  /** Set if the webhook that failed open has gone, and its name does not tell whether it was an engine's. */
  stray?: string;
}

type AuditedFailOpen = Pick<Line, 'engine' | 'rule' | 'reason'> & Pick<AuditedWrite, 'stray'>;

const API_SERVER_KEY = /^failed-open\.(validating|mutation)\.webhook\.admission\.k8s\.io\//;
const PROXY_KEY = /^(.+)\/failed-open$/;
const CONNECTS = new Set(['exec', 'attach', 'portforward', 'proxy']);

function operationOf({ verb, objectRef, responseStatus }: AuditEvent): string {
  // Its verb follows the HTTP method: a shell is `get` over WebSocket, and `create` over SPDY.
  if (!objectRef?.apiGroup && CONNECTS.has(objectRef?.subresource ?? '')) return 'CONNECT';
  if (verb === 'delete' || verb === 'deletecollection') return 'DELETE';
  // Server-side apply creates with a patch.
  if (verb === 'create' || responseStatus?.code === 201) return 'CREATE';
  return verb === 'update' || verb === 'patch' ? 'UPDATE' : 'CONNECT';
}

function attributesOf(event: AuditEvent): Attributes {
  const { objectRef, responseObject } = event;
  const [group, resource] = [objectRef?.apiGroup ?? '', objectRef?.resource ?? ''];
  const who = event.impersonatedUser ?? event.user;
  return {
    operation: operationOf(event),
    group,
    resource,
    subresource: objectRef?.subresource ?? '',
    namespace: group === '' && resource === 'namespaces' ? '' : (objectRef?.namespace ?? ''),
    // A generated name is in the response alone.
    name: objectRef?.name || (responseObject?.metadata.name ?? ''),
    user: who?.username ?? '',
    groups: who?.groups ?? [],
  };
}

function isDryRun({ requestURI, requestObject }: AuditEvent, operation: string): boolean {
  // The API server ignores the parameter on a CONNECT, and on a DELETE that has its options in the body.
  if (operation === 'CONNECT') return false;
  if (operation === 'DELETE' && requestObject) return Boolean(requestObject.dryRun?.length);
  return Boolean(new URLSearchParams(requestURI?.replace(/^[^?]*/, '')).get('dryRun'));
}

function byProxy(annotations: Record<string, string>): AuditedFailOpen[] {
  return Object.entries(annotations).flatMap(([key, value]) => {
    const entry = value === 'true' && PROXY_KEY.exec(key)?.[1];
    if (!entry) return [];
    const [engine, rule, reason] = ['engine', 'rule', 'reason'].map((name) => annotations[`${entry}/${name}`]);
    return engine && rule && reason ? { engine, rule, reason } : [];
  });
}

/** Reads the API server's word that it could not call the webhook of this name. */
function apiServerReader(config: Config, configurations: Configurations) {
  const ownerOf = webhookOwners(config, configurations);
  const existing = new Set(configurations.all.flatMap(({ object }) => object.webhooks?.map(({ name }) => name) ?? []));
  return (webhook: string, request: Attributes): AuditedFailOpen | undefined => {
    const owner = ownerOf(webhook);
    if (!owner) return existing.has(webhook) ? undefined : { engine: '', rule: '', reason: '', stray: webhook };
    const { engine, reason } = owner;
    if (!webhook.startsWith(LIFELINE_PREFIX)) return { engine, rule: IGNORE_RULE, reason };
    const { coverage, rules } = rulesIn(config)(engine);
    const entry = coverage.entryFor(request);
    const rule = entry?.entry === 'lifeline' ? entry.rule : (rules.matching(request)[0]?.name ?? LIFELINE_RULE);
    return { engine, rule, reason };
  };
}

/** A write that timed out or panicked may have been stored all the same, and so may part of a collection's deletion. */
function mayHaveWritten({ stage, verb, responseStatus }: AuditEvent): boolean {
  const code = responseStatus?.code ?? 0;
  return code < 400 || code === 504 || stage === 'Panic' || verb === 'deletecollection';
}

/** Gives one write for each engine that did not check a request. */
export function auditReader(config: Config, configurations: Configurations): (event: AuditEvent) => AuditedWrite[] {
  const byApiServer = apiServerReader(config, configurations);
  return (event) => {
    const { stage, requestReceivedTimestamp: from, stageTimestamp: to } = event;
    const request = attributesOf(event);
    const stages = ['ResponseComplete', 'Panic', ...(request.operation === 'CONNECT' ? ['ResponseStarted'] : [])];
    if (!stages.includes(stage)) return [];
    const annotations = event.annotations ?? {};
    const failOpens = [
      ...byProxy(annotations),
      ...Object.entries(annotations).flatMap(
        ([key, webhook]) => (API_SERVER_KEY.test(key) && byApiServer(webhook, request)) || [],
      ),
    ];
    const resource = resourceName(request);
    const unlisted = mayHaveWritten(event)
      ? unlistedAs(resource, isDryRun(event, request.operation))
      : 'failed requests';
    return [...groupBy(failOpens, ({ engine, stray }) => stray ?? engine).values()].map((all) => {
      const failOpen = all.find(({ rule }) => rule !== IGNORE_RULE) ?? all[0];
      const line = lineOf({ ...request, ...failOpen, resource, at: timeText(from), count: 1 }, 'audit');
      return { line, from, to, unlisted, stray: failOpen.stray };
    });
  };
}
