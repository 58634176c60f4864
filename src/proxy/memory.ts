import { Body, LARGE_BYTES, SMALL_BYTES } from '../wire/body.ts';

const MEDIUM_BYTES = 1024 * 1024;
/** A body takes room for at most this many times what has come of it, so that announcing much costs others nothing. */
const GROWTH = 4;
/** Stalls are counted in beats, of which a busy turn of the event loop has one at most, however long it takes. */
const BEAT_MS = 250;
/** An upload has stalled when it has not moved by LARGE_BYTES in this many beats. */
const STALLED_UPLOAD_BEATS = 2;
/** Longer, because cutting a reply off is a failed call, which a lifeline entry admits. */
const STALLED_REPLY_BEATS = 20;

export interface Limits {
  maxBody: number;
  maxInFlight: number;
}

function formatSize(bytes: number): string {
  return bytes % 1024 ** 2 === 0 ? `${bytes / 1024 ** 2} MiB` : `${Math.round(bytes / 1024)} KiB`;
}

/** Room that can be taken back, because its holder waits on a sender or a reader and not on the engine. */
interface Reservation {
  /** The size of an unfinished upload, which gives way to any smaller one. 0 for a reply. */
  size: number;
  beatsLeft: number;
  evict(): void;
}

/** Counts the requests that are held in memory. The larger a request, the sooner it finds no room. */
export class MemoryBudget {
  bytes = 0;
  /** Requests that have come whole. */
  waiting = 0;
  limits: Limits;
  readonly mostWaiting: number;
  readonly #reservations = new Set<Reservation>();
  #beating = false;

  constructor(limits: Limits, mostWaiting: number) {
    this.limits = limits;
    this.mostWaiting = mostWaiting;
  }

