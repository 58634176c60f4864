/** A Lease's review is about 2 KB, and a pod's 7 KB. */
export const SMALL_BYTES = 16 * 1024;
/** Up to this size, a spare copy of a body is cheaper than the work of avoiding it. */
export const LARGE_BYTES = 64 * 1024;

/** TLS encrypts each write whole, into a buffer that the connection then keeps. So a large body is written in slices. */
export function* slices(...parts: Buffer[]): Generator<Buffer> {
  for (const part of parts)
    for (let at = 0; at < part.length; at += LARGE_BYTES) yield part.subarray(at, at + LARGE_BYTES);
}

/** A body that is arriving in chunks. */
export class Body {
  size = 0;
  #chunks: Buffer[] = [];
  #room: Buffer | undefined;

  /** From here on chunks are copied into one buffer and die young, where joining them at the end would hold all twice. */
  expect(size: number): void {
    if (size <= (this.#room?.length ?? this.size)) return;
    const room = Buffer.allocUnsafe(size);
    this.bytes().copy(room);
    this.#room = room;
    this.#chunks = [];
  }

  add(chunk: Buffer): void {
    if (this.#room && this.size + chunk.length > this.#room.length) {
      this.#chunks = [this.bytes()];
      this.#room = undefined;
    }
    if (this.#room) chunk.copy(this.#room, this.size);
    else this.#chunks.push(chunk);
    this.size += chunk.length;
  }

  bytes(): Buffer {
    if (this.#room) return this.#room.subarray(0, this.size);
    if (this.#chunks.length !== 1) this.#chunks = [Buffer.concat(this.#chunks, this.size)];
    return this.#chunks[0] as Buffer;
  }

  clear(): void {
    this.size = 0;
    this.#chunks = [];
    this.#room = undefined;
  }
}
