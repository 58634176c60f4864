import { decodeAsGo, type GoType, type Struct } from './go-decode.ts';
import { isRecord } from './json.ts';
import type { Envelope } from './review.ts';
import { BACKSLASH, CLOSE_OBJECT, DEEPEST, OPEN_OBJECT, QUOTE } from './scan.ts';

/** A square bracket differs from its curly one in this bit alone. */
const CURLY_BIT = 0x20;

function closingQuote(json: Buffer, from: number, end: number): number {
  let at = from;
  for (; at < end; at++) {
    const byte = json[at];
    if (byte === QUOTE) break;
    if (byte === BACKSLASH) at++;
  }
  return at;
}

/** Whether JSON that is known to be well-formed has at most `maxDepth` levels. It checks nothing else, and so is quick. */
export function nestsWithin(json: Buffer, maxDepth: number): boolean {
  const end = json.length;
  // Each level takes two brackets.
  if (end <= 2 * maxDepth) return true;
  let depth = 0;
  for (let at = 0; at < end; at++) {
    const byte = json[at] as number;
    if (byte === QUOTE) at = closingQuote(json, at + 1, end);
    else if ((byte | CURLY_BIT) === CLOSE_OBJECT) depth--;
    else if ((byte | CURLY_BIT) === OPEN_OBJECT && ++depth > maxDepth) return false;
  }
  return true;
}

/**
 * A reply that the API server cannot decode or verify counts there as a failed call, which an Ignore entry admits.
 * So a reply is passed on only if it passes every check that the API server will make.
 */
export type ReplyCheck =
  | { wellFormed: true; allowed: boolean; message: string }
  /** `denial` is set when the reply is unusable but plainly says no, which must not be overturned. */
  | { wellFormed: false; problem: string; denial?: string };

function strings(...names: string[]): Record<string, GoType> {
  return Object.fromEntries(names.map((name) => [name, 'string']));
}

const KIND: Struct = { fields: strings('group', 'version', 'kind') };
const RESOURCE: Struct = { fields: strings('group', 'version', 'resource') };
const TEXTS: GoType = { list: 'string' };

/** Kyverno sends the request back with its response, and the API server decodes both. */
const ECHO: Struct = {
  unread: true,
  fields: {
    ...strings('uid', 'subResource', 'requestSubResource', 'name', 'namespace', 'operation'),
    kind: KIND,
    resource: RESOURCE,
    requestKind: KIND,
    requestResource: RESOURCE,
    userInfo: { fields: { ...strings('username', 'uid'), groups: TEXTS, extra: { map: TEXTS } } },
    dryRun: 'bool',
  },
};

const STATUS: Struct = {
  pointer: true,
  fields: {
    ...strings('kind', 'apiVersion', 'status', 'message', 'reason'),
    code: 'int32',
    metadata: { fields: { ...strings('selfLink', 'resourceVersion', 'continue'), remainingItemCount: 'int64' } },
    details: {
      fields: {
        ...strings('name', 'group', 'kind', 'uid'),
        retryAfterSeconds: 'int32',
        causes: { list: { fields: strings('reason', 'message', 'field') } },
      },
    },
  },
};

const REPLY: Struct = {
  fields: {
    ...strings('kind', 'apiVersion', 'KIND', 'APIVERSION'),
    request: ECHO,
    response: {
      pointer: true,
      fields: {
        ...strings('uid', 'patchType'),
        allowed: 'bool',
        patch: 'bytes',
        warnings: TEXTS,
        auditAnnotations: { map: 'string' },
        status: STATUS,
      },
    },
  },
  // The API server first looks for these two in any case of letters, to choose the type that it decodes into.
  fieldOf: (key) => {
    if (key === 'kind' || key === 'apiVersion') return key;
    return /^kind$/iu.test(key) ? 'KIND' : /^apiversion$/iu.test(key) ? 'APIVERSION' : key;
  },
};

type Text = string | null | undefined;

interface Response {
  uid: Text;
  allowed: boolean | null | undefined;
  patch: Text;
  patchType: Text;
  status?: { message: Text };
}

type Reply = Record<'kind' | 'apiVersion' | 'KIND' | 'APIVERSION', Text> & { response?: Response };

export const GO_MAX_DEPTH = 10_000;

function isJsonPatch(base64: string): boolean {
  try {
    const operations: unknown = JSON.parse(Buffer.from(base64, 'base64').toString());
    return operations === null || (Array.isArray(operations) && operations.every(isRecord));
  } catch {
    return false;
  }
}

function patchProblem({ patch, patchType, allowed }: Response, v1: boolean): string | undefined {
  if (!patch) return v1 && patchType !== undefined ? 'it has a patchType but no patch' : undefined;
  // The route does not say whether the webhook is mutating, and a validating one may not send a patch.
  if (v1 && !allowed) return 'it denies and patches at once';
  if (v1 && patchType !== 'JSONPatch') return 'its patchType is not JSONPatch';
  return isJsonPatch(patch) ? undefined : 'its patch is not a base64 JSON Patch';
}

function problemOf(reply: Reply, response: Response, sent: Envelope): string | undefined {
  const v1 = sent.apiVersion === 'admission.k8s.io/v1';
  // v1beta1 lets a webhook leave out what v1 requires, but what is there must be right.
  const differs = (wanted: string, given: Text, otherCase?: Text): boolean =>
    (given ? given !== wanted : v1) || Boolean(otherCase && otherCase !== wanted);
  if (differs(sent.uid, response.uid)) return 'its uid is not that of the request';
  if (differs('AdmissionReview', reply.kind, reply.KIND)) return 'its kind is not AdmissionReview';
  if (differs(sent.apiVersion, reply.apiVersion, reply.APIVERSION)) return `it is not ${sent.apiVersion}`;
  return patchProblem(response, v1);
}

function decode(body: Buffer, maxDepth: number): { reply?: Reply; problem?: string } {
  try {
    const { value, mistyped } = decodeAsGo(body, REPLY, maxDepth);
    return { reply: value as Reply | undefined, problem: mistyped ? 'a field has the wrong type' : undefined };
  } catch (error) {
    // The echo of a deeply nested object is too much for Go, and may still end in a denial.
    const reply = maxDepth < DEEPEST ? decode(body, DEEPEST).reply : undefined;
    return { reply, problem: (error as SyntaxError).message };
  }
}

export function checkReply(body: Buffer, sent: Envelope): ReplyCheck {
  const { reply, problem: undecodable } = decode(body, GO_MAX_DEPTH);
  const response = reply?.response;
  if (!reply || !response) return { wellFormed: false, problem: undecodable ?? 'it has no response' };
  const { allowed = false, uid } = response;
  const message = response.status?.message ?? '';
  const problem = undecodable ?? problemOf(reply, response, sent);
  if (problem === undefined) return { wellFormed: true, allowed: allowed === true, message };
  const toThisRequest = uid === sent.uid || sent.apiVersion !== 'admission.k8s.io/v1';
  return allowed === false && toThisRequest
    ? { wellFormed: false, problem, denial: message }
    : { wellFormed: false, problem };
}
