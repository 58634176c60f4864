import { randomUUID } from 'node:crypto';
import { type Admission, fairShare, OTHER_RULES, type Tally, tallyKey, unlistedAs } from '../history/admission.ts';

export const MOST_LINES = 10_000;
/** Room is made for this many at once, so that a flood pays for it rarely. */
const BATCH = 1000;
/** About a millisecond's work, which no review should wait much longer than. */
const PAGE = 1000;
const MOST_TALLIES = 200;

/** What a reader has not seen yet. */
export interface JournalPage {
  /** Differs for each start of the proxy. A cursor means nothing in another run. */
  run: string;
  startedAt: string;
  admissions: Admission[];
  /** How many lines between the cursor and `next` had to make room. */
  dropped: number;
  next: number;
  more: boolean;
  /** Since the start of the run. */
  tallies: Tally[];
}

/** The fail-opens of one replica, held until the controller has collected them. */
export class Journal {
  readonly #run = randomUUID();
  readonly #startedAt = new Date().toISOString();
  readonly #tallies = new Map<string, Tally>();
  #lines: (Admission & { position: number })[] = [];
  #next = 0;
  #readUpTo = 0;

  add(admission: Admission, dryRun: boolean): void {
    const { engine, rule, reason, resource } = admission;
    const unlisted = unlistedAs(resource, dryRun);
    const sort = { engine, rule, reason, unlisted };
    if (this.#tallies.size >= MOST_TALLIES && !this.#tallies.has(tallyKey(sort))) sort.rule = OTHER_RULES;
    const tally = this.#tallies.get(tallyKey(sort));
    if (tally) tally.count++;
    else this.#tallies.set(tallyKey(sort), { ...sort, count: 1 });
    if (unlisted) return;
    if (this.#lines.length >= MOST_LINES) this.#makeRoom();
    this.#lines.push({ ...admission, position: this.#next++ });
  }

  page(run: string | undefined, cursor: number): JournalPage {
    const from = run === this.#run && cursor > 0 ? Math.min(Math.floor(cursor), this.#next) : 0;
    this.#readUpTo = Math.max(this.#readUpTo, from);
    const first = this.#lines.findLastIndex(({ position }) => position < from) + 1;
    const lines = this.#lines.slice(first, first + PAGE);
    const next = this.#lines[first + PAGE]?.position ?? this.#next;
    return {
      run: this.#run,
      startedAt: this.#startedAt,
      admissions: lines.map(({ position: _, ...admission }) => admission),
      dropped: next - from - lines.length,
      next,
      more: next < this.#next,
      tallies: [...this.#tallies.values()].map((tally) => ({ ...tally })),
    };
  }

  /** What has been read goes first, and only as needed: its reader may not have stored it. */
  #makeRoom(): void {
    const read = this.#lines.findLastIndex(({ position }) => position < this.#readUpTo) + 1;
    this.#lines = read >= BATCH ? this.#lines.slice(BATCH) : fairShare(this.#lines.slice(read), MOST_LINES - BATCH);
  }
}
