import { z } from 'zod';
import { rulesIn } from '../../admission/outcome.ts';
import type { Config } from '../../config/config.ts';
import { timeText } from '../../durations.ts';
import { optional, text } from '../../objects/fields.ts';
import { isDirect, LIFELINE_PREFIX, routeOf } from '../../plan/names.ts';
import type { FoundMirror } from '../../plan/source.ts';
import { IGNORE_RULE } from '../../verdict/decide.ts';
import { type Attributes, resourceName } from '../../wire/review.ts';
import { unlistedAs } from '../store/admission.ts';
import { type Line, lineOf, type Period } from './line.ts';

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
  /** How many of the engine's entries let it through. */
  reviews: number;
  unlisted?: string;
}

type AuditedFailOpen = Pick<Line, 'engine' | 'rule' | 'reason'>;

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
function apiServerReader(config: Config, mirrors: readonly FoundMirror[]) {
  const engines = new Map(config.engines.map(({ name }) => [name, rulesIn(config)(name)]));
  const owners = new Map(
    mirrors.flatMap(({ object, engine = '' }) =>
      // Beside an entry that stands by, the engine's own webhook has checked the request.
      (object.webhooks ?? []).filter((entry) => !routeOf(entry)?.standby).map(({ name }) => [name, engine] as const),
    ),
  );
  const onlyEngine = engines.size === 1 ? [...engines.keys()].join() : '';
  return (webhook: string, request: Attributes): AuditedFailOpen | undefined => {
    const direct = isDirect({ name: webhook });
    // These two prefixes count whatever the mirrors say now: one that stands by or is gone may not have then.
    if (!direct && !webhook.startsWith(LIFELINE_PREFIX) && !owners.has(webhook)) return undefined;
    const engine = owners.get(webhook) ?? onlyEngine;
    const { coverage, rules } = engines.get(engine) ?? [...engines.values()][0] ?? {};
    const entry = coverage?.entryFor(request);
    const rule = entry?.entry === 'lifeline' ? entry.rule : (rules?.matching(request)[0]?.name ?? IGNORE_RULE);
    return { engine, rule, reason: direct ? 'engine-unreachable' : 'proxy-unreachable' };
  };
}

/** Gives one write for each engine that did not check a request, and none for a request that failed. */
export function auditReader(config: Config, mirrors: readonly FoundMirror[]): (event: AuditEvent) => AuditedWrite[] {
  const byApiServer = apiServerReader(config, mirrors);
  return (event) => {
    const { stage, requestReceivedTimestamp: from, stageTimestamp: to } = event;
    const request = attributesOf(event);
    const answered = stage === 'ResponseComplete' || (stage === 'ResponseStarted' && request.operation === 'CONNECT');
    if (!answered || (event.responseStatus?.code ?? 0) >= 400) return [];
    const annotations = event.annotations ?? {};
    const failOpens = [
      ...byProxy(annotations),
      ...Object.entries(annotations).flatMap(
        ([key, webhook]) => (API_SERVER_KEY.test(key) && byApiServer(webhook, request)) || [],
      ),
    ];
    const resource = resourceName(request);
    const unlisted = unlistedAs(resource, isDryRun(event, request.operation));
    const writes = new Map<string, AuditedWrite>();
    for (const failOpen of failOpens) {
      const known = writes.get(failOpen.engine);
      const line = known?.line ?? lineOf({ ...request, ...failOpen, resource, at: timeText(from), count: 1 }, 'audit');
      writes.set(failOpen.engine, { line, from, to, unlisted, reviews: (known?.reviews ?? 0) + 1 });
    }
    return [...writes.values()];
  };
}
