import { randomUUID } from 'node:crypto';
import type { Canary, EngineConfig } from '../config/config.ts';
import { type Manifest, reviewOfManifest } from '../wire/synthetic.ts';
import type { Fault, Outbound, Result } from './call.ts';

/** As long as a webhook's default timeout: an engine that takes longer is of no use to the API server either. */
export const PROBE_TIMEOUT_MS = 10_000;
const MOST_CANARY_PATHS = 16;

export type Ask = (request: Outbound) => Promise<Result>;
export type Finding = Fault | { ok: true; enforcing: boolean };

function synthetic(path: string, object: Manifest, resource?: string): Outbound {
  const envelope = { apiVersion: 'admission.k8s.io/v1', uid: randomUUID() } as const;
  const body = Buffer.from(reviewOfManifest(object, { uid: envelope.uid, user: 'blackstart-probe', resource }));
  const headers = ['content-type', 'application/json', 'user-agent', 'blackstart-probe'];
  return { path: `${path}?timeout=${PROBE_TIMEOUT_MS / 1000}s`, headers, body, envelope };
}

/** Decides what an engine's endpoints are asked, and what their answers mean. */
export class Prober {
  engine: EngineConfig;
  /** The paths of the engine's validating webhooks, where they are known. */
  paths: readonly string[] = [];
  readonly #namespace: string;
  #learnedPath: string | undefined;
  #pathRejected = false;

  constructor(engine: EngineConfig, proxyNamespace: string) {
    this.engine = engine;
    this.#namespace = proxyNamespace;
  }

  async probe(ask: Ask, withCanary: boolean): Promise<Finding> {
    const { canary, probePath } = this.engine;
    const path = probePath ?? this.#learnedPath ?? this.paths[0] ?? '/';
    if (withCanary && canary) return this.#tryCanary(ask, canary, path);
    const result = await ask(this.#probeAt(path));
    if (result.ok) return { ok: true, enforcing: !canary };
    // A server that turns down a guessed path is running. Calling it down would open rules on a working engine.
    const guessedWrong = !probePath && result.status !== undefined && result.status >= 400 && result.status < 500;
    if (guessedWrong) this.#pathRejected = true;
    return guessedWrong ? { ok: true, enforcing: !canary } : result;
  }

  get wantsPath(): boolean {
    return this.#pathRejected;
  }

  /** Adopts a path that traffic has used, but only if a probe gets a proper answer there too. */
  async offerPath(ask: Ask, pathAndQuery: string): Promise<void> {
    this.#pathRejected = false;
    const path = pathAndQuery.split('?')[0] as string;
    if ((await ask(this.#probeAt(path))).ok) this.#learnedPath = path;
  }

  /** The engine's own namespace is exempt from most policies, so probes raise no violations. */
  #probeAt(path: string): Outbound {
    const metadata = { name: 'blackstart-probe', namespace: this.engine.namespace ?? this.#namespace };
    return synthetic(path, { apiVersion: 'v1', kind: 'ConfigMap', metadata });
  }

  async #tryCanary(ask: Ask, canary: Canary, fallback: string): Promise<Finding> {
    const known = this.paths.length > 0 ? this.paths.slice(0, MOST_CANARY_PATHS) : [fallback];
    const paths = canary.path ? [canary.path] : known;
    const results = await Promise.all(paths.map((path) => ask(synthetic(path, canary.object, canary.resource))));
    const enforcing = results.some(
      (each) => each.ok && !each.allowed && each.message.includes(canary.messageContains ?? ''),
    );
    // Any HTTP answer starts the bounded wait, so that a wrong path cannot keep the engine cold for good.
    const answered = results.some((each) => each.ok || (each.status ?? 500) < 500);
    return answered ? { ok: true, enforcing } : (results[0] as Fault);
  }
}
