/** A Lease's review is about 2 KB, and a pod's 7 KB. */
export const SMALL_BYTES = 16 * 1024;
const MEDIUM_BYTES = 1024 * 1024;

export interface Limits {
  maxBody: number;
  maxInFlight: number;
}

/** Counts the bytes of requests that are held in memory. The larger a request, the sooner it finds no room. */
export class InFlight {
  bytes = 0;
  limits: Limits;

  constructor(limits: Limits) {
    this.limits = limits;
  }

  /** Whether `more` bytes fit for a request whose whole size is `size`. */
  fits(more: number, size: number): boolean {
    const share = size <= SMALL_BYTES ? 1 : size <= MEDIUM_BYTES ? 7 / 8 : 3 / 4;
    return this.bytes + more <= this.limits.maxInFlight * share;
  }
}

export function formatSize(bytes: number): string {
  return bytes % 1024 ** 2 === 0 ? `${bytes / 1024 ** 2} MiB` : `${Math.round(bytes / 1024)} KiB`;
}
