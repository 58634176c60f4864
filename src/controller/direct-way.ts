import { isDirect } from '../mirror/names.ts';
import { withoutReadyEndpoints } from '../recovery/webhooks.ts';
import type { Context } from './context.ts';
import type { Answering } from './enforcement.ts';
import type { Prover } from './prover.ts';

const POLL_MS = 2000;

/**
 * Whether direct entries can be served while the proxy is out of reach. Nobody probes the engines then, so their ready
 * endpoints are the only sign. With the proxy in reach it says no, and costs nothing.
 */
export class DirectWay implements Answering {
  answering = false;
  setbacks = 0;
  readonly #context: Context;
  readonly #prover: Prover;
  #lookAt = 0;

  constructor(context: Context, prover: Prover) {
    this.#context = context;
    this.#prover = prover;
  }

  async refresh(): Promise<void> {
    const { api, view } = this.#context;
    const proxyAway = [...this.#prover.latest.values()].some(({ reached }) => !reached);
    if (proxyAway && performance.now() < this.#lookAt) return;
    const direct = proxyAway ? view.pairs.filter(({ mirror }) => mirror?.webhooks?.some(isDirect)) : [];
    const services = [...new Set(direct.flatMap(({ engine }) => engine.service ?? []))];
    this.#lookAt = services.length > 0 ? performance.now() + POLL_MS : 0;
    this.answering = services.length > 0 && (await withoutReadyEndpoints(api, services)).length === 0;
    if (!this.answering) this.setbacks++;
  }
}