  /** Takes `more` bytes for a request whose whole size is `size`, from stalled and larger ones if need be. */
  take(more: number, size: number, own?: Reservation): boolean {
    const most = this.limits.maxInFlight * (size <= SMALL_BYTES ? 1 : size <= MEDIUM_BYTES ? 7 / 8 : 3 / 4);
    if (this.bytes + more > most) {
      const yielding = [...this.#reservations]
        .filter((reservation) => reservation !== own && (reservation.beatsLeft <= 0 || reservation.size > size))
        .sort((a, b) => a.beatsLeft - b.beatsLeft || b.size - a.size);
      for (const reservation of yielding) if (this.bytes + more > most) reservation.evict();
    }
    if (this.bytes + more > most) return false;
    this.bytes += more;
    return true;
  }

  reserve(reservation: Reservation): void {
    this.#reservations.add(reservation);
    if (!this.#beating) this.#beat();
  }

  settle(reservation: Reservation): void {
    this.#reservations.delete(reservation);
  }

  #beat(): void {
    this.#beating = this.#reservations.size > 0;
    if (!this.#beating) return;
    setTimeout(() => {
      for (const reservation of this.#reservations) reservation.beatsLeft--;
      this.#beat();
    }, BEAT_MS).unref();
  }
}

/**
 * One request's body, and its room in the budget. A small body takes room only once it is whole. The room is kept until
 * the reply has left, which may be as large.
 */
export class RequestBody {
  /** The limit that it broke. From then on only the start of it is kept. */
  refusal: string | undefined;
  whole = false;
  readonly #budget: MemoryBudget;
  readonly #announced: number;
  readonly #changed: () => void;
  readonly #body = new Body();
  #ended = false;
  #counted = 0;
  #movedAtSize = 0;
  #reservation: Reservation | undefined;

  /** `announced` is 0 for a body of unknown length. `changed` is called when `settled` may have become true. */
  constructor(budget: MemoryBudget, announced: number, changed: () => void) {
    this.#budget = budget;
    this.#announced = announced;
    this.#changed = changed;
  }

  /** It is whole, or it is refused and there is enough of it to answer. */
  get settled(): boolean {
    return this.#ended || (this.refusal !== undefined && this.#body.size >= SMALL_BYTES);
  }

  get body(): Buffer {
    return this.#body.bytes();
  }

  /** Enough for everything that precedes the objects in a review. */
  get start(): Buffer {
    return this.body.subarray(0, SMALL_BYTES);
  }

  add(chunk: Buffer): void {
    if (this.settled) return;
    const body = this.#body;
    const received = body.size + chunk.length;
    const size = Math.max(received, this.#announced);
    const { maxBody } = this.#budget.limits;
    if (size > maxBody) this.refusal ??= `the review is over the size limit of ${formatSize(maxBody)} (limits.maxBody)`;
    else if (received > SMALL_BYTES) this.#grow(received, size);
    // So that a body sent byte by byte is one buffer, and not an object for each.
    else if (body.size > 0) body.expect(Math.min(this.#announced || SMALL_BYTES, SMALL_BYTES));
    body.add(chunk);
    if (this.refusal) this.#refuse(this.refusal);
  }

  /** `headBytes` is the size of the request's path and headers, which are held with it. */
  end(headBytes: number): void {
    if (this.settled) return;
    const budget = this.#budget;
    const size = this.#body.size + (headBytes > SMALL_BYTES ? headBytes : 0);
    this.#endReservation();
    if (budget.waiting >= budget.mostWaiting)
      this.refusal ??= `the limit of ${budget.mostWaiting} waiting reviews is reached`;
    if (!this.refusal && size > this.#counted) this.#count(size, size);
    this.#ended = true;
    this.whole = this.refusal === undefined;
    if (this.whole) budget.waiting++;
    this.#changed();
  }

  /** Keeps the room for a large reply while its reader keeps up. Returns a function to call at each slice. */
  holdForReply(cutOff: () => void): () => void {
    const evict = (): void => {
      this.release();
      cutOff();
    };
    const reservation = { size: 0, beatsLeft: STALLED_REPLY_BEATS, evict };
    this.#body.clear();
    this.#reservation = reservation;
    this.#budget.reserve(reservation);
    return () => {
      reservation.beatsLeft = STALLED_REPLY_BEATS;
    };
  }

  release(): void {
    this.#giveBack();
    if (this.whole) this.#budget.waiting--;
    this.whole = false;
    this.#ended = true;
    this.#body.clear();
  }

  #grow(received: number, size: number): void {
    if (!this.#reservation) {
      this.#reservation = { size, beatsLeft: STALLED_UPLOAD_BEATS, evict: () => this.#refuse(this.#crowded()) };
      this.#budget.reserve(this.#reservation);
    }
    this.#reservation.size = size;
    if (received - this.#movedAtSize >= LARGE_BYTES) {
      this.#movedAtSize = received;
      this.#reservation.beatsLeft = STALLED_UPLOAD_BEATS;
    }
    if (received <= this.#counted) return;
    const room = Math.min(received * GROWTH, this.#announced || this.#budget.limits.maxBody);
    if (this.#count(room, size)) this.#body.expect(room);
  }

  #count(total: number, size: number): boolean {
    const taken = this.#budget.take(total - this.#counted, size, this.#reservation);
    if (taken) this.#counted = total;
    else this.refusal = this.#crowded();
    return taken;
  }

  #crowded(): string {
    return `too many bytes are in flight for the limit of ${formatSize(this.#budget.limits.maxInFlight)} (limits.maxInFlight)`;
  }

  #refuse(refusal: string): void {
    const start = Buffer.from(this.start);
    this.refusal = refusal;
    this.#giveBack();
    this.#body.clear();
    this.#body.add(start);
    this.#changed();
  }

  #giveBack(): void {
    this.#endReservation();
    this.#budget.bytes -= this.#counted;
    this.#counted = 0;
  }

  #endReservation(): void {
    if (this.#reservation) this.#budget.settle(this.#reservation);
    this.#reservation = undefined;
  }
}
