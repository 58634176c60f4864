import type { Answer, Call, Fault, Outbound, Result } from './call.ts';
import type { Endpoint } from './endpoint.ts';
import type { Engine } from './engine.ts';

/** Bounds the retries when probes succeed but new connections do not. */
const MOST_FAILED_CONNECTS = 3;

export interface DeliveryListener {
  answered(answer: Answer, engineMs: number): void;
  /** The engine is cold or down, and never saw the request. Nothing else lets its state open a rule. */
  unavailable(): void;
  failed(fault: Fault): void;
}

/** Gets one request to an endpoint of its engine, and reports once how that ended. */
export class Delivery {
  readonly #engine: Engine;
  readonly #request: Outbound;
  #listener: DeliveryListener | undefined;
  #call: Call | undefined;
  #stopWaiting: (() => void) | undefined;
  #tried: Endpoint[] | undefined;
  #lastFault: Fault | undefined;
  #rounds = 1;
  #reset: Fault | undefined;

  constructor(engine: Engine, request: Outbound, listener: DeliveryListener) {
    this.#engine = engine;
    this.#request = request;
    this.#listener = listener;
  }

  /** What the request is waiting for, in words for a denial. */
  get waitingFor(): string {
    if (this.#engine.starting) return `this replica is still making its first check of it (${this.#engine.cause})`;
    return this.#lastFault?.cause ?? (this.#call?.delivered ? 'no answer came' : 'no connection could be made');
  }

  attempt(): void {
    const engine = this.#engine;
    const endpoint = engine.pick(this.#tried);
    if (endpoint) {
      this.#call = endpoint.send(this.#request, (result, tookMs) => this.#ended(endpoint, result, tookMs));
    } else if (this.#reset) {
      this.#listener?.failed(this.#reset);
    } else if (engine.state !== 'healthy' && !engine.starting) {
      this.#listener?.unavailable();
    } else if (engine.checking || !this.#lastFault) {
      this.#stopWaiting = engine.afterCheck(() => this.#listener && this.attempt());
    } else if (this.#rounds++ < MOST_FAILED_CONNECTS) {
      this.#tried = undefined;
      this.attempt();
    } else {
      this.#listener?.failed(this.#lastFault);
    }
  }

  cancel(): void {
    this.#listener = undefined;
    this.#stopWaiting?.();
    this.#call?.fail('timeout', 'the request was answered without it');
  }

  #ended(endpoint: Endpoint, result: Result, tookMs: number): void {
    this.#call = undefined;
    if (!this.#listener) return;
    if (result.ok) {
      this.#listener.answered(result, tookMs);
    } else if (!result.delivered || (result.kind === 'reset' && !this.#reset)) {
      // A replica that shuts down may close a connection just as a request is written to it. That request gets one try
      // at another replica, but can end only in the engine's verdict or in a failure of its own.
      if (result.delivered) this.#reset = result;
      this.#tried = [...(this.#tried ?? []), endpoint];
      this.#lastFault = result;
      this.attempt();
    } else {
      this.#listener.failed(result);
    }
  }
}
