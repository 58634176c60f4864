// The package's index also loads fetch, WebSocket and mocks, which would be a tenth of the start-up time.
import Pool from 'undici/lib/dispatcher/pool.js';
import type { TlsMaterial } from '../config/settings.ts';
import { Call, type Outbound, type Result } from './call.ts';
import { Health, TICK_MS } from './health.ts';
import { PROBE_TIMEOUT_MS, type Prober } from './probe.ts';

export interface Trust extends TlsMaterial {
  servername?: string;
}

/** Below the 90 s after which Gatekeeper closes an idle connection, and the 5 minutes of Kyverno. */
const KEEP_ALIVE_MS = 60_000;
/** The weight of one request in the latency estimate. */
const SMOOTHING = 0.2;

/** One address of an engine: its connections, its load and its health. */
export class Endpoint {
  readonly url: string;
  readonly health: Health;
  readonly #pool: Pool;
  readonly #pathPrefix: string;
  readonly #prober: Prober;
  /** Not a Set: the tables that one leaves behind keep their calls' bodies alive until a full garbage collection. */
  readonly #requests: Call[] = [];
  readonly #probes = new Set<Call>();
  #latencyMs = 0;
  #closed = false;

  constructor(url: string, trust: Trust, prober: Prober, changed: () => void) {
    const { origin, pathname } = new URL(url);
    this.url = url;
    this.#prober = prober;
    this.#pathPrefix = pathname.replace(/\/+$/, '');
    this.#pool = new Pool(origin, {
      // Explicit, so that no environment variable can turn verification off. A resumed session would skip it too.
      connect: { ...trust, rejectUnauthorized: true, maxCachedSessions: 0, timeout: PROBE_TIMEOUT_MS },
      keepAliveTimeout: KEEP_ALIVE_MS,
      // Every call has a deadline of its own.
      headersTimeout: 0,
      bodyTimeout: 0,
    });
    this.health = new Health({
      probe: (withCanary) => prober.probe((request) => this.#ask(request), withCanary),
      canaryWaitMs: () => prober.engine.canary?.maxWait,
      changed: () => {
        // The engine first: the state that these requests find when they are released decides their verdict.
        changed();
        if (this.health.state === 'failed') this.#releaseUndelivered(this.health.fault?.cause ?? '');
      },
    });
    // An engine that is restarting closes its connections first. Looking at once catches even a quick restart.
    this.#pool.on('disconnect', (_origin, _targets, error) => {
      if (error.code !== 'UND_ERR_INFO' && !this.#closed) this.health.doubt();
    });
  }

  /** The wait that one more request can expect here. */
  get cost(): number {
    const overdueMs = Math.max(this.health.unansweredTicks - 1, 0) * TICK_MS + (this.health.suspect ? TICK_MS : 0);
    return (this.#latencyMs + overdueMs) * (this.#requests.length + 1);
  }

  send(request: Outbound, done: (result: Result, tookMs: number) => void): Call {
    const start = performance.now();
    const { doubts } = this.health;
    const call = new Call(request, (result) => {
      const tookMs = performance.now() - start;
      this.#forget(call);
      if (result.ok || result.kind === 'timeout') this.#measured(tookMs);
      if (result.ok) this.health.answered(doubts);
      else this.health.doubt();
      if (result.ok && this.#prober.wantsPath) void this.#prober.offerPath((probe) => this.#ask(probe), request.path);
      done(result, tookMs);
    });
    this.#requests.push(call);
    call.send(this.#pool, this.#pathPrefix);
    return call;
  }

  /** Requests that the engine already has may finish. */
  close(): void {
    this.#closed = true;
    this.#releaseUndelivered('the endpoint was withdrawn');
    for (const probe of this.#probes) probe.fail('timeout', 'the endpoint was withdrawn');
    this.#pool.close().catch(() => this.#pool.destroy());
  }

  #forget(call: Call): void {
    const last = this.#requests.pop() as Call;
    if (last !== call) this.#requests[this.#requests.indexOf(call)] = last;
  }

  #measured(ms: number): void {
    this.#latencyMs = this.#latencyMs === 0 ? ms : this.#latencyMs + (ms - this.#latencyMs) * SMOOTHING;
  }

  #releaseUndelivered(cause: string): void {
    for (const call of [...this.#requests]) if (!call.delivered) call.fail('connect', cause);
  }

  #ask(request: Outbound): Promise<Result> {
    if (this.#closed) return Promise.resolve({ ok: false, kind: 'connect', cause: 'withdrawn', delivered: false });
    const start = performance.now();
    return new Promise((resolve) => {
      const timer = setTimeout(() => call.fail('timeout', 'it does not answer (timed out)'), PROBE_TIMEOUT_MS).unref();
      const call = new Call(request, (result) => {
        clearTimeout(timer);
        this.#probes.delete(call);
        // This is how an endpoint that gets no traffic for having been slow earns it back.
        if (result.ok) this.#measured(performance.now() - start);
        resolve(result);
      });
      this.#probes.add(call);
      call.send(this.#pool, this.#pathPrefix);
    });
  }
}
