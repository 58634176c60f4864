import { append, unique } from '../../collections.ts';
import type { Period } from '../../durations.ts';
import { lastTimeOf } from '../store/admission.ts';
import { skipsWebhooks } from '../store/gap.ts';
import type { AuditedWrite } from './audit-event.ts';
import type { Line } from './line.ts';

/** For the clocks of the proxy and the API server, and for timestamps that are whole seconds. */
const SLACK_MS = 2000;

function meet(one: Period, other: Period): boolean {
  return one.from - SLACK_MS <= other.to && other.from <= one.to + SLACK_MS;
}

function spanOf(line: Line): Period {
  return { from: Date.parse(line.at), to: Date.parse(lastTimeOf(line)) };
}

function instant(time: number): Period {
  return { from: time, to: time };
}

interface OpenLine extends Period {
  line: Line;
  /** The writes that no audit event has accounted for. */
  left: number;
  firstSeen?: boolean;
  lastSeen?: boolean;
}

function isSettled({ left, firstSeen, lastSeen }: OpenLine): boolean {
  // A webhook that is called again in one write leaves no second annotation, so the count alone may never run out.
  return left <= 0 || Boolean(firstSeen && lastSeen);
}

/** The recorded lines, less the writes that an audit log tells of. */
export class RecordedLines {
  readonly #claims: OpenLine[];
  readonly #byName = new Map<string, OpenLine[]>();
  readonly #named = new Map<string, OpenLine[]>();

  constructor(lines: readonly Line[]) {
    this.#claims = lines.map((line) => ({ line, left: line.count, ...spanOf(line) }));
    for (const claim of this.#claims) {
      append(this.#byName, RecordedLines.#key(claim.line, claim.line.name), claim);
      if (claim.line.name) append(this.#named, RecordedLines.#key(claim.line), claim);
    }
  }

  static #key({ engine, user, operation, resource, namespace }: Line, name?: string): string {
    return JSON.stringify([engine, user, operation, resource, namespace, name]);
  }

  /**
   * Takes a write off the recorded lines, and returns the lines that stand for it. An audit event has no name for an
   * object whose name was generated, nor for the members of a collection, so it takes those from the record.
   */
  replace(write: AuditedWrite): Line[] {
    const { line } = write;
    const names = line.name ? [line.name] : this.#namesFor(write);
    // The mutating review of an object whose name is generated has none.
    const nameless = !line.name || line.operation === 'CREATE' ? [''] : [];
    const claims = [...names, ...nameless]
      .flatMap((name) => this.#byName.get(RecordedLines.#key(line, name)) ?? [])
      .filter((claim) => meet(claim, write));
    for (const claim of claims) {
      claim.left--;
      claim.firstSeen ||= meet(instant(claim.from), write);
      claim.lastSeen ||= meet(instant(claim.to), write);
    }
    return names.length > 0 ? names.map((name) => ({ ...line, name })) : [line];
  }

  /** A line that reaches beyond the log stays, with what is left of its count. */
  remaining(): Line[] {
    return this.#claims.filter((claim) => !isSettled(claim)).map(({ line, left }) => ({ ...line, count: left }));
  }

  #namesFor(write: AuditedWrite): string[] {
    const open = (this.#named.get(RecordedLines.#key(write.line)) ?? []).filter(
      (claim) => !isSettled(claim) && meet(claim, write),
    );
    const names = unique(open.map(({ line }) => line.name));
    return write.line.operation === 'CREATE' ? names.slice(0, 1) : names;
  }
}

/** Tells whether an inferred line adds nothing to the lines that are known, or an audit log would have shown it. */
export function explainedBy(known: readonly Line[], logs: readonly Period[]): (inferred: Line) => boolean {
  const key = ({ operation, resource, namespace }: Line, name: string): string =>
    JSON.stringify([operation, resource, namespace, name]);
  const spans = new Map<string, Period[]>();
  for (const line of known) {
    const { from, to } = spanOf(line);
    // A line with no name could stand for any object, so it vouches only for the two moments that it gives.
    for (const span of line.name ? [{ from, to }] : [instant(from), instant(to)])
      append(spans, key(line, line.name), span);
  }
  return (line) => {
    const at = Date.parse(line.at);
    if (!skipsWebhooks({ kind: line.reason }) && logs.some(({ from, to }) => from <= at && at + 1000 <= to))
      return true;
    const names = line.operation === 'CREATE' ? [line.name, ''] : [line.name];
    return names.some((name) => spans.get(key(line, name))?.some((span) => meet(span, instant(at))));
  };
}
