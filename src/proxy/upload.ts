import { Body } from './body.ts';
import { formatSize, type InFlight, SMALL_BYTES } from './in-flight.ts';

/** Enough for everything that precedes the objects in a review. */
const HEAD_BYTES = SMALL_BYTES;

/**
 * Collects one request's body within the limits. A small body takes room only once it is whole, so that senders who
 * stall cannot keep Leases out. A larger one takes all that it announced as soon as it has outgrown a small one: if they
 * took room byte by byte, a crowd of them would fill it many times over with parts that are then thrown away.
 */
export class Upload {
  /** The limit that the body broke. From then on only its head is kept. */
  refusal: string | undefined;
  readonly #inFlight: InFlight;
  readonly #announced: number;
  readonly #body = new Body();
  #counted = 0;

  constructor(inFlight: InFlight, announced: number) {
    this.#inFlight = inFlight;
    this.#announced = announced;
    if (announced > SMALL_BYTES) this.#check(announced);
  }

  /** True once the body is refused and there is enough of it to answer. */
  add(chunk: Buffer): boolean {
    const body = this.#body;
    body.add(chunk);
    if (body.size > SMALL_BYTES || body.size > this.#inFlight.limits.maxBody) this.#count();
    body.expect(this.#counted);
    return this.refusal !== undefined && body.size >= HEAD_BYTES;
  }

  /** The whole body, unless it is refused. */
  finish(): Buffer | undefined {
    this.#count();
    return this.refusal ? undefined : this.#body.bytes();
  }

  head(): Buffer {
    return this.#body.bytes().subarray(0, HEAD_BYTES);
  }

  release(): void {
    this.#inFlight.bytes -= this.#counted;
    this.#counted = 0;
    this.#body.clear();
  }

  #count(): void {
    const more = Math.max(this.#body.size, this.#announced) - this.#counted;
    if (this.refusal || !this.#check(more)) return;
    this.#inFlight.bytes += more;
    this.#counted += more;
  }

  #check(more: number): boolean {
    const size = Math.max(this.#body.size, this.#announced);
    const { maxBody, maxInFlight } = this.#inFlight.limits;
    if (size > maxBody) {
      this.refusal = `the review is over the size limit of ${formatSize(maxBody)} (limits.maxBody)`;
    } else if (more > 0 && !this.#inFlight.fits(more, size)) {
      this.refusal = `too many bytes are in flight for the limit of ${formatSize(maxInFlight)} (limits.maxInFlight)`;
    }
    return this.refusal === undefined;
  }
}
