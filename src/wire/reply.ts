import type { Envelope } from './review.ts';

/** Every denial of the proxy's own starts with this, which is how wake tells it from a policy's. */
export const DENIAL_PREFIX = 'blackstart: ';
/** Every fail-open warning starts with this, which is how sweep knows that a dry run went unchecked. */
export const UNCHECKED_PREFIX = 'blackstart: admitted unchecked';

export function reply({ apiVersion, uid }: Envelope, response: object): string {
  return JSON.stringify({ kind: 'AdmissionReview', apiVersion, response: { uid, ...response } });
}

export function plainAllow(to: Envelope): string {
  return reply(to, { allowed: true });
}

export function allow(to: Envelope, warning: string, auditAnnotations: Record<string, string>): string {
  return reply(to, { allowed: true, warnings: [`${UNCHECKED_PREFIX} ${warning}`], auditAnnotations });
}

/**
 * Always 503, with no retryAfterSeconds. Flux takes a 409, a 422 or talk of immutability as its cue to delete the live
 * object, and client-go would hold a controller's worker for up to ten retries.
 */
export function deny(to: Envelope, message: string): string {
  const status = {
    status: 'Failure',
    code: 503,
    reason: 'ServiceUnavailable',
    message: DENIAL_PREFIX + message.replace(/immutable/gi, 'unchangeable'),
  };
  return reply(to, { allowed: false, status });
}

export type EngineStateName = 'cold' | 'healthy' | 'down';

/** What a replica says of an engine when the API server reaches it. It travels in the message of a denial. */
export interface Reached {
  state: EngineStateName | 'starting';
  cause?: string;
  lastAdmittedAt?: string;
  /** Set while it can open no connection to the engine. */
  cutOff?: boolean;
  /** Of the keys whose secrets it accepts. */
  keyId?: string;
}

const MARK = 'blackstart-reached:';

/** A 403, because a steady trickle of 5xx would burn the API server's error budget. */
export function reachReply(to: Envelope, reached: Reached): string {
  const message = MARK + Buffer.from(JSON.stringify(reached)).toString('base64url');
  return reply(to, { allowed: false, status: { status: 'Failure', code: 403, message } });
}

export function readReachMessage(message: string): Reached | undefined {
  const encoded = new RegExp(`${MARK}([\\w-]+)`).exec(message)?.[1];
  return encoded ? JSON.parse(Buffer.from(encoded, 'base64url').toString()) : undefined;
}
