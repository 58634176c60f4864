import type { Fault } from './call.ts';
import type { Finding } from './probe.ts';

export const TICK_MS = 250;
/** An endpoint that has answered nothing for a second is probed. */
const QUIET_TICKS = 4;
/** Three seconds more make it silent, which with the above stays under five. */
const SILENT_TICKS = 12;
/** Probes overlap at this interval, so a recovery is seen at once and a slow engine's answers keep arriving. */
const RETRY_TICKS = 2;

/** `warming` answers, but has not denied the canary yet. */
export type EndpointState = 'unchecked' | 'warming' | 'healthy' | 'failed';

export interface HealthHost {
  probe(withCanary: boolean): Promise<Finding>;
  /** Undefined when the engine has no canary. */
  canaryWaitMs(): number | undefined;
  changed(): void;
}

/**
 * One endpoint's health. Only probes can fail it; traffic can only vouch for it. Time is counted in ticks, so that a
 * pause of the proxy itself is not taken for the engine's silence.
 */
export class Health {
  state: EndpointState = 'unchecked';
  fault: Fault | undefined;
  /** A request has failed, and nothing that was sent since has been answered. */
  suspect = false;
  /**
   * How often it has become suspect. Only what was sent since the last time can clear it, because an engine that has
   * stopped listening still answers what it had.
   */
  doubts = 0;
  /** It counts as healthy only because the wait for the canary ran out. */
  canaryMissed = false;
  /** Ticks since the oldest probe that nothing has answered; -1 if there is none. */
  unansweredTicks = -1;
  readonly #host: HealthHost;
  #answers = 0;
  #quietTicks = 0;
  #ticksSinceProbe = 0;
  #warmingTicks = 0;
  #badReplies = 0;

  constructor(host: HealthHost) {
    this.#host = host;
  }

  tick(): void {
    this.#quietTicks++;
    this.#ticksSinceProbe++;
    if (this.state === 'warming') this.#warmingTicks++;
    if (this.unansweredTicks >= 0 && ++this.unansweredTicks === SILENT_TICKS) {
      this.#fail({ ok: false, kind: 'timeout', cause: 'it does not answer (timed out)', delivered: false });
    }
    const content = this.state === 'healthy' && !this.canaryMissed && this.#quietTicks < QUIET_TICKS;
    if (!content && this.#ticksSinceProbe >= RETRY_TICKS) void this.probe();
  }

  /** A well-formed answer to real traffic. */
  answered(doubtsWhenSent: number): void {
    this.#heard();
    if (this.suspect && doubtsWhenSent === this.doubts) this.#become(this.state);
  }

  doubt(): void {
    if (this.suspect || this.state !== 'healthy') return;
    this.suspect = true;
    this.doubts++;
    void this.probe();
  }

  async probe(): Promise<void> {
    const answersBefore = this.#answers;
    const doubtsWhenSent = this.doubts;
    this.#ticksSinceProbe = 0;
    this.unansweredTicks = Math.max(this.unansweredTicks, 0);
    const finding = await this.#host.probe(this.state !== 'healthy' || this.canaryMissed);
    if (finding.ok && doubtsWhenSent === this.doubts) this.#passed(finding.enforcing);
    else if (finding.ok) this.#heard();
    // An answer that came after this probe left is newer evidence than its failure.
    else if (this.#answers === answersBefore) this.#probeFailed(finding);
    else if (this.suspect) void this.probe();
  }

  #heard(): void {
    this.#answers++;
    this.#quietTicks = 0;
    this.#badReplies = 0;
    this.unansweredTicks = -1;
  }

  #passed(enforcing: boolean): void {
    this.#heard();
    this.fault = undefined;
    const waitMs = this.#host.canaryWaitMs();
    if (enforcing || waitMs === undefined) this.canaryMissed = false;
    else if (this.state === 'warming' && this.#warmingTicks * TICK_MS >= waitMs) this.canaryMissed = true;
    else if (this.state !== 'healthy') {
      this.#become('warming');
      return;
    }
    this.#become('healthy');
  }

  #probeFailed(fault: Fault): void {
    // One broken exchange can be a kept-alive connection that closed at the wrong moment. Two are the endpoint's fault.
    if (fault.delivered && fault.kind !== 'timeout' && ++this.#badReplies === 1) void this.probe();
    else this.#fail(fault);
  }

  #fail(fault: Fault): void {
    this.fault = fault;
    this.canaryMissed = false;
    this.#warmingTicks = 0;
    // The silence that follows a refusal must not replace it as the cause.
    if (fault.kind !== 'timeout') this.unansweredTicks = -1;
    this.#become('failed');
  }

  #become(state: EndpointState): void {
    this.state = state;
    this.suspect = false;
    this.#host.changed();
  }
}
