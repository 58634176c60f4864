import type { EngineStateName } from '../rules/rule.ts';
import { DENIAL_PREFIX } from './reply.ts';

/** The route of the controller's test webhook is this, an engine's name, and a suffix that forces a new connection. */
export const REACH_PATH = '/-/reach/';

/** What a replica says of an engine when the API server reaches it. It travels in the message of a denial. */
export interface Reached {
  state: EngineStateName | 'starting';
  cause?: string;
  lastAdmittedAt?: string;
}

const MARK = 'reached ';

export function reachMessage(reached: Reached): string {
  return MARK + Buffer.from(JSON.stringify(reached)).toString('base64url');
}

export function readReachMessage(message: string): Reached | undefined {
  const encoded = new RegExp(`${DENIAL_PREFIX}${MARK}([\\w-]+)`).exec(message)?.[1];
  return encoded ? JSON.parse(Buffer.from(encoded, 'base64url').toString()) : undefined;
}
