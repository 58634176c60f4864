import type { Fault } from './fault.ts';

export interface ProbeRecord {
  /** The probe goes to the config's `probePath`. */
  configured: boolean;
  /** The engine has given a well-formed answer to this same probe. */
  proven: boolean;
}

/**
 * Whether a response that is no review still shows a working engine. A probe is made up: its path may be a health page,
 * and its kind one that the webhook never sees. Failing an endpoint for that would keep away the very traffic that
 * could vouch for it, and leave its rules open for good.
 */
export function showsLife({ status, denial }: Fault, { configured, proven }: ProbeRecord): boolean {
  if (denial !== undefined) return true;
  if (status === undefined) return false;
  if (!proven) return !configured || (status < 500 && status !== 429);
  // A path that was learned can be retired, as Kyverno's are with their policies.
  return !configured && status >= 300 && status < 500 && status !== 429;
}

export type CanaryReply = { ok: true; allowed: boolean; message: string } | ({ ok: false } & Fault);

export function deniesCanary(reply: CanaryReply, messageContains = ''): boolean {
  const denial = reply.ok ? (reply.allowed ? undefined : reply.message) : reply.denial;
  return denial?.includes(messageContains) ?? false;
}

/** Whether a reply settles that the canary's policy is not in force at this path. Load and errors settle nothing. */
export function passesCanary(reply: CanaryReply): boolean {
  return reply.ok || showsLife(reply, { configured: true, proven: false });
}
