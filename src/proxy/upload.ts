import { formatSize, type InFlight, SMALL_BYTES } from './in-flight.ts';

/** Enough for everything that precedes the objects in a review. */
const HEAD_BYTES = SMALL_BYTES;

/**
 * Collects one request's body within the limits. Bytes count as they arrive, and a small body only once it is whole,
 * so that a sender cannot take up room by announcing a size and stalling.
 */
export class Upload {
  /** The limit that the body broke. From then on only its head is kept. */
  refusal: string | undefined;
  readonly #inFlight: InFlight;
  readonly #announced: number;
  #chunks: Buffer[] = [];
  #size = 0;
  #counted = 0;

  constructor(inFlight: InFlight, announced: number) {
    this.#inFlight = inFlight;
    this.#announced = announced;
    if (announced > SMALL_BYTES) this.#check(announced);
  }

  get size(): number {
    return this.#size;
  }

  /** True once the body is refused and there is enough of it to answer. */
  add(chunk: Buffer): boolean {
    this.#chunks.push(chunk);
    this.#size += chunk.length;
    if (this.#size > SMALL_BYTES || this.#size > this.#inFlight.limits.maxBody) this.#count();
    return this.refusal !== undefined && this.#size >= HEAD_BYTES;
  }

  /** The whole body, unless it is refused. */
  finish(): Buffer | undefined {
    this.#count();
    if (this.refusal) return undefined;
    if (this.#chunks.length !== 1) this.#chunks = [Buffer.concat(this.#chunks, this.#size)];
    return this.#chunks[0];
  }

  head(): Buffer {
    return Buffer.concat(this.#chunks, Math.min(this.#size, HEAD_BYTES));
  }

  release(): void {
    this.#inFlight.bytes -= this.#counted;
    this.#counted = 0;
    this.#chunks = [];
  }

  #count(): void {
    if (this.refusal || !this.#check(this.#size - this.#counted)) return;
    this.#inFlight.bytes += this.#size - this.#counted;
    this.#counted = this.#size;
  }

  #check(more: number): boolean {
    const size = Math.max(this.#size, this.#announced);
    const { maxBody, maxInFlight } = this.#inFlight.limits;
    if (size > maxBody) {
      this.refusal = `the review is over the size limit of ${formatSize(maxBody)} (limits.maxBody)`;
    } else if (more > 0 && !this.#inFlight.fits(more, size)) {
      this.refusal = `too many bytes are in flight for the limit of ${formatSize(maxInFlight)} (limits.maxInFlight)`;
    }
    return this.refusal === undefined;
  }
}
