import { reply } from './reply.ts';
import type { Envelope } from './review.ts';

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
