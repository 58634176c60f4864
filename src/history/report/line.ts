import { printable } from '../../text.ts';
import { type Admission, fairShare, type Tally, TEXT_FIELDS, totalOf } from '../store/admission.ts';

export type LineSource = 'recorded' | 'inferred' | 'audit';

/** A line of `report --all`. */
export interface Line extends Admission {
  source: LineSource;
  /** The field manager, which is all that an inferred line can say of who wrote. */
  manager?: string;
}

export interface Counted extends Tally {
  source: LineSource;
}

/** What the user asked for. */
export interface Filter {
  /** Milliseconds since 1970. */
  since: number;
  namespace?: string;
}

/** What one source gives. */
export interface Part {
  lines: Line[];
  counted: Counted[];
  /** How many admissions have no line for want of room. */
  dropped: number;
  notes: string[];
}

export const MOST_LINES = 100_000;

export function inNamespace({ namespace }: Filter, its: string): boolean {
  return namespace === undefined || namespace === its;
}

/** Safe for a terminal, and with its members in the order in which they are shown. */
export function lineOf(admission: Admission, source: LineSource, manager?: string): Line {
  const { at, lastAt, count } = admission;
  const texts = Object.fromEntries(TEXT_FIELDS.map((key) => [key, printable(admission[key])]));
  return { at, lastAt, count, ...texts, source, manager: manager ? printable(manager) : undefined } as Line;
}

export function oldestFirst(lines: readonly Line[]): Line[] {
  return lines
    .map((line) => ({ line, time: Date.parse(line.at) }))
    .sort((a, b) => a.time - b.time)
    .map(({ line }) => line);
}

/** Takes any number of lines in bounded memory. */
export class BoundedLines {
  readonly #room: number;
  readonly #arrange: (lines: Line[]) => Line[];
  #lines: Line[] = [];
  #added = 0;

  /** `arrange` puts the oldest first, and may fold. */
  constructor(room: number, arrange: (lines: Line[]) => Line[]) {
    this.#room = room;
    this.#arrange = arrange;
  }

  add(line: Line): void {
    this.#added += line.count;
    // The slack spreads the cost of a cut over many lines.
    if (this.#lines.push(line) >= 1.5 * this.#room) this.#cut();
  }

  finish(): Pick<Part, 'lines' | 'dropped'> {
    this.#cut();
    return { lines: this.#lines, dropped: this.#added - totalOf(this.#lines) };
  }

  #cut(): void {
    this.#lines = fairShare(this.#arrange(this.#lines), this.#room);
  }
}

export function describeCut(source: LineSource, dropped: number, room: number): string[] {
  if (dropped === 0) return [];
  return [
    `The report keeps ${room} ${source} lines, which leaves out ${dropped} more. Narrow it with --since or --namespace.`,
  ];
}
