import { parseDuration } from '../durations.ts';

/** The `failurePolicy` of the engine's own webhook, as a route spells it. */
export type FailurePolicy = 'fail' | 'ignore';

export const WEBHOOK_KINDS = ['mutating', 'validating'] as const;
export type WebhookKind = (typeof WEBHOOK_KINDS)[number];

/** `/ENGINE/POLICY[.standby.KIND][.SECRET]/PATH`: a review for an engine. */
export interface ReviewRoute {
  kind: 'review';
  engine: string;
  policy: FailurePolicy;
  /** The entry's kind, if its source was not parked when the entry was written. */
  standby?: WebhookKind;
  /** Shows that the caller got the path from a webhook configuration. */
  secret?: string;
  /** The engine's own path and any query, exactly as they came. */
  path: string;
}

/** `/blackstart.reach/ENGINE/N`: the controller's test of whether the API server reaches the proxy. */
export interface ReachRoute {
  kind: 'reach';
  engine: string;
}

export type Route = ReviewRoute | ReachRoute;

/** The API server wants each segment to be a DNS name, and no engine's name has a dot. */
const REACH = 'blackstart.reach';
const ROUTE = /^\/([^/?]+)\/([^/?]*)/;
const POLICY = /^(fail|ignore)(?:\.standby\.(mutating|validating))?(?:\.(secret-[a-z0-9-]+))?$/;

export const DEFAULT_TIMEOUT_MS = 10_000;
export const MAX_TIMEOUT_MS = 30_000;

export function reviewPath({ engine, policy, standby, secret, path }: Omit<ReviewRoute, 'kind'>): string {
  const marks = `${standby ? `.standby.${standby}` : ''}${secret ? `.${secret}` : ''}`;
  return `/${engine}/${policy}${marks}${path === '/' ? '' : path}`;
}

/** A URL's path with no query, and no slash at its end, which the API server does not send. */
export function barePath(url: string): string {
  const query = url.indexOf('?');
  let end = query < 0 ? url.length : query;
  while (end > 1 && url[end - 1] === '/') end--;
  return url.slice(0, end);
}

/** The API server keeps a connection for each path, so each `index` may meet another replica. */
export function reachPath(engine: string, index: number): string {
  return `/${REACH}/${engine}/${index}`;
}

export function parseRoute(url: string): Route | undefined {
  const found = ROUTE.exec(url);
  if (!found) return undefined;
  const { 0: start, 1: first, 2: second } = found;
  if (first === REACH) return { kind: 'reach', engine: second as string };
  const rest = url.slice(start.length);
  const engine = first as string;
  const path = rest[0] === '/' ? rest : `/${rest}`;
  const marks = POLICY.exec(second as string);
  if (!marks) return undefined;
  const { 1: policy, 2: standby, 3: secret } = marks;
  return { kind: 'review', engine, policy: policy as FailurePolicy, standby: standby as WebhookKind, secret, path };
}

/**
 * How long the proxy may take. The API server rounds its `timeout` up and counts its own dial against it, so the answer
 * leaves a quarter of that time, and at most the second that a mirror adds to its source's timeout.
 */
export function timeAllowed(url: string): number {
  const asked = /[?&]timeout=([^&]{1,20})(?:&|$)/.exec(url)?.[1];
  const timeout = Math.min((asked && parseDuration(asked)) || DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS);
  return timeout - Math.min(timeout / 4, 1000);
}
