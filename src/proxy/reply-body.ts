import { checkReply, type ReplyCheck } from '../wire/engine-reply.ts';
import { echoLength, recognizeEcho, recognizeReply } from '../wire/familiar-reply.ts';
import type { Envelope } from '../wire/review.ts';
import { Body, LARGE_BYTES } from './body.ts';

/** An engine's reply as it arrives. While it repeats a large request, as Kyverno's does, it is compared and not kept. */
export class ReplyBody {
  readonly #request: Buffer;
  /** How many bytes come before `#kept`. They are the request's first. */
  #echoed = 0;
  readonly #kept = new Body();

  constructor(request: Buffer) {
    this.#request = request;
  }

  get size(): number {
    return this.#echoed + this.#kept.size;
  }

  add(chunk: Buffer): void {
    const request = this.#request;
    const rest = request.length > LARGE_BYTES && this.#kept.size === 0 ? this.#afterEcho(chunk) : chunk;
    if (rest.length > 0) this.#kept.add(rest);
    // A reply this long is almost always an echo of some kind, and Go does not announce its length.
    if (this.#kept.size > LARGE_BYTES && this.#echoed === 0) this.#kept.expect(request.length + LARGE_BYTES);
  }

  /** Joined, they are the reply. */
  parts(): Buffer[] {
    const kept = this.#kept.bytes();
    return this.#echoed === 0 ? [kept] : [this.#request.subarray(0, this.#echoed), kept];
  }

  check(sent: Envelope): ReplyCheck {
    const kept = this.#kept.bytes();
    if (this.#echoed === 0) return recognizeReply(kept, this.#request, sent) ?? checkReply(kept, sent);
    const known = this.#echoed === echoLength(this.#request) ? recognizeEcho(kept, this.#request, sent) : undefined;
    return known ?? checkReply(Buffer.concat(this.parts()), sent);
  }

  clear(): void {
    this.#echoed = 0;
    this.#kept.clear();
  }

  #afterEcho(chunk: Buffer): Buffer {
    const from = this.#echoed;
    const length = Math.min(chunk.length, echoLength(this.#request) - from);
    if (chunk.compare(this.#request, from, from + length, 0, length) === 0) {
      this.#echoed += length;
      return chunk.subarray(length);
    }
    if (from > 0) this.#kept.add(this.#request.subarray(0, from));
    this.#echoed = 0;
    return chunk;
  }
}
