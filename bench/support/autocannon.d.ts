declare module 'autocannon' {
  import type { EventEmitter } from 'node:events';

  interface Totals {
    errors: number;
    non2xx: number;
    mismatches: number;
  }

  export default function autocannon(options: object): EventEmitter & PromiseLike<Totals> & { stop(): void };
}
