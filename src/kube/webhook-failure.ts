import { DENIAL_PREFIX } from '../wire/reply.ts';

const NOT_CALLED = /failed calling (?:admission )?webhook "([^"]+)"/;
const DENIED = /admission webhook "([^"]+)" denied the request:? ?(.*)/s;
const OUT_OF_TIME = /Timeout: request did not complete within|admission plugin "\w+" failed to complete/;
const UNAVAILABLE = /^engine "[^"]*" is unavailable \(/;

/**
 * The webhook that an error blames, if it could not be called or the proxy refused on its behalf. Undefined for
 * everything that a retry will not cure, such as a quota or a policy's own denial.
 */
export function failedWebhook(message: string): string | undefined {
  const denied = DENIED.exec(message);
  if (denied) return denied[2]?.startsWith(DENIAL_PREFIX) ? denied[1] : undefined;
  return NOT_CALLED.exec(message)?.[1];
}

/** Whether the write ran out of time as a whole, as when webhooks hang in turn. Such an error names no webhook. */
export function ranOutOfTime(message: string): boolean {
  return !DENIED.test(message) && OUT_OF_TIME.test(message);
}

/** Whether the proxy refused because it finds the engine cold or down, and not for this one request's sake. */
export function saysUnavailable(message: string): boolean {
  const reason = DENIED.exec(message)?.[2] ?? '';
  return reason.startsWith(DENIAL_PREFIX) && UNAVAILABLE.test(reason.slice(DENIAL_PREFIX.length));
}

/** A policy's own denial: the webhook that gave it, and what it said. */
export function policyDenial(message: string): { webhook: string; reason: string } | undefined {
  const denied = DENIED.exec(message);
  return denied && !failedWebhook(message)
    ? { webhook: denied[1] as string, reason: (denied[2] as string).trim() }
    : undefined;
}
