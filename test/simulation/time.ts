import { TICK_MS } from '../../src/durations.ts';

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

const precedes = (one, other) => one.at < other.at || (one.at === other.at && one.turn < other.turn);

/** Simulated time. It jumps from one callback to the next, and lets promises settle after each. */
export class Timeline {
  time = 0;
  /** The proxy's own callbacks are held back until then. */
  pausedUntil = 0;
  /** A binary heap, with the soonest first. */
  #queue = [];
  #inserted = 0;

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
    while (this.#queue[0]?.at <= end) {
      const entry = this.#takeFirst();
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
    const entry = { at: this.time + Math.max(ms, 0), callback, inProxy, turn: 0 };
    this.#insert(entry);
    return () => {
      entry.callback = undefined;
    };
  }

  #insert(entry) {
    const queue = this.#queue;
    entry.turn = this.#inserted++;
    let index = queue.length;
    for (; index > 0 && precedes(entry, queue[(index - 1) >> 1]); index = (index - 1) >> 1)
      queue[index] = queue[(index - 1) >> 1];
    queue[index] = entry;
  }

  #takeFirst() {
    const queue = this.#queue;
    const [first, last] = [queue[0], queue.pop()];
    let index = 0;
    for (let child = 1; child < queue.length; child = 2 * index + 1) {
      if (child + 1 < queue.length && precedes(queue[child + 1], queue[child])) child++;
      if (!precedes(queue[child], last)) break;
      queue[index] = queue[child];
      index = child;
    }
    if (queue.length > 0) queue[index] = last;
    return first;
  }
}
