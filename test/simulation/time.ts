import { TICK_MS } from '../../src/verdict/health.ts';

/** A seeded generator (Lehmer's), so that every run meets the same worlds. */
export function randomFrom(seed) {
  let state = (seed * 2_654_435_761) % 2_147_483_647 || 1;
  const unit = () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
  return {
    chance: (share) => unit() < share,
    between: (low, high) => low + unit() * (high - low),
    among: (...values) => values[Math.floor(unit() * values.length)],
  };
}

/** Simulated time. It jumps from one callback to the next, and lets promises settle after each. */
export class Timeline {
  time = 0;
  /** The proxy's own callbacks are held back until then. */
  pausedUntil = 0;
  /** Soonest last. */
  #queue = [];

  /** The clock that the proxy sees. */
  clock = {
    now: () => this.time,
    after: (ms, callback) => this.#add(ms, callback, true),
    onTick: (callback) => {
      const tick = () => {
        cancel = this.clock.after(TICK_MS, tick);
        callback();
      };
      let cancel = this.clock.after(TICK_MS, tick);
      return () => cancel();
    },
  };

  /** For what happens outside the proxy. */
  after(ms, callback) {
    return this.#add(ms, callback, false);
  }

  async runUntil(end) {
    while (this.#queue.at(-1)?.at <= end) {
      const entry = this.#queue.pop();
      this.time = entry.at;
      if (!entry.callback) continue;
      if (entry.inProxy && entry.at < this.pausedUntil) {
        this.#insert(Object.assign(entry, { at: this.pausedUntil }));
        continue;
      }
      entry.callback();
      if (entry.inProxy) await new Promise(process.nextTick);
    }
  }

  #add(ms, callback, inProxy) {
    const entry = { at: this.time + Math.max(ms, 0), callback, inProxy };
    this.#insert(entry);
    return () => {
      entry.callback = undefined;
    };
  }

  #insert(entry) {
    let [low, high] = [0, this.#queue.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#queue[middle].at > entry.at) low = middle + 1;
      else high = middle;
    }
    this.#queue.splice(low, 0, entry);
  }
}
