import { isRecord, pick, type Shape } from './json.ts';
import type { Envelope } from './review.ts';

/**
 * A reply that the API server cannot decode or verify counts there as a failed call, which an Ignore entry admits.
 * So a reply is passed on only if it passes every check that the API server will make.
 */
export type ReplyCheck =
  | { wellFormed: true; allowed: boolean; message: string }
  /** `denial` is set when the reply is unusable but plainly says no, which must not be overturned. */
  | { wellFormed: false; problem: string; denial?: string };

type Test = (value: unknown) => boolean;

/** Go's decoder takes null, or nothing, for a field of any type. */
const optional =
  (test: Test): Test =>
  (value) =>
    value === undefined || value === null || test(value);
const string = optional((value) => typeof value === 'string');
const boolean = optional((value) => typeof value === 'boolean');
const int32 = optional((value) => typeof value === 'number' && (value | 0) === value);
const listOf = (item: Test): Test => optional((value) => Array.isArray(value) && value.every(item));
const mapOf = (item: Test): Test => optional((value) => isRecord(value) && Object.values(value).every(item));
function struct(fields: Record<string, Test>): Test {
  const entries = Object.entries(fields);
  return optional((value) => isRecord(value) && entries.every(([key, test]) => test(value[key])));
}

const kindOrResource = struct({ group: string, version: string, kind: string, resource: string });
const ECHO_FIELDS: Record<string, Test> = {
  uid: string,
  kind: kindOrResource,
  resource: kindOrResource,
  subResource: string,
  requestKind: kindOrResource,
  requestResource: kindOrResource,
  requestSubResource: string,
  name: string,
  namespace: string,
  operation: string,
  userInfo: struct({ username: string, uid: string, groups: listOf(string), extra: mapOf(listOf(string)) }),
  dryRun: boolean,
};
const isEcho = struct(ECHO_FIELDS);
const isResponse = struct({
  uid: string,
  allowed: boolean,
  patch: string,
  patchType: string,
  warnings: listOf(string),
  auditAnnotations: mapOf(string),
  status: struct({
    kind: string,
    apiVersion: string,
    metadata: struct({ selfLink: string, resourceVersion: string, continue: string, remainingItemCount: int32 }),
    status: string,
    message: string,
    reason: string,
    code: int32,
    details: struct({
      name: string,
      group: string,
      kind: string,
      uid: string,
      retryAfterSeconds: int32,
      causes: listOf(struct({ reason: string, message: string, field: string })),
    }),
  }),
});

const REPLY: Shape = {
  kind: true,
  apiVersion: true,
  request: Object.fromEntries(Object.keys(ECHO_FIELDS).map((field) => [field, true as const])),
  response: true,
};
const GO_MAX_DEPTH = 10_000;

function isJsonPatch(base64: string): boolean {
  // Node decodes leniently; Go wants the standard alphabet and padding, and skips line breaks.
  const joined = base64.replace(/[\r\n]/g, '');
  if (joined.length % 4 !== 0 || /[^A-Za-z0-9+/]/.test(joined.replace(/={1,2}$/, ''))) return false;
  try {
    const operations: unknown = JSON.parse(Buffer.from(joined, 'base64').toString());
    return listOf(isRecord)(operations);
  } catch {
    return false;
  }
}

function patchProblem(response: Record<string, unknown>, v1: boolean): string | undefined {
  const { patch, patchType } = response;
  const typed = typeof patchType === 'string';
  if (!patch) return v1 && typed ? 'it has a patchType but no patch' : undefined;
  // The route does not say whether the webhook is mutating, and a validating one may not send a patch.
  if (v1 && response.allowed !== true) return 'it denies and patches at once';
  if (v1 && patchType !== 'JSONPatch') return 'its patchType is not JSONPatch';
  return isJsonPatch(patch as string) ? undefined : 'its patch is not a base64 JSON Patch';
}

function problemOf(
  reply: Record<string, unknown>,
  response: Record<string, unknown>,
  sent: Envelope,
): string | undefined {
  const v1 = sent.apiVersion === 'admission.k8s.io/v1';
  if (!isResponse(response) || !isEcho(reply.request)) return 'a field has the wrong type';
  // v1beta1 lets a webhook leave out what v1 requires, but what is there must be right.
  if ((v1 || response.uid) && response.uid !== sent.uid) return 'its uid is not that of the request';
  if ((v1 || reply.kind) && reply.kind !== 'AdmissionReview') return 'its kind is not AdmissionReview';
  if ((v1 || reply.apiVersion) && reply.apiVersion !== sent.apiVersion) return `it is not ${sent.apiVersion}`;
  return patchProblem(response, v1);
}

/** What follows the request's own bytes when Kyverno or Gatekeeper allows it and has nothing to add. */
const PLAIN_ALLOW = /^,"response":\{"uid":"([\w-]+)","allowed":true(,"status":\{"metadata":\{\},"code":200\})?\}\}\n?$/;
const LONGEST_PLAIN_ALLOW = 160;
const REQUEST_ENDING = '}\n'.length;

/**
 * Knows the commonest reply without parsing it: a fixed text after the request's opening, or after an exact echo. The
 * API server can decode what it wrote itself, unless that is long enough to be nested too deeply. Whatever this accepts,
 * checkReply would.
 */
export function isPlainAllow(reply: Buffer, request: Buffer, { uid, requestAt }: Envelope): boolean {
  if (requestAt === undefined) return false;
  const shared = reply.length > request.length ? request.length - REQUEST_ENDING : requestAt;
  if (shared > 2 * GO_MAX_DEPTH || reply.length < shared || reply.length > shared + LONGEST_PLAIN_ALLOW) return false;
  return (
    PLAIN_ALLOW.exec(reply.toString('latin1', shared))?.[1] === uid &&
    reply.compare(request, 0, shared, 0, shared) === 0
  );
}

export function checkReply(body: Buffer, sent: Envelope): ReplyCheck {
  let reply: unknown;
  try {
    reply = pick(body, REPLY, { maxDepth: GO_MAX_DEPTH });
  } catch (error) {
    return { wellFormed: false, problem: (error as SyntaxError).message };
  }
  if (!isRecord(reply) || !isRecord(reply.response)) return { wellFormed: false, problem: 'it has no response' };
  const { response } = reply;
  const { status } = response;
  const message = isRecord(status) && typeof status.message === 'string' ? status.message : '';
  const problem = problemOf(reply, response, sent);
  if (problem === undefined) return { wellFormed: true, allowed: response.allowed === true, message };
  const denies = response.allowed === false && response.uid === sent.uid;
  return denies ? { wellFormed: false, problem, denial: message } : { wellFormed: false, problem };
}
