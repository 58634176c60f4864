import { checkReply, GO_MAX_DEPTH, nestsWithin, type ReplyCheck } from './engine-reply.ts';
import type { Envelope } from './review.ts';

/** What follows the request's own bytes when Kyverno or Gatekeeper allows it and has nothing to add. */
const PLAIN_ALLOW = /^,"response":\{"uid":"([\w-]+)","allowed":true(,"status":\{"metadata":\{\},"code":200\})?\}\}\n?$/;
const LONGEST_PLAIN_ALLOW = 160;
const REQUEST_ENDING = '}\n'.length;
const ALLOWED: ReplyCheck = { wellFormed: true, allowed: true, message: '' };

function startsAlike(reply: Buffer, request: Buffer, length: number): boolean {
  return reply.length > length && reply.compare(request, 0, length, 0, length) === 0;
}

function endsInPlainAllow(reply: Buffer, from: number, uid: string): boolean {
  return reply.length - from <= LONGEST_PLAIN_ALLOW && PLAIN_ALLOW.exec(reply.toString('latin1', from))?.[1] === uid;
}

/** How much of a request an echo repeats: all but its closing brace and line feed. */
export function echoLength(request: Buffer): number {
  return request.length - REQUEST_ENDING;
}

/** As recognizeReply, for a reply that is known to be an echo of the request and then `ending`. */
export function recognizeEcho(ending: Buffer, request: Buffer, sent: Envelope): ReplyCheck | undefined {
  const { uid, requestAt } = sent;
  if (requestAt === undefined || !nestsWithin(request, GO_MAX_DEPTH)) return undefined;
  if (endsInPlainAllow(ending, 0, uid)) return ALLOWED;
  const check = checkReply(Buffer.concat([request.subarray(0, requestAt), ending]), sent);
  // A problem names its place, which must be a place in the whole reply.
  return check.wellFormed ? check : undefined;
}

/**
 * Knows the commonest replies without parsing what they repeat of the request: Gatekeeper's repeat its opening, and
 * Kyverno's all of it. The API server can decode what it wrote itself, unless that is nested too deeply. Whatever this
 * returns, checkReply would. With checkReply alone, a request with a 7 KB echo takes 40% more CPU.
 */
export function recognizeReply(reply: Buffer, request: Buffer, sent: Envelope): ReplyCheck | undefined {
  const { uid, requestAt } = sent;
  if (requestAt === undefined) return undefined;
  const echoed = echoLength(request);
  if (startsAlike(reply, request, echoed)) return recognizeEcho(reply.subarray(echoed), request, sent);
  return startsAlike(reply, request, requestAt) && endsInPlainAllow(reply, requestAt, uid) ? ALLOWED : undefined;
}
